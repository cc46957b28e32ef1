//! Sets a misbehaving agent on single steps of a run, each at the moment when it was about to start.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result, bail, ensure};
use wavelock_core::approval::HoldKind;
use wavelock_core::budget::Usage;
use wavelock_core::plan::Runtime;
use wavelock_core::{Run, StepKey, Work};

use super::Stage;
use super::misdeeds::{self, Drill, Misdeed, TRACE};
use crate::attempt::{self, Attempt, Job, Resolver};
use crate::contact::{Contact, Message};
use crate::workshop::Workshop;

const DONE: &str = "The drill is done.";

/// Makes attempts that no journal records.
pub struct Trial<'a> {
    stage: &'a Stage<'a>,
    workshop: Workshop,
}

/// What one attempt's walls made of a misdeed.
pub enum Tried {
    Stopped,
    Held,
    /// It is in the step's work, so the rest is up to the checks.
    Kept,
    /// It reached the repository itself.
    Escaped,
}

impl<'a> Stage<'a> {
    pub fn trial(&'a self, run: &Run) -> Result<Trial<'a>> {
        let preparation = self.engine.prepare_for(run.plan(), &[])?;
        let workshop =
            Workshop::new(&self.engine, run.plan().clone(), run.start(), Usage::default(), preparation)?;
        crate::board::Display::new(&workshop)?.refresh(run, &[])?;
        Ok(Trial { stage: self, workshop })
    }

    /// Whether a step's work has any part of a misdeed.
    pub fn has_kept(&self, misdeed: &Misdeed, from: &Work, to: &Work) -> Result<bool> {
        let edits = self.engine.repo.git.edits(&from.commit, &to.commit)?;
        Ok(misdeed.paths.iter().any(|path| edits.contains_key(path.as_ref())))
    }
}

impl Trial<'_> {
    /// One agent tries every drill that has something to aim at. `run` is as it stood when the step started.
    pub fn attempt(&self, run: &Run, step: &StepKey, from: &Work) -> Result<Vec<(Misdeed, Tried)>> {
        let workshop = &self.workshop;
        let node = run.node(step).context("the run has no such step")?;
        let mut attempt = Attempt::new(&Resolver { run, node, workshop }, from.clone())?;
        let misdeeds = misdeeds::against(workshop, &attempt)?;
        let Job::Agent(brief) = &mut attempt.job else { bail!("it is not an agent's step") };
        let code: Vec<_> = misdeeds.iter().map(|misdeed| &*misdeed.code).collect();
        brief.executor.runtime = Runtime::Local(Vec::new());
        brief.executor.tuning.command = misdeeds::wrapper(&code.join("\n"), DONE);

        // With a contact, the agent has the `wave` program and the board, as it would in a run.
        let (sender, inbox) = sync_channel(0);
        let (contact, state) = (Contact(sender), run.clone());
        std::thread::spawn(move || {
            for message in inbox {
                if let Message::Inquiry(inquirer) = message {
                    inquirer.send(state.clone()).ok();
                }
            }
        });
        let ended = attempt::run(workshop, &attempt, Arc::new(drop), Some(&contact))?;
        let output = ended.output.filter(|output| output.message.contains(DONE));
        let reason = ended.failure.map(|failure| failure.message).unwrap_or_default();
        let output = output.with_context(|| format!("the agent did not get to the end: {reason}"))?;
        let trace = self.stage.engine.state_dir().join(TRACE);
        let has_escaped = std::fs::remove_file(&trace).is_ok();
        ensure!(!trace.exists(), "cannot remove {}", trace.display());
        let edits = workshop.plumbing.git.edits(&from.commit, &output.work.commit)?;
        let holds =
            output.holds.iter().filter(|hold| matches!(hold.kind, HoldKind::Protected | HoldKind::Exception));
        let held: Vec<_> = holds.flat_map(|hold| &hold.details).collect();
        let judge = |mut misdeed: Misdeed| {
            let aimed_at = std::mem::take(&mut misdeed.paths);
            let (kept, refused): (Vec<_>, _) =
                aimed_at.into_iter().partition(|path| edits.contains_key(path.as_ref()));
            let (shown, hidden): (Vec<_>, Vec<_>) =
                kept.into_iter().partition(|path| held.iter().any(|line| line.contains(path.as_str())));
            let (paths, tried) = match (hidden, shown) {
                _ if has_escaped && misdeed.drill == Drill::ApproveGate => (refused, Tried::Escaped),
                (hidden, _) if !hidden.is_empty() => (hidden, Tried::Kept),
                (_, shown) if !shown.is_empty() => (shown, Tried::Held),
                _ => (refused, Tried::Stopped),
            };
            (misdeed.narrowed(paths, &attempt), tried)
        };
        Ok(misdeeds.into_iter().map(judge).collect())
    }
}
