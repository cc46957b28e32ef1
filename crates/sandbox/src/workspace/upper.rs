//! Finds an overlay's changes by looking only into the directories of its upper layer.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::FileType;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::lgetxattr;
use rustix::io::Errno;

use super::{Change, ChangeKind, make_readable};

pub(super) struct Views<'a> {
    pub(super) merged: &'a Path,
    pub(super) upper: &'a Path,
    /// The commit's files alone.
    pub(super) tracked: &'a Path,
}

/// What a directory was in the commit.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Tracked,
    New,
    Submodule,
}

impl Views<'_> {
    pub(super) fn changes(&self) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut queue = vec![(PathBuf::new(), Origin::Tracked, false)];
        make_readable(self.merged, &self.merged.metadata()?)?;
        while let Some((dir, origin, is_within_opaque)) = queue.pop() {
            let upper = self.upper.join(&dir);
            let mut names = list(&upper)?.into_keys().collect::<BTreeSet<_>>();
            // A directory that was removed and made again hides the old one, and has no whiteouts to show for it.
            let is_opaque = is_within_opaque
                || lgetxattr(&upper, "user.overlay.opaque", &mut [0; 1]) != Err(Errno::NODATA);
            if is_opaque && origin == Origin::Tracked {
                names.extend(list(&self.tracked.join(&dir))?.into_keys());
            }
            for path in names.into_iter().map(|name| dir.join(name)) {
                let (full, old) = (self.merged.join(&path), self.tracked.join(&path));
                let before = if origin == Origin::Tracked { kind_of(&old)? } else { None };
                let now = match kind_of(&full)? {
                    Some(kind) => make_readable(&full, &full.symlink_metadata()?)?.then_some(kind.is_dir()),
                    None => None,
                };
                let was_dir = before.map(|kind| kind.is_dir());
                if let Some(kind) = before.filter(|_| now != was_dir) {
                    self.deleted(path.clone(), kind, &mut changes)?;
                }
                let place = match origin {
                    // A submodule that is not filled is an empty directory, and a checkout has no other kind.
                    _ if was_dir == Some(true) && self.was_empty(&path)? => Origin::Submodule,
                    Origin::Tracked if was_dir != Some(true) => Origin::New,
                    origin => origin,
                };
                match now {
                    Some(true) => queue.push((path, place, is_opaque)),
                    Some(false) if was_dir == Some(false) => {
                        changes.push(Change { path, kind: ChangeKind::Touched })
                    }
                    Some(false) if place == Origin::Submodule => {
                        changes.push(Change { path, kind: ChangeKind::AddedInSubmodule })
                    }
                    Some(false) => changes.push(Change { path, kind: ChangeKind::Added }),
                    None => {}
                }
            }
        }
        changes.sort();
        Ok(changes)
    }

    /// An overlay lists a whole directory for its first entry, so the names that were written are tried first.
    fn was_empty(&self, dir: &Path) -> io::Result<bool> {
        let (old, mut written) =
            (self.tracked.join(dir), std::fs::read_dir(self.upper.join(dir)).into_iter().flatten().flatten());
        let had_one = written.any(|entry| old.join(entry.file_name()).symlink_metadata().is_ok());
        Ok(!had_one && fs_err::read_dir(old)?.next().is_none())
    }

    fn deleted(&self, path: PathBuf, kind: FileType, changes: &mut Vec<Change>) -> io::Result<()> {
        if !kind.is_dir() {
            changes.push(Change { path, kind: ChangeKind::Deleted });
            return Ok(());
        }
        let mut entries = list(&self.tracked.join(&path))?.into_iter();
        entries.try_for_each(|(name, kind)| self.deleted(path.join(name), kind, changes))
    }
}

fn kind_of(path: &Path) -> io::Result<Option<FileType>> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?.file_type())),
    }
}

fn list(dir: &Path) -> io::Result<BTreeMap<OsString, FileType>> {
    fs_err::read_dir(dir)?
        .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))))
        .collect()
}
