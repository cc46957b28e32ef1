//! Fills submodules with plain files, from the repositories in the user's checkout.
//!
//! They get no `.git`, so git takes them for uninitialised, and neither reports nor adds what is in them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;
use wavelock_core::Commit;

use super::Repo;
use super::git::fields;
use super::plumbing::Plumbing;
use super::tree::{SUBMODULE, path_of};
use crate::untrusted::Untrusted;

/// One that the user has initialised.
pub(super) struct Submodule {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) plumbing: Plumbing,
}

impl Submodule {
    pub(super) fn all_of(repo: &Repo, dir: &Path) -> Result<Vec<Self>> {
        let (checkout, mut all) = (Untrusted::new(&repo.root), Vec::new());
        if checkout.find(".gitmodules".as_ref()).is_none() {
            return Ok(all);
        }
        let listing = ["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
        let listing = repo.git.run(listing).answer()?.unwrap_or_default();
        for (key, path) in listing.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let (path, name) = (Path::new(path), &key["submodule.".len()..key.len() - ".path".len()]);
            let inner =
                checkout.find(&path.join(".git")).map(|_| Repo::at(repo.git.moved(&repo.root.join(path))));
            if let Some(inner) = inner
                .transpose()?
                .filter(|inner| inner.root.starts_with(&repo.root) && inner.root != repo.root)
            {
                let (dir, settings) = (dir.join(all.len().to_string()), inner.settings(&BTreeMap::new())?);
                let plumbing = Plumbing::create(&dir, &inner, &settings)?;
                all.push(Self { name: name.into(), path: path.into(), plumbing });
            }
        }
        Ok(all)
    }
}

impl Plumbing {
    /// The submodules that are filled in a workspace for `commit`, each with its own commit.
    pub(super) fn filled(&self, commit: &str) -> Result<Vec<(&Submodule, Commit)>> {
        let mut filled = Vec::new();
        for module in self.submodules.iter() {
            if let Some(link) = self.git.entry(commit, &module.path)?.filter(|entry| entry.mode == SUBMODULE)
            {
                filled.extend(module.plumbing.git.commit_of(&link.id)?.map(|commit| (module, commit)));
            }
        }
        Ok(filled)
    }

    pub(crate) fn filled_paths(&self, commit: &str) -> Result<Vec<&Path>> {
        Ok(self.filled(commit)?.into_iter().map(|(module, _)| &*module.path).collect())
    }

    /// An index, in an otherwise empty directory.
    pub(super) fn index_of(&self, commit: &str) -> Result<(TempDir, PathBuf)> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        self.git.with("GIT_INDEX_FILE", &index).run(["read-tree", commit]).bytes()?;
        Ok((scratch, index))
    }

    /// Writes the files of `commit` that `dir` lacks.
    pub(super) fn fill(&self, commit: &str, dir: &Path) -> Result<()> {
        let (_scratch, index) = self.index_of(commit)?;
        let mut missing: Vec<_> = fields(&self.names_in(&index)?).map(path_of).collect();
        missing.retain(|path| dir.join(path).symlink_metadata().is_err());
        fs_err::create_dir_all(dir)?;
        self.write_files(&missing, dir, &index)?;
        self.complete(commit, dir, &index, |_| true)
    }

    /// Adds to what git wrote: large files, and the submodules that are wanted.
    pub(super) fn complete(
        &self,
        commit: &str,
        dir: &Path,
        index: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        self.smudge(dir, index)?;
        let mut wanted = self.filled(commit)?.into_iter().filter(|(module, _)| is_wanted(&module.path));
        wanted.try_for_each(|(module, id)| module.plumbing.fill(&id, &dir.join(&module.path)))
    }

    /// All that `fill` makes in `dir`, each directory before what it holds.
    pub(super) fn contents(&self, commit: &str, dir: &Path) -> Result<BTreeSet<PathBuf>> {
        let files = self.git.entries(commit)?.into_keys().map(|path| dir.join(path));
        let mut all = BTreeSet::new();
        files
            .for_each(|file| all.extend(file.ancestors().take_while(|path| *path != dir).map(PathBuf::from)));
        for (module, id) in self.filled(commit)? {
            all.extend(module.plumbing.contents(&id, &dir.join(&module.path))?);
        }
        Ok(all)
    }

    /// Those of `paths` that hold what `commit`, or a submodule of it, has there.
    pub(crate) fn unaltered(&self, commit: &str, root: &Path, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        let mut same = BTreeSet::new();
        if paths.is_empty() {
            return Ok(same);
        }
        for (Submodule { path: dir, plumbing, .. }, id) in self.filled(commit)? {
            let inner: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(dir).ok()).collect();
            same.extend(plumbing.unaltered(&id, &root.join(dir), &inner)?.iter().map(|path| dir.join(path)));
        }
        let before = self.git.entries(commit)?;
        let own: Vec<_> = paths.iter().copied().filter(|path| before.contains_key(*path)).collect();
        let now = self.hash(commit, root, &own, false)?.into_iter();
        same.extend(now.filter(|(path, now)| now.as_ref() == before.get(path)).map(|(path, _)| path));
        Ok(same)
    }
}
