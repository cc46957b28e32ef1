//! The commit from which an attempt's own changes are counted.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::{Commit, Line, Work};

use crate::repo::git::Git;

/// How many commits of its own an agent can put on a fetched one.
const MAX_DEPTH: &str = "--max-count=1000";

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Footing {
    /// The tips that the engine itself has seen on the remote.
    pub(super) fetched: BTreeSet<Commit>,
    /// What the run's steps had pushed by then.
    pub(super) shared: Vec<Work>,
    /// What the attempt last pushed, which its result must build on.
    pub(super) pushed: Option<Work>,
}

impl Footing {
    pub(crate) fn floor<'w>(&'w self, start: &'w Work) -> &'w Work {
        self.pushed.as_ref().unwrap_or(start)
    }

    /// The fetched commit that `tip` builds on, or else the floor. `git` must see `tip`.
    pub(crate) fn base(&self, git: &Git, start: &Work, tip: &str) -> Result<Work> {
        let floor = self.floor(start);
        if self.fetched.is_empty() {
            return Ok(floor.clone());
        }
        let chain = git.run(["rev-list", "--first-parent", MAX_DEPTH, tip]).text()?;
        let nearest = chain.lines().take_while(|commit| *commit != floor.commit);
        let Some(commit) = nearest.into_iter().find(|commit| self.fetched.contains(*commit)) else {
            return Ok(floor.clone());
        };
        // The run's own work stays the run's, even once it has been pushed and fetched again.
        let is_own =
            git.is_ancestor(commit, &floor.commit)? && git.is_ancestor(&floor.line.origin, commit)?;
        if is_own || self.pushed.is_some() && !git.is_ancestor(&floor.commit, commit)? {
            return Ok(floor.clone());
        }
        // Steps that add to one pull request in turn keep one origin, so that one record covers them all.
        let adds = commit != tip || self.pushed.is_some();
        let sibling = self.shared.iter().find(|work| adds && work.line.is_fetched && work.commit == commit);
        let origin = sibling.map_or(commit, |work| &work.line.origin).into();
        Ok(Work {
            commit: commit.into(),
            ..Work::at_origin(Line { origin, is_fetched: true, ..floor.line.clone() })
        })
    }
}
