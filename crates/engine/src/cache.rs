//! A project's part of the user's cache, which they may delete at any moment.
//!
//! A deletion under way would look like a step's own. So the content lies between two empty directories, of which
//! one comes first by name and the other in a listing. Whatever deletes the cache takes one of them first.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use wavelock_sandbox::workspace::remove_all;

use crate::{Engine, private_dir};

const PARTS: [&str; 3] = ["0", "1", "2"];

const IDLE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Held open, so that no directory made later can pass for one of them.
pub(crate) struct Tripwires(Vec<(PathBuf, File)>);

impl Tripwires {
    /// If so, no deletion had reached the content until now.
    pub(crate) fn are_whole(&self) -> bool {
        let inodes =
            |(path, held): &(PathBuf, File)| Some((path.metadata().ok()?.ino(), held.metadata().ok()?.ino()));
        self.0.iter().all(|wire| inodes(wire).is_some_and(|(now, then)| now == then))
    }
}

impl Engine {
    pub(crate) fn cache_dir(&self) -> Result<PathBuf> {
        let dir = fs_err::canonicalize(private_dir(self.host.cache.join(self.project_id()))?)?;
        let parts = PARTS.map(|name| dir.join(name));
        let is_whole = || parts.iter().all(|part| part.exists());
        if !is_whole() {
            let turn = fs_err::File::open(&dir)?.into_file();
            turn.lock()?;
            // A deletion that was cut short may have left half of a checkout.
            if !is_whole() {
                parts.iter().try_for_each(|part| remove_all(part))?;
                parts.iter().try_for_each(fs_err::create_dir)?;
            }
            turn.unlock()?;
        }
        let listed = fs_err::read_dir(&dir)?.flatten().map(|entry| entry.path());
        listed.filter(|entry| parts[1..].contains(entry)).last().context("the cache is being deleted")
    }

    pub(crate) fn tripwires(&self) -> Result<Tripwires> {
        let content = self.cache_dir()?;
        let open = |name| {
            Ok((content.with_file_name(name), fs_err::File::open(content.with_file_name(name))?.into_file()))
        };
        Ok(Tripwires(PARTS.into_iter().map(open).collect::<Result<_>>()?))
    }

    /// Removes the caches of projects in which nothing has run for a month. They may well be gone.
    pub(crate) fn drop_idle_caches(&self) {
        let is_idle = |scratch: &Path| {
            let age = scratch.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
            age.is_some_and(|age| age > IDLE)
                && scratch.read_dir().is_ok_and(|mut runs| runs.next().is_none())
        };
        let caches =
            std::fs::read_dir(&self.host.cache).into_iter().flatten().flatten().map(|entry| entry.path());
        for dir in caches.filter(|dir| PARTS.iter().any(|part| is_idle(&dir.join(part).join("scratch")))) {
            remove_all(&dir).ok();
        }
    }
}
