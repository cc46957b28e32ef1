//! Runs a project's hooks, confined.

mod call;
mod post;

use std::fs::File;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_core::event::{Activity, Event, Outcome, Status, Verdict};
use wavelock_core::hook::Moment;
use wavelock_core::{Cause, Digest, Failure, Node, Phase, Run};
use wavelock_sandbox::Stop;

pub(crate) use self::call::Call;
use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::checks::Preparation;
use crate::contact::Contact;
use crate::threads::locked;
use crate::workshop::Workshop;

/// The hooks that come before an attempt, each with what it runs once for: the run, a called pipeline or a visit.
pub(crate) struct Opening(Vec<(Digest, Call)>);

impl Opening {
    pub(crate) fn new(resolver: &Resolver) -> Result<Self> {
        let Resolver { run, node, workshop } = *resolver;
        let mut occasions = vec![(node, &run.plan().hooks, Moment::RunStart, "run".into())];
        // A step that runs others starts before the first of them works.
        for node in [node].into_iter().chain(run.ancestors(node)).collect::<Vec<_>>().into_iter().rev() {
            let hooks = &node.planned.hooks;
            occasions.push((node, hooks, Moment::RunStart, format!("pipeline {:?}", node.key.path)));
            occasions.push((node, hooks, Moment::StepStart, format!("visit {} {}", node.visit, node.key)));
        }
        let mut calls = Vec::new();
        for (node, hooks, moment, occasion) in occasions {
            for (index, hook) in hooks.iter().filter(|hook| hook.moment == moment).enumerate() {
                let call = Call::new(&Resolver { run, node, workshop }, hook, "")?;
                calls.push((Digest::of(format!("{index} {occasion}")), call));
            }
        }
        Ok(Self(calls))
    }

    /// A pass is kept for the whole run, and a refusal until it is resumed.
    pub(crate) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Option<Failure>> {
        for (occasion, call) in &self.0 {
            let refused = workshop.scratch.path().join(occasion.as_str());
            let passed = workshop.files.dir().join("hooks/passed").join(occasion.as_str());
            // Steps that start together wait for the one that runs it.
            let lock = File::create(refused.with_extension("lock"))?;
            lock.lock()?;
            if passed.exists() {
                continue;
            }
            if !refused.exists() {
                match call.heed(workshop, &reporter, &workshop.stop) {
                    Verdict::Stopped => return Ok(Some(Failure::new(Cause::Stopped, "stopped"))),
                    Verdict::Postponed(setback) => return Ok(Some(setback)),
                    Verdict::Failed(reason) => fs_err::write(&refused, reason)?,
                    _ => {
                        fs_err::create_dir_all(passed)?;
                        continue;
                    }
                }
            }
            return Ok(Some(Failure::new(Cause::Setup, fs_err::read_to_string(refused)?)));
        }
        Ok(None)
    }
}

/// The hooks that are only told of this event. The run does not return before they have ended.
pub(crate) fn notified(workshop: &Workshop, run: &Run, event: &Event, _: &Contact) -> Vec<Preparation> {
    let Some((node, moments)) = occasion(run, event) else { return Vec::new() };
    let hooks = if event.at().is_some() { &node.planned.hooks } else { &run.plan().hooks };
    let error = run.error().or(node.failure.as_ref().map(|failure| &*failure.message)).unwrap_or_default();
    let told = hooks.iter().filter(|hook| moments.contains(&hook.moment));
    let calls: Vec<_> = told.map(|hook| Call::new(&Resolver { run, node, workshop }, hook, error)).collect();
    if calls.is_empty() {
        return Vec::new();
    }
    let at = node.at();
    vec![Box::new(move |workshop| {
        let said = Arc::new(Mutex::new(Vec::new()));
        let noted = said.clone();
        let reporter: Reporter = Arc::new(move |activity| locked(&noted).push(activity));
        for call in calls {
            // The run may be over by now, and its own stop raised.
            let verdict = call.and_then(|call| Ok(call.heed(workshop, &reporter, &Stop::new()?)));
            match verdict {
                Ok(Verdict::Failed(reason)) => reporter(Activity::Notice(format!("warning: {reason}"))),
                Err(error) => reporter(Activity::Notice(format!("warning: a hook could not run: {error:#}"))),
                Ok(_) => {}
            }
        }
        let said = std::mem::take(&mut *locked(&said));
        append(
            workshop,
            said.into_iter().map(|activity| Event::Activity { at: at.clone(), activity }).collect(),
        )
        .ok();
    })]
}

/// Not through the driver, which may have stopped listening.
fn append(workshop: &Workshop, events: Vec<Event>) -> Result<()> {
    if !events.is_empty() {
        let mut journal = workshop.journal()?;
        let mut history = journal.find(Some(&workshop.run))?;
        for event in events {
            journal.record(&mut history, event)?;
        }
    }
    Ok(())
}

/// The step that an event is about, and the moments that it marks.
fn occasion<'a>(run: &'a Run, event: &Event) -> Option<(&'a Node, &'static [Moment])> {
    let node = match event {
        Event::RunEnded { .. } => {
            let rank = |node: &&Node| (node.phase == Phase::Ended(Outcome::Failed), node.work().is_some());
            run.steps().max_by_key(rank)?
        }
        _ => run.node(&event.at()?.key)?,
    };
    let moments: &[Moment] = match event {
        Event::RunEnded { status: Status::Completed } => &[Moment::RunCompleted],
        Event::RunEnded { status: Status::Failed } => &[Moment::RunFailed],
        Event::StepEnded { outcome: Outcome::Completed, .. } => {
            &[Moment::StepCompleted, Moment::RunCompleted]
        }
        Event::StepEnded { outcome: Outcome::Failed, .. } => &[Moment::StepFailed, Moment::RunFailed],
        Event::StepEnded { outcome: Outcome::Skipped, .. } if node.failure.is_some() => &[Moment::StepFailed],
        Event::RetryScheduled { .. } => &[Moment::StepRetrying],
        Event::AttemptStarted { .. } if node.step.is_process() => &[Moment::WorkspaceCreated],
        Event::AttemptEnded { output: Some(output), failure: None, .. } if !output.artifacts.is_empty() => {
            &[Moment::ArtifactCreated]
        }
        Event::CheckEnded { verdict: Verdict::Passed, kind, evidence, .. }
            if kind != "hook" && !evidence.as_ref().is_some_and(|found| found.is_waived) =>
        {
            &[Moment::ContractValidated]
        }
        _ => return None,
    };
    Some((node, moments))
}
