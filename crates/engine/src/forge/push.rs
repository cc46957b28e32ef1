//! What a run has pushed.

use wavelock_core::forge::Deed;
use wavelock_core::{AttemptKey, Commit, Run, Work};

/// Each push that the run has begun, oldest first. After a crash, any of them may have arrived.
pub(super) fn made_by(run: &Run) -> impl Iterator<Item = (&AttemptKey, &str, &Work)> {
    run.deeds().iter().filter_map(|(at, deed)| match deed {
        Deed::Pushing { branch, work } => Some((at, &**branch, work)),
        _ => None,
    })
}

/// These commits and their ancestors may be on the remote, so they must never be rewritten.
pub(crate) fn pushed_commits(run: &Run) -> impl Iterator<Item = &Commit> {
    made_by(run).map(|(_, _, work)| &work.commit)
}
