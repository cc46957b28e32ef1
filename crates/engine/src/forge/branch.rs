//! What a run has pushed, and where it may push.

use anyhow::{Result, ensure};
use wavelock_core::forge::Deed;
use wavelock_core::{AttemptKey, Commit, Run, Work};

use super::api::{Api, Item, NotFound};
use super::reference;
use super::remote::{Refs, Remote};
use crate::repo::Repo;

/// Each push that the remote has not refused, oldest first. After a crash, any of them may have arrived.
pub(super) fn pushes(run: &Run) -> Vec<(&AttemptKey, &str, &Work)> {
    let mut pushes = Vec::new();
    for (at, deed) in run.deeds() {
        match deed {
            Deed::Pushing { branch, work } => pushes.push((at, &**branch, work)),
            Deed::NotPushed { .. } => {
                if let Some(last) = pushes.iter().rposition(|(by, ..)| *by == at) {
                    pushes.remove(last);
                }
            }
            _ => {}
        }
    }
    pushes
}

/// These commits and their ancestors may be on the remote, so they must never be rewritten.
pub(crate) fn pushed_commits(run: &Run) -> impl Iterator<Item = &Commit> {
    pushes(run).into_iter().map(|(_, _, work)| &work.commit)
}

/// What an earlier attempt at this visit pushed, unless `from` has it. A crash must not orphan it.
pub(crate) fn pushed_earlier(repo: &Repo, run: &Run, at: &AttemptKey, from: &Work) -> Result<Option<Work>> {
    let last = pushes(run).into_iter().rfind(|(by, ..)| (&by.key, by.visit) == (&at.key, at.visit));
    let Some((_, _, work)) = last else { return Ok(None) };
    Ok((!repo.git.is_ancestor(&work.commit, &from.commit)?).then(|| work.clone()))
}

/// The open pull requests that these requests name, from the repository's own branches.
pub(super) fn given_pulls(api: &Api, requests: &[String]) -> Result<Vec<Item>> {
    let numbers = requests.iter().flat_map(|request| reference::numbers_in(request, &api.forge)).take(20);
    let pulls = numbers
        .map(|number| api.pull(number))
        .filter(|pull| !pull.as_ref().is_err_and(|error| error.is::<NotFound>()));
    pulls.filter(|pull| !pull.as_ref().is_ok_and(|pull| pull.is_from_fork || !pull.is_open)).collect()
}

pub(super) struct Target<'a> {
    pub(super) repo: &'a Repo,
    pub(super) run: &'a Run,
    pub(super) remote: &'a Remote<'a>,
    pub(super) refs: &'a Refs,
    pub(super) branch: &'a str,
}

impl Target<'_> {
    /// Refuses unless the branch is the run's own or its pull request's, and the commit only adds to it.
    pub(super) fn admit(&self, work: &Work, given: impl FnOnce() -> Result<Vec<Item>>) -> Result<()> {
        let Self { repo, run, remote, refs, branch } = *self;
        let (git, own, tip) = (&repo.git, &work.line.name, refs.branch(branch));
        ensure!(repo.is_branch_name(branch)?, "{branch:?} is no name for a branch");
        let mut defaults = ["main", "master"].into_iter().chain(refs.default.as_deref());
        ensure!(
            !defaults.any(|default| default.eq_ignore_ascii_case(branch)),
            "`{branch}` is the default branch; push a branch of your own, and open a pull request"
        );
        let pushes = pushes(run);
        let earlier = pushes.iter().find(|(_, _, pushed)| pushed.line.name == *own).map(|(_, name, _)| *name);
        // One of the user's branches is theirs, whether or not they have pushed it.
        let is_free = tip.is_none() && (branch == work.branch() || repo.branch_tip(branch)?.is_none());
        let is_own = pushes.iter().any(|(_, name, _)| *name == branch)
            || earlier.is_none() && (branch == own || is_free);
        ensure!(
            is_own || given()?.iter().any(|pull| pull.head == branch),
            "`{branch}` is neither this run's branch nor that of a pull request which its request names; push to `{}`",
            earlier.unwrap_or(own)
        );
        let has = |ancestor: &Commit| {
            anyhow::Ok(git.commit_of(ancestor)?.is_some() && git.is_ancestor(ancestor, &work.commit)?)
        };
        ensure!(
            tip.map_or(Ok(true), has)?,
            "`{branch}` has commits that yours lacks, and a push is never forced; run `git pull --rebase origin {branch}`"
        );
        ensure!(
            !run.start().uncommitted().map_or(Ok(false), has)?,
            "this run started from the user's uncommitted work, which is never pushed; `wave land --pr` can send the \
             run's changes alone, and a step with `workspace.type: worktree` starts without that work"
        );
        let origin = &work.line.origin;
        // Those commits have passed no diff test, and on one of the repository's branches CI would trust them.
        ensure!(
            !work.line.is_fetched
                || tip.map_or(Ok(false), |tip| git.is_ancestor(origin, tip))?
                || remote.holds(refs, origin)?,
            "this builds on commits that are on none of the repository's branches, such as a fork's, and only a person may push those; finish without pushing, and say so"
        );
        Ok(())
    }

    /// `journal` returns once a deed is on disk.
    pub(super) fn send(&self, work: &Work, mut journal: impl FnMut(Deed) -> Result<()>) -> Result<()> {
        let (branch, commit) = (self.branch.to_string(), work.commit.clone());
        self.repo.pin(&self.run.start().run, &commit)?;
        journal(Deed::Pushing { branch: branch.clone(), work: work.clone() })?;
        let sent = self.remote.push(&commit, &branch)?;
        journal(if sent.is_ok() { Deed::Pushed { branch, commit } } else { Deed::NotPushed { branch } })?;
        sent
    }
}
