//! Writes commits into workspaces and their layers.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use anyhow::{Result, ensure};
use wavelock_core::{Digest, RelPath};
use wavelock_sandbox::workspace::{Checkout, remove_all};

use super::index::Index;
use super::plumbing::Plumbing;
use super::reading::Difference;
use super::tree::{ATTRIBUTES, Entry};
use crate::untrusted::Untrusted;

/// From so many files on, it pays to start git for them.
const MANY: usize = 50;

fn is_attributes(name: &[u8]) -> bool {
    name.ends_with(ATTRIBUTES.as_bytes())
}

fn are_plain(changes: &[Difference], earlier: &Index) -> bool {
    changes.len() < MANY && !earlier.entries.iter().any(|(name, _)| is_attributes(name))
}

impl Plumbing {
    /// Where attributes may apply, git writes the files, from an index that holds little else.
    fn write_changes(&self, changes: &[Difference], earlier: &Index, dir: &Path, index: &Path) -> Result<()> {
        let is_plain = are_plain(changes, earlier);
        let (mut new, mut for_git) = (Vec::new(), Vec::new());
        for Difference { path, now, .. } in changes.iter().filter(|change| !change.is_dir) {
            let found = match now {
                Some(entry) if is_plain && entry.is_file() => Some(self.write_file(dir, path, entry)?),
                _ => None,
            };
            for_git.extend((now.is_some() && found.is_none()).then(|| path.clone()));
            let name = path.as_os_str().as_bytes();
            new.push((
                name,
                now.as_ref().map(|entry| Index::entry(name, entry, found.as_ref())).transpose()?,
            ));
        }
        let mut swaps: BTreeMap<_, _> = new.iter().map(|(name, entry)| (*name, entry.as_deref())).collect();
        let written;
        if !for_git.is_empty() {
            let few = index.with_extension("few");
            earlier.only(is_attributes).write(&few, &swaps)?;
            self.write_files(&for_git, dir, &few)?;
            written = fs_err::read(few)?;
            for (name, entry) in Index::parse(&written, self.objects.hash)?.entries {
                swaps.entry(name).and_modify(|swap| *swap = Some(entry));
            }
        }
        earlier.write(index, &swaps)
    }

    fn patch_files(&self, from: &str, to: &str, dir: &Path, index: &Path) -> Result<bool> {
        let (changes, bytes) = (self.git.differences(from, to)?, fs_err::read(index)?);
        let earlier = Index::parse(&bytes, self.objects.hash)?;
        let is_written = |change: &Difference| {
            change.now.as_ref().is_some_and(|now| change.is_dir || now.is_file())
                && RelPath::new(&change.path.to_string_lossy()).is_ok()
        };
        if !changes.iter().all(is_written) || !are_plain(&changes, &earlier) {
            return Ok(false);
        }
        for Difference { path, .. } in changes.iter().filter(|change| !change.is_dir) {
            Untrusted::new(dir).create_dirs(path.parent().unwrap_or(path))?;
            remove_all(&dir.join(path))?;
        }
        fs_err::remove_file(index)?;
        self.write_changes(&changes, &earlier, dir, index).map(|()| true)
    }

    /// No link may be on the way to `path`. A layer has none yet, since git writes those afterwards.
    fn write_file(&self, dir: &Path, path: &Path, Entry { mode, id }: &Entry) -> Result<Metadata> {
        let is_plain = |name: &std::ffi::OsStr| name != ".." && !name.eq_ignore_ascii_case(".git");
        ensure!(path.is_relative() && path.iter().all(is_plain), "a commit holds the path {path:?}");
        let file = dir.join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(dir))?;
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(if mode == "100755" { 0o777 } else { 0o666 })
            .open(file)?;
        file.write_all(&self.git.object(id)?.content)?;
        Ok(file.metadata()?)
    }

    fn read_tree(&self, commit: &str, dir: &Path, index: &Path, stdin: Option<File>) -> Result<()> {
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let call = git.run(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", commit]);
        stdin.into_iter().fold(call, |call, file| call.stdin(file)).bytes().map(drop)
    }

    pub(super) fn write_files(&self, paths: &[PathBuf], dir: &Path, index: &Path) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        git.run(["checkout-index", "-f", "-u", "-z", "--stdin"]).input(input).bytes().map(drop)
    }

    fn write_delta(
        &self,
        (from, earlier): (&str, &Path),
        to: &str,
        dir: &Path,
        index: &Path,
    ) -> Result<Vec<PathBuf>> {
        let changes = self.git.differences(from, to)?;
        // Attributes change how files are written that are the same in both commits.
        if changes.iter().any(|change| change.path.ends_with(ATTRIBUTES)) {
            self.read_tree(to, dir, index, None)?;
        } else {
            self.write_changes(
                &changes,
                &Index::parse(&fs_err::read(earlier)?, self.objects.hash)?,
                dir,
                index,
            )?;
        }
        let is_changed = |path: &Path| changes.iter().any(|change| change.path == path);
        self.complete(to, dir, index, is_changed)?;
        let mut gone: Vec<_> =
            changes.iter().filter(|change| change.now.is_none()).map(|change| change.path.clone()).collect();
        for (module, id) in self.filled(from)?.iter().filter(|(module, _)| is_changed(&module.path)) {
            gone.extend(module.plumbing.contents(id, &module.path)?);
        }
        Ok(gone)
    }

    /// Stands for what a workspace holds besides `commit`, which changes as the user fetches. Mostly it is empty.
    pub(crate) fn supplies(&self, commit: &str) -> Result<String> {
        let mut known = self.supplies.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(supplies) = known.get(commit) {
            return Ok(supplies.clone());
        }
        let mut text = self.unfetched(commit)?.map(|pointers| format!("{pointers:?}")).unwrap_or_default();
        for (module, id) in self.filled(commit)? {
            text += &format!("{:?}", (&module.path, module.plumbing.supplies(&id)?, id));
        }
        if text.is_empty() {
            return Ok(text);
        }
        Ok(known.entry(commit.into()).or_insert(Digest::of(text).as_str()[..32].into()).clone())
    }

    /// This git fetches nothing, so it cannot make up for what a partial clone left out.
    fn unwritten(&self, commit: &str, error: anyhow::Error) -> io::Error {
        let mut packs = std::fs::read_dir(self.objects.dir.join("pack")).into_iter().flatten().flatten();
        if !packs.any(|pack| pack.path().extension().is_some_and(|ending| ending == "promisor")) {
            return io::Error::other(error);
        }
        let fetch = format!("git diff --shortstat $(git mktree </dev/null) {commit:.12}");
        io::Error::other(format!("this partial clone may lack files, which `{fetch}` fetches: {error:#}"))
    }

    /// The paths of the files in an index that we wrote.
    pub(crate) fn names_in(&self, index: &Path) -> Result<Vec<u8>> {
        let bytes = fs_err::read(index)?;
        let entries = Index::parse(&bytes, self.objects.hash)?.entries;
        Ok(entries.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(&0))
    }
}

impl Checkout for Plumbing {
    fn is_sound(&self, index: &Path) -> bool {
        std::fs::read(index).is_ok_and(|bytes| Index::parse(&bytes, self.objects.hash).is_ok())
    }

    fn differences(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        Ok(self.git.edits(from, to).map_err(io::Error::other)?.into_keys().collect())
    }

    fn checkout(&self, commit: &str, dir: &Path, index: &Path, lock: File) -> io::Result<()> {
        self.read_tree(commit, dir, index, Some(lock))
            .and_then(|()| self.complete(commit, dir, index, |_| true))
            .map_err(|error| self.unwritten(commit, error))
    }

    fn patch(&self, from: &str, to: &str, dir: &Path, index: &Path) -> io::Result<bool> {
        self.patch_files(from, to, dir, index).map_err(|error| self.unwritten(to, error))
    }

    fn supplies(&self, commit: &str) -> io::Result<String> {
        self.supplies(commit).map_err(io::Error::other)
    }

    fn advance(&self, from: (&str, &Path), to: &str, dir: &Path, index: &Path) -> io::Result<Vec<PathBuf>> {
        self.write_delta(from, to, dir, index).map_err(|error| self.unwritten(to, error))
    }

    fn write(&self, commit: &str, paths: &[PathBuf], dir: &Path, index: &Path) -> io::Result<()> {
        let modules = self.filled_paths(commit).map_err(io::Error::other)?;
        let mut own = paths.to_vec();
        own.retain(|path| !modules.iter().any(|module| path.starts_with(module)));
        let is_wanted = |module: &Path| paths.iter().any(|path| path.starts_with(module));
        self.write_files(&own, dir, index)
            .and_then(|()| self.complete(commit, dir, index, is_wanted))
            .map_err(io::Error::other)
    }
}
