//! Finds an overlay's changes by looking only into the directories of its upper layer.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::FileType;
use std::io;
use std::path::{Path, PathBuf};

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
        let mut queue = vec![(PathBuf::new(), Origin::Tracked)];
        make_readable(self.merged, &self.merged.metadata()?)?;
        while let Some((dir, mut origin)) = queue.pop() {
            let before =
                if origin == Origin::Tracked { list(&self.tracked.join(&dir))? } else { BTreeMap::new() };
            // Git checks a submodule out as an empty directory, and has no other kind.
            if origin == Origin::Tracked && before.is_empty() && dir != Path::new("") {
                origin = Origin::Submodule;
            }
            let mut now = list(&self.merged.join(&dir))?;
            for name in list(&self.upper.join(&dir))?.into_keys() {
                let Some(kind) = now.get(&name).copied() else { continue };
                let (path, was_dir) = (dir.join(&name), before.get(&name).map(FileType::is_dir));
                let full = self.merged.join(&path);
                if !make_readable(&full, &full.symlink_metadata()?)? {
                    now.remove(&name);
                } else if kind.is_dir() {
                    let is_new = origin == Origin::Tracked && was_dir != Some(true);
                    queue.push((path, if is_new { Origin::New } else { origin }));
                } else {
                    let kind = match origin {
                        _ if was_dir == Some(false) => ChangeKind::Touched,
                        Origin::Submodule => ChangeKind::AddedInSubmodule,
                        _ if was_dir == Some(true) && list(&self.tracked.join(&path))?.is_empty() => {
                            ChangeKind::AddedInSubmodule
                        }
                        _ => ChangeKind::Added,
                    };
                    changes.push(Change { path, kind });
                }
            }
            for (name, kind) in before {
                if now.get(&name).map(FileType::is_dir) != Some(kind.is_dir()) {
                    self.deleted(dir.join(name), kind, &mut changes)?;
                }
            }
        }
        changes.sort();
        Ok(changes)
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

fn list(dir: &Path) -> io::Result<BTreeMap<OsString, FileType>> {
    fs_err::read_dir(dir)?
        .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))))
        .collect()
}
