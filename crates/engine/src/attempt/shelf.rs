//! Hands the directories that flow on from one workspace to the next, so that a step costs the same however many
//! files earlier steps have left there. Nothing in such a directory is trusted: what is not right is removed.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use wavelock_core::{Digest, Files, RelPath};
use wavelock_sandbox::workspace::{remove_all, strip_attributes};

use crate::threads::locked;
use crate::untrusted::{MAX_FILE_BYTES, Untrusted, backdate};
use crate::workshop::Workshop;

/// A change time, which no step can set.
type Time = (i64, i64);

fn change_time(found: &Metadata) -> Time {
    (found.ctime(), found.ctime_nsec())
}

/// The files that were found right, by inode. While its change time stands, one need not be read again.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<HashMap<u64, (Time, Digest)>>);

/// A directory in a workspace, which goes to the shelf when this is dropped.
pub(super) struct Loan {
    root: Untrusted,
    dir: PathBuf,
    place: PathBuf,
}

impl Loan {
    fn new(workshop: &Workshop, root: &Untrusted, dir: &str) -> Self {
        let place = workshop.scratch.path().join(format!("shelf{}", dir.replace('/', "-")));
        Self { root: Untrusted::new(root.root()), dir: dir.into(), place }
    }

    /// Says whether the shelf had the directory.
    fn take(&self) -> bool {
        std::fs::rename(&self.place, self.root.root().join(&self.dir)).is_ok()
    }
}

/// An empty directory, which a mount hides from the step. Moving one costs less than making and removing one.
pub(super) fn lend_mount_point(workshop: &Workshop, root: &Untrusted, name: &str) -> Loan {
    let loan = Loan::new(workshop, root, name);
    loan.take();
    loan
}

/// Puts `files` into `root`. The loans must be dropped before the workspace is.
pub(super) fn furnish(workshop: &Workshop, root: &Untrusted, files: &Files) -> Result<Vec<Loan>> {
    let (mut loans, mut present) = (Vec::new(), HashSet::new());
    for dir in RelPath::flowing() {
        let (full, start) = (root.root().join(&dir), format!("{dir}/"));
        let is_wanted = files.keys().any(|path| path.as_str().starts_with(&start));
        // One that the project has itself holds tracked files, which must stay.
        if !is_wanted || full.symlink_metadata().is_ok() {
            continue;
        }
        root.create_dirs(dir.as_ref().parent().unwrap_or(dir.as_ref()))?;
        let loan = Loan::new(workshop, root, dir.as_str());
        if loan.take() {
            let mut sieve = Sieve {
                root: root.root(),
                files: files.iter().map(|(path, digest)| (path.as_str(), digest)).collect(),
                dir_mode: workshop.scratch.path().metadata()?.mode(),
                now: change_time(&full.symlink_metadata()?),
                known: &mut locked(&workshop.shelf.0),
            };
            match sieve.sift(dir.as_str()) {
                Ok(right) => present.extend(right),
                Err(_) => remove_all(&full)?,
            }
        }
        loans.push(loan);
    }
    for (path, digest) in files.iter().filter(|(path, _)| !present.contains(path.as_str())) {
        root.place(path.as_ref(), &workshop.files.read(digest)?)?;
    }
    Ok(loans)
}

struct Sieve<'a, 'files> {
    root: &'a Path,
    files: HashMap<&'files str, &'files Digest>,
    dir_mode: u32,
    /// By the disk's clock, no later than now.
    now: Time,
    known: &'a mut HashMap<u64, (Time, Digest)>,
}

impl<'files> Sieve<'_, 'files> {
    /// Removes all from `dir` that is not exactly one of the files, and returns those that are.
    fn sift(&mut self, dir: &str) -> Result<Vec<&'files str>> {
        let full = self.root.join(dir);
        ensure!(full.symlink_metadata()?.mode() == self.dir_mode, "a step changed its mode");
        strip_attributes(&full);
        let mut right = Vec::new();
        for entry in std::fs::read_dir(full)? {
            let entry = entry?;
            let (found, before) = (entry.metadata()?, right.len());
            if let Some(path) = entry.file_name().to_str().map(|name| [dir, name].join("/")) {
                match self.files.get_key_value(&*path) {
                    _ if found.is_dir() => right.extend(self.sift(&path)?),
                    Some((&name, &digest)) => right.extend(self.holds(name, &found, digest)?.then_some(name)),
                    None => {}
                }
            }
            if right.len() == before {
                remove_all(&entry.path())?;
            }
        }
        Ok(right)
    }

    fn holds(&mut self, path: &str, found: &Metadata, digest: &Digest) -> Result<bool> {
        if !found.is_file() || found.nlink() != 1 || found.mode() & 0o7777 != self.dir_mode & 0o666 {
            return Ok(false);
        }
        if self
            .known
            .get(&found.ino())
            .is_some_and(|(time, held)| *time == change_time(found) && held == digest)
        {
            return Ok(true);
        }
        let file = &self.root.join(path);
        if found.len() > MAX_FILE_BYTES || Digest::of(fs_err::read(file)?) != *digest {
            return Ok(false);
        }
        strip_attributes(file);
        backdate(file, found)?;
        // A write in the same tick of the clock would not show.
        if change_time(found) < self.now {
            self.known.insert(found.ino(), (change_time(found), digest.clone()));
        }
        Ok(true)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // It stays if the shelf is taken, or on another file system.
        if self.root.find(&self.dir).is_some_and(|found| found.is_dir()) {
            std::fs::rename(self.root.root().join(&self.dir), &self.place).ok();
        }
    }
}
