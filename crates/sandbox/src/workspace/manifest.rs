//! A record of every entry in a checkout, by which any later change is found.
//!
//! It compares change times, which no unprivileged process can set, and so also sees what `git status`
//! does not: ignored files, modes, empty directories and nested repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, RawMode};
use serde::{Deserialize, Serialize};

use super::{Change, ChangeKind, change_time, make_readable, outwait, remove_all, strip_attributes};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    mode: u32,
    /// Inode and change time. A directory has none: its entries speak for it.
    identity: Option<(u64, (i64, i64))>,
}

impl Stamp {
    fn of(found: &Metadata) -> Self {
        let identity = (!found.is_dir()).then(|| (found.ino(), change_time(found)));
        Self { mode: found.mode(), identity }
    }

    fn is_dir(&self) -> bool {
        self.identity.is_none()
    }
}

/// Keyed by the bytes of each path from the root.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest(BTreeMap<Vec<u8>, Stamp>);

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Manifest {
    /// Makes whatever it meets readable, and removes pipes and sockets, on which a reader would hang.
    /// Directories lose their extended attributes, since their stamps would not show them.
    pub(super) fn scan(root: &Path) -> io::Result<Self> {
        let mut entries = Vec::new();
        let mut queue = vec![Vec::new()];
        fs::set_permissions(root, PermissionsExt::from_mode(0o755))?;
        while let Some(dir) = queue.pop() {
            strip_attributes(&root.join(as_path(&dir)));
            for entry in fs::read_dir(root.join(as_path(&dir)))? {
                let entry = entry?;
                let found = entry.metadata()?;
                if !make_readable(&entry.path(), &found)? {
                    continue;
                }
                let path = [&dir, entry.file_name().as_bytes()].concat();
                if found.is_dir() {
                    queue.push([&path[..], b"/"].concat());
                }
                entries.push((path, Stamp::of(&found)));
            }
        }
        Ok(Self(entries.into_iter().collect()))
    }

    /// Waits until the disk's clock has passed every stamp, so that no write can hide in the same tick.
    pub(super) fn outwait_clock(&self, probe: &Path) -> io::Result<()> {
        let newest = self.0.values().filter_map(|stamp| stamp.identity).map(|(_, time)| time).max();
        outwait(newest, probe)
    }

    pub(super) fn has_plain_file(&self, path: &Path) -> bool {
        self.0
            .get(path.as_os_str().as_bytes())
            .is_some_and(|stamp| FileType::from_raw_mode(stamp.mode as RawMode).is_file())
    }

    pub(super) fn agrees(&self, other: &Self, path: &Path) -> bool {
        self.0.get(path.as_os_str().as_bytes()) == other.0.get(path.as_os_str().as_bytes())
    }

    /// The outermost entries that `original` does not have.
    pub(super) fn beyond<'a>(&'a self, original: &'a Self) -> impl Iterator<Item = &'a Path> {
        let is_known_dir = |dir: &Path| {
            dir == Path::new("") || original.0.get(dir.as_os_str().as_bytes()).is_some_and(Stamp::is_dir)
        };
        let new = self.0.keys().filter(|path| !original.0.contains_key(*path)).map(|path| as_path(path));
        new.filter(move |path| path.parent().is_some_and(is_known_dir))
    }

    pub(super) fn changes(&self, now: &Self) -> Vec<Change> {
        let is_file =
            |manifest: &Self, path: &[u8]| manifest.0.get(path).is_some_and(|stamp| !stamp.is_dir());
        let submodules = self.empty_directories();
        let deleted = self.0.iter().filter(|(path, stamp)| !stamp.is_dir() && !is_file(now, path));
        let written = now.differing_from(self).filter(|(_, stamp)| !stamp.is_dir()).map(|(path, _)| {
            let kind = match is_file(self, path) {
                true => ChangeKind::Touched,
                false if as_path(path).ancestors().any(|dir| submodules.contains(dir)) => {
                    ChangeKind::AddedInSubmodule
                }
                false => ChangeKind::Added,
            };
            (path, kind)
        });
        let all = deleted.map(|(path, _)| (path, ChangeKind::Deleted)).chain(written);
        all.map(|(path, kind)| Change { path: as_path(path).into(), kind }).collect()
    }

    /// Removes all that differs from this manifest. Returns what is then missing of the original.
    pub(super) fn remove_strays(&self, now: &Self, root: &Path) -> io::Result<Vec<Vec<u8>>> {
        let mut removed: Option<PathBuf> = None;
        for (path, stamp) in now.differing_from(self) {
            let full = root.join(as_path(path));
            match self.0.get(path) {
                Some(original) if original.is_dir() && stamp.is_dir() => {
                    fs_err::set_permissions(full, PermissionsExt::from_mode(original.mode))?;
                }
                _ if removed.as_ref().is_some_and(|dir| full.starts_with(dir)) => {}
                _ => {
                    remove_all(&full)?;
                    removed = Some(full);
                }
            }
        }
        let survives = |path, stamp: &Stamp| stamp.is_dir() && now.0.get(path).is_some_and(Stamp::is_dir);
        Ok(self
            .differing_from(now)
            .filter(|(path, stamp)| !survives(*path, stamp))
            .map(|(path, _)| path.clone())
            .collect())
    }

    /// Looks again at these paths and the directories above them, which is cheaper than a scan.
    pub(super) fn refresh<'a>(&mut self, root: &Path, paths: impl Iterator<Item = &'a [u8]>) {
        let with_parents: BTreeSet<_> = paths.flat_map(|path| as_path(path).ancestors()).collect();
        for path in with_parents.into_iter().filter(|path| !path.as_os_str().is_empty()) {
            // A parent comes first. If it is no directory now, nothing is below it, wherever it may link to.
            let parent = path.parent().unwrap_or(path).as_os_str().as_bytes();
            let has_parent = parent.is_empty() || self.0.get(parent).is_some_and(Stamp::is_dir);
            match root.join(path).symlink_metadata().ok().filter(|_| has_parent) {
                Some(found) => self.0.insert(path.as_os_str().as_bytes().into(), Stamp::of(&found)),
                None => self.0.remove(path.as_os_str().as_bytes()),
            };
        }
    }

    fn differing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Vec<u8>, &'a Stamp)> {
        self.0.iter().filter(|(path, stamp)| other.0.get(*path) != Some(stamp))
    }

    /// A submodule that is not filled is an empty directory, and a checkout has no other kind.
    fn empty_directories(&self) -> BTreeSet<&Path> {
        let is_empty = |dir: &[u8]| {
            let prefix = [dir, b"/"].concat();
            let mut later = self.0.range::<[u8], _>((Bound::Included(&prefix[..]), Bound::Unbounded));
            later.next().is_none_or(|(path, _)| !path.starts_with(&prefix))
        };
        self.0
            .iter()
            .filter(|(path, stamp)| stamp.is_dir() && is_empty(path))
            .map(|(path, _)| as_path(path))
            .collect()
    }
}
