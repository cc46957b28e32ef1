//! Writes commits into workspaces and their layers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_sandbox::workspace::Checkout;

use super::index::Index;
use super::objects::Difference;
use super::plumbing::Plumbing;

const ATTRIBUTES: &str = ".gitattributes";

impl Plumbing {
    /// Git writes the files from an index that holds little else, and their entries then go into the whole one.
    fn write_changes(&self, changes: &[Difference], earlier: &Path, dir: &Path, index: &Path) -> Result<()> {
        let (bytes, hash) = (fs_err::read(earlier)?, self.objects.hash);
        let earlier = Index::parse(&bytes, hash)?;
        let files = || changes.iter().filter(|change| !change.is_dir);
        let (mut new, mut written) = (Vec::new(), Vec::new());
        for Difference { path, now, .. } in files() {
            let name = path.as_os_str().as_bytes();
            new.push((name, now.as_ref().map(|entry| Index::entry(name, entry)).transpose()?));
            written.extend(now.as_ref().map(|_| path.clone()));
        }
        let mut swaps: BTreeMap<_, _> = new.iter().map(|(name, entry)| (*name, entry.as_deref())).collect();
        let few = index.with_extension("few");
        fs_err::write(&few, earlier.with(|name| name.ends_with(ATTRIBUTES.as_bytes()), &swaps))?;
        self.write(&written, dir, &few)?;
        let bytes = fs_err::read(few)?;
        for (name, entry) in Index::parse(&bytes, hash)?.entries {
            swaps.entry(name).and_modify(|swap| *swap = Some(entry));
        }
        Ok(fs_err::write(index, earlier.with(|_| true, &swaps))?)
    }

    fn read_tree(&self, commit: &str, dir: &Path, index: &Path, stdin: Option<File>) -> io::Result<()> {
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let call = git.run(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", commit]);
        stdin
            .into_iter()
            .fold(call, |call, file| call.stdin(file))
            .bytes()
            .map(drop)
            .map_err(io::Error::other)
    }

    /// The paths of the files in an index that we wrote.
    pub(crate) fn names_in(&self, index: &Path) -> Result<Vec<u8>> {
        let bytes = fs_err::read(index)?;
        let entries = Index::parse(&bytes, self.objects.hash)?.entries;
        Ok(entries.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(&0))
    }
}

impl Checkout for Plumbing {
    fn differences(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        let changes = self.objects.differences(from, to).map_err(io::Error::other)?;
        Ok(changes.into_iter().filter(|change| !change.is_dir).map(|change| change.path).collect())
    }

    fn checkout(&self, commit: &str, dir: &Path, index: &Path, lock: File) -> io::Result<()> {
        self.read_tree(commit, dir, index, Some(lock))
    }

    fn advance(
        &self,
        (from, earlier): (&str, &Path),
        to: &str,
        dir: &Path,
        index: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        let changes = self.objects.differences(from, to).map_err(io::Error::other)?;
        // Attributes change how files are written that are the same in both commits.
        if changes.iter().any(|change| change.path.ends_with(ATTRIBUTES)) {
            self.read_tree(to, dir, index, None)?;
        } else {
            self.write_changes(&changes, earlier, dir, index).map_err(io::Error::other)?;
        }
        Ok(changes.into_iter().filter(|change| change.now.is_none()).map(|change| change.path).collect())
    }

    fn write(&self, paths: &[PathBuf], dir: &Path, index: &Path) -> io::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        git.run(["checkout-index", "-f", "-u", "-z", "--stdin"])
            .input(input)
            .bytes()
            .map(drop)
            .map_err(io::Error::other)
    }
}
