//! Git for work on files that a step has touched.
//!
//! It shares the repository's objects and nothing else. With no filter, driver or hook configured,
//! nothing in a workspace can make git run a program.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_core::Commit;

use super::git::Git;
use super::hashing::LineEndings;
use super::lfs::Store;
use super::objects::{Batch, Objects};

use super::submodules::Submodule;
use super::tree::{ATTRIBUTES, Edits, path_of};
use super::{Repo, Settings};

#[derive(Clone)]
pub(crate) struct Plumbing {
    pub(crate) git: Git,
    pub(super) objects: Objects,

    person: String,
    user_has_filters: bool,
    /// A directory whose `.gitattributes` holds the user's attributes from outside the working tree.
    outside: Option<PathBuf>,
    pub(super) line_endings: LineEndings,
    pub(crate) lfs: Option<Store>,
    pub(super) submodules: Arc<[Submodule]>,
    /// By commit.
    pub(super) supplies: Arc<Mutex<BTreeMap<Commit, String>>>,
}

#[derive(PartialEq)]
pub(crate) enum Filter {
    Lfs,
    /// A program of the user's, which we do not run.
    Other,
}

pub(super) fn has_attributes(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|dir| root.join(dir).join(ATTRIBUTES).symlink_metadata().is_ok())
}

/// Writes the least that git accepts as a repository with the history and ignore rules of `repo`.
pub(super) fn write_skeleton(
    dir: &Path,
    repo: &Repo,
    head: &str,
    config: &str,
    excludes: &[u8],
) -> Result<()> {
    for part in ["objects/info", "refs", "info"] {
        fs_err::create_dir_all(dir.join(part))?;
    }
    let format = &repo.object_format;
    let extension = if format == "sha1" {
        "repositoryformatversion = 0\n".into()
    } else {
        format!("repositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n")
    };
    fs_err::write(dir.join("config"), format!("[core]\nbare = false\n{extension}{config}"))?;
    fs_err::write(dir.join("HEAD"), format!("ref: refs/heads/{head}\n"))?;
    fs_err::write(dir.join("info/exclude"), excludes)?;
    if let Ok(shallow) = std::fs::read(repo.common_dir.join("shallow")) {
        fs_err::write(dir.join("shallow"), shallow)?;
    }
    Ok(())
}

impl Plumbing {
    pub(crate) fn create(dir: &Path, repo: &Repo, settings: &Settings) -> Result<Self> {
        write_skeleton(dir, repo, "none", "", &settings.excludes)?;
        let git = Git::new(repo.git.program.clone(), dir, Vec::new())
            .with("GIT_DIR", dir)
            .with("GIT_OBJECT_DIRECTORY", repo.objects())
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_ATTR_NOSYSTEM", "1");
        let outside = (settings.has_filters && !settings.attributes.is_empty()).then(|| dir.join("outside"));
        if let Some(outside) = &outside {
            fs_err::create_dir(outside)?;
            fs_err::write(outside.join(".gitattributes"), &settings.attributes)?;
        }
        Ok(Self {
            outside,
            line_endings: LineEndings {
                users_git: repo.git.clone(),
                attributes: settings.attributes.clone(),
            },
            objects: Objects::new(&git, repo),

            git: settings.sign(&git),
            person: settings.person(),
            user_has_filters: settings.has_filters,
            lfs: settings.lfs.clone(),
            submodules: Submodule::all_of(repo, &dir.join("submodules"))?.into(),
            supplies: Arc::default(),
        })
    }

    /// Those of `paths` that the user's git would pass through a filter. Stored without it, they would be corrupt.
    pub(crate) fn filtered<'a>(
        &self,
        root: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<BTreeMap<PathBuf, Filter>> {
        let paths: Vec<_> = paths.collect();
        let mut found = self.filtered_by(root, &paths)?;
        for (path, filter) in
            self.outside.as_ref().map(|dir| self.filtered_by(dir, &paths)).transpose()?.unwrap_or_default()
        {
            // We run LFS only where the working tree asks for it.
            if filter != Filter::Lfs || !found.contains_key(&path) {
                found.insert(path, Filter::Other);
            }
        }
        Ok(found)
    }

    fn filtered_by(&self, root: &Path, paths: &[&Path]) -> Result<BTreeMap<PathBuf, Filter>> {
        let paths = paths.iter().filter(|path| self.user_has_filters && has_attributes(root, path));
        let input: Vec<u8> =
            paths.flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        if input.is_empty() {
            return Ok(BTreeMap::new());
        }
        let output =
            self.git.in_tree(root).run(["check-attr", "-z", "--stdin", "filter"]).input(input).bytes()?;
        let answers: Vec<_> = output.split(|&byte| byte == 0).collect();
        let named =
            answers.chunks_exact(3).filter(|answer| !matches!(answer[2], b"unspecified" | b"unset" | b""));
        let filter = |name| if name == b"lfs" && self.lfs.is_some() { Filter::Lfs } else { Filter::Other };
        Ok(named.map(|answer| (path_of(&answer[0][2..]), filter(answer[2]))).collect())
    }

    /// Commits the files of `base` with `edits` applied, on top of `parent`. Returns `parent` if it has them.
    pub(crate) fn commit(&self, parent: &str, base: &str, edits: &Edits, message: &str) -> Result<Commit> {
        if edits.is_empty() && parent == base {
            return Ok(parent.into());
        }
        self.objects.batch(|batch| match batch.edit(base, edits)? {
            tree if tree == self.git.tree_of(parent)?.id => Ok(parent.into()),
            tree => self.commit_in(batch, &tree, &[parent], message),
        })
    }

    pub(super) fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<Commit> {
        self.objects.batch(|batch| self.commit_in(batch, tree, parents, message))
    }

    fn commit_in(&self, batch: &mut Batch, tree: &str, parents: &[&str], message: &str) -> Result<Commit> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let person = format!("{} {}", self.person, jiff::Zoned::now().strftime("%s %z"));
        let content = format!("tree {tree}\n{parents}author {person}\ncommitter {person}\n\n{message}");
        batch.write("commit", content.as_bytes())
    }
}
