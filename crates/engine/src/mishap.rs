//! Tells the machine's faults from a step's. They use up no attempt and take no route: the step waits for a resume.

use std::path::Path;

use wavelock_core::event::{Event, Verdict};
use wavelock_core::{Cause, Failure};

use crate::workshop::Workshop;

/// With fewer bytes free than this, a disk counts as full.
pub(crate) const NO_ROOM: u64 = 256 << 10;

pub(crate) fn is_full(path: &Path) -> bool {
    path.ancestors().find_map(free_bytes).is_some_and(|free| free < NO_ROOM)
}

pub(crate) fn free_bytes(path: &Path) -> Option<u64> {
    // Some file systems give no figures.
    let space = rustix::fs::statvfs(path).ok().filter(|space| space.f_blocks > 0)?;
    Some(space.f_bavail.saturating_mul(space.f_frsize))
}

/// Whether an error of ours, git's or SQLite's comes of a full disk.
pub fn is_about_space(error: &str) -> bool {
    let signs = ["No space left on device", "Disk quota exceeded", "Out of diskspace", "disk is full"];
    signs.iter().any(|sign| error.contains(sign))
}

/// Then whatever was read from a workspace cannot be trusted, even if it looks like success.
pub(crate) fn lost_cache(workshop: &Workshop) -> Option<String> {
    let is_whole = workshop.tripwires.are_whole() && workshop.plumbing.git.dir.join("HEAD").exists();
    (!is_whole)
        .then(|| format!("the cache in {} was deleted while it was in use", workshop.host.cache.display()))
}

/// Puts an attempt or a check off, if the machine was at fault.
pub(crate) fn excuse(mut event: Event, workshop: &Workshop) -> Event {
    let cache = workshop.host.cache.display();
    let setback = |own_error: Option<&str>| {
        let error = own_error.filter(|error| is_about_space(error));
        let message = lost_cache(workshop)
            .or_else(|| Some(format!("the disk is full that holds the repository or {cache}: {}", error?)))?;
        Some(Failure::new(Cause::Machine, message))
    };
    match &mut event {
        Event::AttemptEnded { output, failure, .. } => {
            let own =
                failure.as_ref().filter(|failure| matches!(failure.cause, Cause::Setup | Cause::Machine));
            if let Some(setback) = setback(own.map(|failure| &*failure.message)) {
                (*output, *failure) = (None, Some(setback));
            }
        }
        Event::CheckEnded { verdict, evidence, .. } => {
            let own = match &*verdict {
                Verdict::Failed(reason) => reason.strip_prefix("it could not run: "),
                _ => None,
            };
            if let Some(setback) = setback(own) {
                (*verdict, *evidence) = (Verdict::Postponed(setback), None);
            }
        }
        _ => {}
    }
    event
}
