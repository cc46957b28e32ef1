//! Hands the directories that flow on from one workspace to the next, so that a step costs the same however many
//! files earlier steps have left there. Nothing in such a directory is trusted: what is not right is removed.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavelock_core::{Digest, Files, RelPath};
use wavelock_sandbox::workspace::{remove_all, strip_attributes};

use crate::untrusted::{MAX_FILE_BYTES, Untrusted, backdate};
use crate::workshop::Workshop;

/// A directory in a workspace, which goes to the shelf when this is dropped.
pub(super) struct Loan {
    root: Untrusted,
    dir: RelPath,
    place: PathBuf,
}

/// Puts `files` into `root`. The loans must be dropped before the workspace is.
pub(super) fn furnish(workshop: &Workshop, root: &Untrusted, files: &Files) -> Result<Vec<Loan>> {
    let (mut loans, mut present) = (Vec::new(), BTreeSet::new());
    for dir in RelPath::flowing() {
        let full = root.root().join(&dir);
        let is_wanted = files.keys().any(|path| *path != dir && path.as_ref().starts_with(&dir));
        // One that the project has itself holds tracked files, which must stay.
        if !is_wanted || full.symlink_metadata().is_ok() {
            continue;
        }
        root.create_dirs(dir.as_ref().parent().unwrap_or(dir.as_ref()))?;
        let place = workshop.scratch.path().join(format!("shelf{}", dir.as_str().replace('/', "-")));
        if std::fs::rename(&place, &full).is_ok() {
            let usual_mode = workshop.scratch.path().metadata()?.mode();
            match sift(root.root(), dir.as_ref(), files, usual_mode) {
                Ok(right) => present.extend(right),
                Err(_) => remove_all(&full)?,
            }
        }
        loans.push(Loan { root: Untrusted::new(root.root()), dir, place });
    }
    for (path, digest) in files.iter().filter(|(path, _)| !present.contains(path)) {
        root.place(path.as_ref(), &workshop.files.read(digest)?)?;
    }
    Ok(loans)
}

/// Removes all from `dir` that is not exactly one of `files`, and returns those that are.
fn sift<'a>(root: &Path, dir: &Path, files: &'a Files, dir_mode: u32) -> Result<Vec<&'a RelPath>> {
    ensure!(root.join(dir).symlink_metadata()?.mode() == dir_mode, "a step changed its mode");
    strip_attributes(&root.join(dir));
    let mut right = Vec::new();
    for entry in fs_err::read_dir(root.join(dir))? {
        let entry = entry?;
        let (path, found) = (dir.join(entry.file_name()), entry.metadata()?);
        let wanted = path
            .to_str()
            .and_then(|path| RelPath::new(path).ok())
            .and_then(|path| files.get_key_value(&path));
        let before = right.len();
        match wanted {
            _ if found.is_dir() => right.extend(sift(root, &path, files, dir_mode)?),
            Some((name, digest))
                if name.as_ref() == path && holds(&entry.path(), &found, digest, dir_mode)? =>
            {
                right.push(name)
            }
            _ => {}
        }
        if right.len() == before {
            remove_all(&entry.path())?;
        }
    }
    Ok(right)
}

fn holds(file: &Path, found: &Metadata, digest: &Digest, dir_mode: u32) -> Result<bool> {
    let is_plain = found.is_file() && found.nlink() == 1 && found.mode() & 0o7777 == dir_mode & 0o666;
    if !is_plain || found.len() > MAX_FILE_BYTES || Digest::of(fs_err::read(file)?) != *digest {
        return Ok(false);
    }
    strip_attributes(file);
    backdate(file, found).map(|()| true)
}

impl Drop for Loan {
    fn drop(&mut self) {
        // It stays if the shelf is taken, or on another file system.
        if self.root.find(self.dir.as_ref()).is_some_and(|found| found.is_dir()) {
            std::fs::rename(self.root.root().join(&self.dir), &self.place).ok();
        }
    }
}
