//! One try at a step: a fresh workspace, a confined process, and the capture of what it did.

mod agent;
mod artifacts;
mod audit;
mod capture;
mod chamber;
mod commits;
mod disk;
mod holds;
mod leavings;
mod log;
mod mounts;
mod process;
mod prompt;
mod resolver;
mod secrets;
mod shelf;
mod spec;
mod watch;

use std::sync::Arc;

use anyhow::Result;
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::plan::Executor;
use wavelock_core::{Cause, Failure, Output, RelPath, Violation};
use wavelock_sandbox::{Access, Mount};

pub(crate) use self::agent::consult;
use self::artifacts::{Collector, Stamps};
pub(crate) use self::chamber::Chamber;
pub(crate) use self::commits::Commits;
pub(crate) use self::holds::Exceptions;
pub(crate) use self::process::Process;
pub(crate) use self::prompt::{quoted, standing_notes};
pub(crate) use self::resolver::{Resolver, value_of};
pub(crate) use self::shelf::Shelf;
pub(crate) use self::spec::{Attempt, Brief, Job, PlacedMount, Setting, commit_message};
use crate::broker::{Reporter, Session};
use crate::contact::Contact;
use crate::forge::{self, Visit};
use crate::threads::together;
use crate::workshop::Workshop;
use crate::{mishap, runtimes};

/// How many refused changes are named. An unignored build directory can hold thousands.
const MAX_VIOLATIONS: usize = 20;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Ended {
    pub(crate) output: Option<Output>,
    pub(crate) failure: Option<Failure>,
    pub(crate) usage: Usage,
    /// For a coordinator, which tests the work again.
    pub(crate) exceptions: Exceptions,
    /// No worker began it.
    #[serde(skip)]
    pub(crate) is_unbegun: bool,
}

/// An error means that the attempt could not be made at all.
pub(crate) fn run(
    workshop: &Workshop,
    attempt: &Attempt,
    reporter: Reporter,
    contact: Option<&Contact>,
) -> Result<Ended> {
    let briefed = contact.map(|contact| attempt.clone().briefed(workshop, contact)).transpose()?;
    let attempt = briefed.as_ref().unwrap_or(attempt);
    let mut session =
        Session::new(workshop.broker.clone(), attempt.setting.network.clone(), reporter.clone());
    crate::board::seat(workshop, attempt, contact, &mut session);
    let (setting, secrets) = (&attempt.setting, &workshop.broker.secrets);
    let log = &workshop.files.attempt_dir(&attempt.at).join("");

    if let Job::Agent(brief) = &attempt.job {
        session.purse = match agent::open_purse(workshop, brief) {
            Ok(purse) => purse,
            Err(failure) => return Ok(Ended { failure: Some(failure), ..Ended::default() }),
        };
    }
    let keep_prompt = || {
        let Job::Agent(brief) = &attempt.job else { return Ok(()) };
        fs_err::create_dir_all(log)?;
        fs_err::write(
            log.join("prompt.md"),
            secrets.mask_text(&format!("{}\n---\n\n{}", brief.system, brief.prompt)),
        )
    };
    let (chamber, kept) = together(|| Chamber::for_attempt(workshop, attempt, &reporter), keep_prompt);
    kept?;
    let mut chamber = chamber?;
    let before = Stamps::take(attempt, &chamber)?;
    let (root, git_dir) = (chamber.workspace.root(), chamber.git_dir.root());
    let read_only = chamber.mounts.iter().filter_map(|mount| match mount {
        Mount::Bind { source, access: Access::ReadOnly, .. } if setting.mounts.is_empty() => {
            Some(source.strip_prefix(root).ok()?.to_str()?.into())
        }
        _ => None,
    });
    let visit = Visit { workshop, attempt, contact, root, git_dir, read_only: read_only.collect() };
    let (finished, footing, queued) = visit.attend(session, |session| match &attempt.job {
        Job::Agent(brief) => agent::run(workshop, attempt, brief, &chamber, session, log),
        Job::Command { code } => {
            let (session, dir) = (&Arc::new(session), &RelPath::default());
            Process { workshop, setting, session, dir, log, stall_timeout: None, stop: &workshop.stop }
                .run(&chamber, runtimes::shell(code))
        }
    })?;

    // Only an agent's time counts towards the limits.
    let usage = if matches!(&attempt.job, Job::Agent(brief) if brief.allowance.is_some()) {
        finished.conclusion.usage
    } else {
        Usage::default()
    };
    let exceptions = Exceptions::read(chamber.scratch.path(), &attempt.policy);
    let mut ended = Ended { output: None, failure: finished.failure, usage, exceptions, is_unbegun: false };
    if finished.is_oversized {
        return Ok(ended);
    }
    // Once more, because an event may have held a secret in escapes that only decoding reveals.
    let message = (!finished.conclusion.is_too_long).then(|| secrets.mask(&finished.conclusion.message));
    let gather = || -> Result<Option<Failure>> {
        let (work, violations, mut holds) = capture::capture(workshop, attempt, &mut chamber, &footing)?;
        holds.extend(queued.iter().cloned());
        leavings::report(workshop, attempt, &chamber, &work.commit, &reporter);
        if work.commit != attempt.setting.work.commit {
            workshop.repo.pin(&workshop.run, &work.commit)?;
        }
        let unresolved = workshop.plumbing.git.left_open(
            &attempt.setting.work.commit,
            &work.commit,
            &attempt.conflicts,
        )?;
        // The commit is kept even if the artifacts turn out to be unusable.
        ended.output = Some(Output { holds: holds.clone(), ..Output::of(work.clone()) });
        let collector = Collector {
            attempt,
            chamber: &chamber,
            store: &workshop.files,
            secrets,
            message: message.as_deref(),
            speech: &finished.conclusion.speech,
        };
        ended.output = Some(Output { holds, ..collector.collect(&before, work)? });
        Ok(refused(violations).or_else(|| conflict(unresolved)))
    };
    let found = workshop.repo.despite_gc(gather).unwrap_or_else(|error| {
        let message = format!("cannot capture the step's work: {error:#}");
        Some(Failure::new(
            if mishap::is_about_space(&message) { Cause::Machine } else { Cause::Process },
            message,
        ))
    });
    ended.failure = match (ended.failure.take(), found) {
        (_, Some(found)) if found.cause == Cause::Machine => Some(found),
        // Both matter to the next attempt: why the process failed, and what was left out of its work.
        (Some(own), Some(found)) if matches!(own.cause, Cause::Process | Cause::Timeout) => {
            Some(Failure::new(found.cause, format!("{}\n{}", found.message, own.message)))
        }
        // The attempt was only put off, so this is said to the user now and to the agent when it goes on.
        (Some(own), Some(found)) => {
            reporter(Activity::Notice(found.message.clone()));
            ended.output.iter_mut().for_each(|output| output.message = secrets.mask_text(&found.message));
            Some(own)
        }
        (own, found) => own.or(found),
    };
    Ok(ended)
}

impl Attempt {
    /// With what only the run's driver knows: what the step has already pushed, and what the board holds for it.
    pub(crate) fn briefed(mut self, workshop: &Workshop, contact: &Contact) -> Result<Self> {
        if self.at.attempt > 1
            && workshop.plan.forge.is_some()
            && let Some(work) =
                forge::pushed_earlier(&workshop.repo, &contact.run()?, &self.at, &self.setting.work)?
        {
            self.setting.work = work;
        }
        if let Job::Agent(brief) = &mut self.job {
            brief.prompt += &crate::board::news(workshop, &self.at)?;
        }
        Ok(self)
    }

    pub(crate) fn executor(&self) -> Option<&Executor> {
        if let Job::Agent(brief) = &self.job { Some(&brief.executor) } else { None }
    }
}

fn refused(mut violations: Vec<Violation>) -> Option<Failure> {
    let more = violations.len().saturating_sub(MAX_VIOLATIONS);
    violations.truncate(MAX_VIOLATIONS);
    let lines: Vec<_> = violations
        .iter()
        .map(Violation::to_string)
        .chain((more > 0).then(|| format!("and {more} more")))
        .collect();
    (!lines.is_empty())
        .then(|| Failure::new(Cause::Policy(violations), format!("refused: {}", lines.join("\n"))))
}

pub(crate) fn conflict(paths: Vec<String>) -> Option<Failure> {
    let message = format!("merge conflict in {}", paths.join(", "));
    (!paths.is_empty()).then(|| Failure::new(Cause::Conflict(paths), message))
}
