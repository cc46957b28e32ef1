//! The threads that carry out a run's effects.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, sync_channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use wavelock_core::approval::Question;
use wavelock_core::event::{Event, Verdict};
use wavelock_core::plan::{Action, Call, Expansion};
use wavelock_core::secrets::Secrets;
use wavelock_core::{AttemptKey, Cause, Effect, Failure, Output, Phase, Run, StepKey, Work};

use crate::attempt::{self, Attempt, Ended, Resolver};
use crate::checks::{Check, Judged};
use crate::contact::{Contact, Message};
use crate::flow::{self, Links, Unfolded, Wait};
use crate::journal::{Entry, History};
use crate::records::Notary;
use crate::remote::{Label, Sender};
use crate::repair::repair_branch;
use crate::workshop::Workshop;
use crate::{forge, hooks, lines};

/// How often the journal is read for what other processes appended, such as a cancel.
const POLL: Duration = Duration::from_millis(50);

/// An agent that reports faster than the journal can write has to wait.
const BACKLOG: usize = 256;

enum Attempted {
    Ended(Ended),
    Expanded(Event),
}

/// They report by event and never touch the run.
pub(crate) struct Crew<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    workshop: &'env Workshop,
    notary: &'env Notary,
    contact: Contact,
    inbox: Receiver<Message>,
    /// They are answered once the events that came before them are in the journal.
    inquirers: Vec<mpsc::Sender<Run>>,
    timers: Vec<(Instant, AttemptKey)>,
    /// When this process first worked for each call that has a time limit.
    calls: HashMap<(StepKey, u32), Instant>,
}

impl<'scope, 'env> Crew<'scope, 'env> {
    pub(crate) fn new(
        scope: &'scope Scope<'scope, 'env>,
        workshop: &'env Workshop,
        notary: &'env Notary,
    ) -> Self {
        let (sender, inbox) = sync_channel(BACKLOG);
        Self {
            scope,
            workshop,
            notary,
            contact: Contact(sender),
            inbox,
            inquirers: Vec::new(),
            timers: Vec::new(),
            calls: HashMap::new(),
        }
    }

    /// Passes on what is now in the journal, to the project's hooks and to whoever waits for it.
    pub(crate) fn tell(&mut self, run: &Run, entries: &[Entry]) {
        let workshop = self.workshop;
        for hook in
            entries.iter().flat_map(|entry| hooks::notified(workshop, run, &entry.event, &self.contact))
        {
            self.scope.spawn(move || hook(workshop));
        }
        self.inquirers.drain(..).for_each(|inquirer| drop(inquirer.send(run.clone())));
    }

    pub(crate) fn is_asked(&self) -> bool {
        !self.inquirers.is_empty()
    }

    pub(crate) fn wait(&mut self) -> Vec<Event> {
        let until_timer = self.timers.iter().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let first = self.inbox.recv_timeout(until_timer.fold(POLL, Duration::min)).ok();
        let due = self
            .timers
            .extract_if(.., |(due, _)| *due <= Instant::now())
            .map(|(_, at)| Event::RetryDue { at });
        let mut events = Vec::new();
        for message in first.into_iter().chain(self.inbox.try_iter().take(BACKLOG)) {
            match message {
                Message::Events(more) => events.extend(more),
                Message::Inquiry(inquirer) => self.inquirers.push(inquirer),
            }
        }
        events.extend(due);
        events
    }

    pub(crate) fn carry_out(&mut self, effect: Effect, history: &History) -> Result<()> {
        let (workshop, run) = (self.workshop, &history.run);
        let resolver = |at: &AttemptKey| {
            let node = run.node(&at.key).context("an effect names no step")?;
            anyhow::Ok(Resolver { run, node, workshop })
        };
        match effect {
            Effect::Attempt { at, from } => self.attempt(&resolver(&at)?, from),
            Effect::Locate { at } => {
                let resolver = resolver(&at)?;
                let render = |template: &_| resolver.text(template);
                let line = lines::of_step(&workshop.repo, run.start(), &resolver.node.step, render, |name| {
                    run.line(name)
                });
                self.spawn(
                    move || {
                        line.and_then(|line| workshop.repo.pin(&workshop.run, &line.origin).map(|()| line))
                    },
                    |line| match line {
                        Ok(line) => Event::Located { at, line },
                        Err(error) => attempt_ended(at, Err(error)),
                    },
                );
            }
            Effect::Merge { at, onto, parts } => {
                let message = attempt::commit_message(&resolver(&at)?);
                self.spawn(move || merge(workshop, onto, &parts, &message), |ended| attempt_ended(at, ended));
            }
            Effect::Check { at, index } => {
                let resolver = resolver(&at)?;
                let (check, kind) =
                    (Check::new(&resolver, index), resolver.node.step.checks[index].kind.name().into());
                let (contact, errand, step) =
                    (self.contact.clone(), resolver.node.errand.clone(), &resolver.node.step);
                let (reporter, label) =
                    (contact.reporter(&at), Label::of_check(step, &step.checks[index].kind));
                self.spawn(
                    move || match workshop.dispatcher.as_ref().zip(label) {
                        Some((dispatcher, label)) => dispatcher.check(
                            &Sender::of_step(workshop, reporter, &contact, errand),
                            &label,
                            check?,
                        ),
                        None => check?.run(workshop, reporter),
                    },
                    move |judged| {
                        let could_not_run =
                            |error| Verdict::Failed(format!("it could not run: {error:#}")).into();
                        let Judged { verdict, evidence } = judged.unwrap_or_else(could_not_run);
                        Event::CheckEnded { at, index, kind, verdict, evidence }
                    },
                );
            }
            Effect::Publish(results) => {
                let (notary, history, contact) = (self.notary, history.clone(), self.contact.clone());
                self.spawn(
                    move || {
                        let results = notary.publish(&history, &results, &workshop.broker.secrets)?;
                        forge::after_publishing(workshop, &history, &results, &contact).map(|()| results)
                    },
                    |published| match published {
                        Ok(results) => Event::Published { results },
                        Err(error) => Event::PublishFailed { error: format!("{error:#}") },
                    },
                );
            }
            Effect::Ask { at } => {
                crate::repair::keep_held(&workshop.repo, run)?;
                let node = resolver(&at)?.node;
                let branch = repair_branch(run, node);
                if let (Phase::Parked(Question::Repair(_)), Some(work)) = (&node.phase, node.work())
                    && workshop.repo.branch_tip(&branch)?.is_none()
                {
                    workshop.repo.git.run(["branch", &branch, &work.commit]).bytes()?;
                }
            }
            Effect::Sleep { at, delay } => self.timers.push((Instant::now() + delay, at)),
            Effect::StopWork => workshop.stop.raise(),
        }
        Ok(())
    }

    fn attempt(&mut self, resolver: &Resolver, from: Work) {
        let (workshop, node, contact) = (self.workshop, resolver.node, self.contact.clone());
        let (at, reporter, links) = (node.at(), contact.reporter(&node.at()), Links::new(resolver));
        let time_left = self.time_left(resolver);
        let done = |output| Ended { output: Some(output), ..Ended::default() };
        if workshop.dispatcher.is_none() {
            for work in crate::checks::prepare(resolver, reporter.clone()) {
                self.scope.spawn(move || work(workshop));
            }
        }
        let work: Box<dyn FnOnce() -> Result<Attempted> + Send> = match &node.step.action {
            _ if time_left.is_zero() => {
                Box::new(|| Err(anyhow!("timed out: the call's `config.timeout` is used up")))
            }
            Action::Expand(expansion) => {
                let (unfolded, at, reporter) =
                    (flow::unfold(resolver, expansion, from), at.clone(), reporter.clone());
                Box::new(move || {
                    let (unfolded, notice) = unfolded?;
                    notice.into_iter().for_each(&*reporter);
                    Ok(match unfolded {
                        Unfolded::Into { case, items } => {
                            Attempted::Expanded(Event::Expanded { at, case, items })
                        }
                        Unfolded::Done(output) => Attempted::Ended(done(*output)),
                    })
                })
            }
            Action::Derive(how) => {
                let output = flow::derive(resolver, how, from);
                Box::new(move || Ok(Attempted::Ended(done(output?))))
            }
            Action::Wait(watch) => {
                let wait = Wait::new(resolver, watch.as_ref(), time_left);
                Box::new(move || {
                    Ok(Attempted::Ended(Ended { failure: wait?.run(workshop)?, ..done(Output::of(from)) }))
                })
            }
            _ => {
                let (attempt, reporter, errand) =
                    (Attempt::new(resolver, from), reporter.clone(), node.errand.clone());
                Box::new(move || {
                    let mut attempt = attempt?;
                    attempt.setting.timeout = attempt.setting.timeout.min(time_left);
                    Ok(Attempted::Ended(match &workshop.dispatcher {
                        Some(dispatcher) => dispatcher.attempt(
                            &Sender::of_step(workshop, reporter, &contact, errand),
                            attempt.briefed(workshop, &contact)?,
                        )?,
                        None => attempt::run(workshop, &attempt, reporter, Some(&contact))?,
                    }))
                })
            }
        };
        let opening = (!node.is_expanded() && node.errand.is_none()).then(|| hooks::Opening::new(resolver));
        let aftercare = crate::checks::Aftercare::new(resolver);
        let open_and_work = move || {
            if let Some(opening) = opening
                && let failure @ Some(_) = opening?.run(workshop, reporter.clone())?
            {
                return Ok(Attempted::Ended(Ended { failure, ..Ended::default() }));
            }
            let mut result = work()?;
            if let (
                Some(aftercare),
                Attempted::Ended(Ended { failure: Some(failure), output, is_unbegun: false, .. }),
            ) = (aftercare, &mut result)
            {
                aftercare.give(workshop, reporter.clone(), output.as_ref(), failure);
            }
            if let Attempted::Ended(Ended { output: Some(output), failure: None, .. }) = &mut result {
                links.add_to(output, &workshop.files, &reporter);
            }
            Ok(result)
        };
        self.spawn(open_and_work, |result| match result {
            Ok(Attempted::Expanded(event)) => event,
            Ok(Attempted::Ended(ended)) => attempt_ended(at, Ok(ended)),
            Err(error) => attempt_ended(at, Err(error)),
        });
    }

    /// What remains of the time limits of the calls that the step makes or is in.
    fn time_left(&mut self, resolver: &Resolver) -> Duration {
        let left = resolver.run.outwards(resolver.node).filter_map(|outer| {
            let Some(Expansion::Call(Call { timeout: Some(limit), .. })) = outer.expansion() else {
                return None;
            };
            let began = self.calls.entry((outer.key.clone(), outer.visit)).or_insert_with(Instant::now);
            Some(limit.saturating_sub(began.elapsed()))
        });
        left.min().unwrap_or(Duration::MAX)
    }

    /// Exactly one event comes back, even if the work panics.
    fn spawn<T>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'scope,
        conclude: impl FnOnce(Result<T>) -> Event + Send + 'scope,
    ) {
        let (contact, workshop) = (self.contact.clone(), self.workshop);
        self.scope.spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(anyhow!("a fault in Wavelock itself")));
            contact.send(masked(crate::mishap::excuse(conclude(result), workshop), &workshop.broker.secrets));
        });
    }
}

impl Drop for Crew<'_, '_> {
    /// If the loop ends with an error, no step may work on unrecorded.
    fn drop(&mut self) {
        self.workshop.stop.raise();
    }
}

/// A reason may quote a file's name, a schema's complaint or a command, none of which was masked as output.
fn masked(mut event: Event, secrets: &Secrets) -> Event {
    let texts = match &mut event {
        Event::AttemptEnded { failure: Some(failure), .. } => failure_texts(failure),
        Event::CheckEnded { verdict, .. } => verdict_texts(verdict),
        Event::PublishFailed { error } => vec![error],
        _ => Vec::new(),
    };
    texts.into_iter().for_each(|text| *text = secrets.mask_text(text));
    event
}

pub(crate) fn failure_texts(Failure { message, cause }: &mut Failure) -> Vec<&mut String> {
    let violations = if let Cause::Policy(violations) = cause { &mut violations[..] } else { &mut [] };
    violations.iter_mut().map(|violation| &mut violation.path).chain([message]).collect()
}

pub(crate) fn verdict_texts(verdict: &mut Verdict) -> Vec<&mut String> {
    match verdict {
        Verdict::Failed(message) | Verdict::Refused(message) | Verdict::Undecided(message) => vec![message],
        Verdict::Doubtful(hold) => hold.details.iter_mut().collect(),
        Verdict::Postponed(setback) => failure_texts(setback),
        Verdict::Passed | Verdict::Stopped => Vec::new(),
    }
}

fn attempt_ended(at: AttemptKey, ended: Result<Ended>) -> Event {
    let Ended { output, failure, usage, .. } = ended.unwrap_or_else(|error| Ended {
        failure: Some(Failure::new(Cause::Setup, format!("{error:#}"))),
        ..Ended::default()
    });
    Event::AttemptEnded { at, output, failure, usage }
}

fn merge(workshop: &Workshop, onto: Work, parts: &[Work], message: &str) -> Result<Ended> {
    let merged = workshop.repo.despite_gc(|| {
        let merged = workshop.plumbing.merge_all(&onto, parts, message)?;
        workshop.repo.pin(&workshop.run, &merged.commit).map(|()| merged)
    })?;
    let output = Some(Output::of(Work { commit: merged.commit, ..onto }));
    Ok(Ended { output, failure: attempt::conflict(merged.conflicts), ..Ended::default() })
}
