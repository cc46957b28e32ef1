//! The loop that owns a run: it journals each event, then carries out the effects that follow from it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, sync_channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use wavelock_core::approval::Question;
use wavelock_core::budget::{Amount, Unit};
use wavelock_core::event::{Activity, Event, Verdict};
use wavelock_core::secrets::Secrets;
use wavelock_core::{AttemptKey, Cause, Effect, Failure, Output, Phase, Run, Work};

use crate::attempt::{self, Attempt, Ended, Resolver};

use crate::checks::{Check, Judged};
use crate::contact::{Contact, Message};
use crate::journal::{Entry, History, Journal, RunLock};
use crate::records::Notary;
use crate::repair::repair_branch;
use crate::workshop::Workshop;
use crate::{forge, hooks};

/// How often the journal is read for what other processes appended, such as a cancel.
const POLL: Duration = Duration::from_millis(50);

/// An agent that reports faster than the journal can write has to wait.
const BACKLOG: usize = 256;

/// A run that this process has the right to drive.
pub struct Driver {
    pub(crate) journal: Journal,
    pub(crate) history: History,
    pub(crate) workshop: Workshop,
    /// Already in the journal, but not yet shown.
    pub(crate) unshown: Vec<Entry>,
    /// To append before anything is decided.
    pub(crate) opening: Vec<Event>,
    /// Last, so that it outlives the workshop's scratch directory.
    pub(crate) _lock: RunLock,
}

impl Driver {
    /// Drives the run until it ends or parks. Setting `interrupted` cancels it.
    pub fn drive(mut self, interrupted: &AtomicBool, show: &mut dyn FnMut(&Run, &Entry)) -> Result<History> {
        self.unshown.iter().for_each(|entry| show(&self.history.run, entry));
        let notary = &self.journal.notary.clone();
        let (journal, history, workshop) = (&mut self.journal, &mut self.history, &self.workshop);
        std::thread::scope(|scope| {
            let (sender, inbox) = sync_channel(BACKLOG);
            let mut crew = Crew {
                scope,
                workshop,
                notary,
                contact: Contact(sender),
                inbox,
                timers: Vec::new(),
                inquirers: Vec::new(),
            };
            let mut events = std::mem::take(&mut self.opening);
            let mut cancel_sent = false;
            loop {
                let spent = history.run.usage().microdollars;
                let mut progress = journal.advance(history, events, Run::decide)?;
                if let Some(warning) = cost_warning(&history.run, spent, &progress.entries) {
                    let more = journal.advance(history, vec![warning], Run::decide)?;
                    progress.entries.extend(more.entries);
                    progress.effects.extend(more.effects);
                }
                for effect in progress.effects {
                    crew.carry_out(effect, history)?;
                }
                for entry in &progress.entries {
                    show(&history.run, entry);
                    for hook in hooks::notified(workshop, &history.run, &entry.event, &crew.contact) {
                        scope.spawn(move || hook(workshop));
                    }
                }
                crew.inquirers.drain(..).for_each(|inquirer| drop(inquirer.send(history.run.clone())));
                if history.run.status().is_some() {
                    return anyhow::Ok(());
                }
                events = loop {
                    let mut events = crew.wait();
                    if !cancel_sent && interrupted.load(Ordering::Relaxed) {
                        cancel_sent = true;
                        events.insert(0, Event::CancelRequested);
                    }
                    if !events.is_empty() || !crew.inquirers.is_empty() || journal.has_newer(history)? {
                        break events;
                    }
                };
            }
        })?;
        Ok(self.history)
    }
}

/// The threads that carry out effects. They report by event and never touch the run.
struct Crew<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    workshop: &'env Workshop,
    notary: &'env Notary,
    contact: Contact,
    inbox: Receiver<Message>,
    /// They are answered once the events that came before them are in the journal.
    inquirers: Vec<Sender<Run>>,
    timers: Vec<(Instant, AttemptKey)>,
}

impl<'scope, 'env> Crew<'scope, 'env> {
    fn wait(&mut self) -> Vec<Event> {
        let until_timer = self.timers.iter().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let first = self.inbox.recv_timeout(until_timer.fold(POLL, Duration::min)).ok();
        let due = self
            .timers
            .extract_if(.., |(due, _)| *due <= Instant::now())
            .map(|(_, at)| Event::RetryDue { at });
        let mut events = Vec::new();
        for message in first.into_iter().chain(self.inbox.try_iter().take(BACKLOG)) {
            match message {
                Message::Event(event) => events.push(*event),
                Message::Inquiry(inquirer) => self.inquirers.push(inquirer),
            }
        }
        events.extend(due);
        events
    }

    fn carry_out(&mut self, effect: Effect, history: &History) -> Result<()> {
        let (workshop, run) = (self.workshop, &history.run);
        let resolver = |at: &AttemptKey| {
            let node = run.node(&at.key).context("an effect names no step")?;
            anyhow::Ok(Resolver { run, node, workshop })
        };
        match effect {
            Effect::Attempt { at, from } => {
                crate::checks::prepare(&resolver(&at)?, self.contact.reporter(&at))
                    .into_iter()
                    .for_each(|work| drop(self.scope.spawn(move || work(workshop))));
                let (attempt, reporter) = (Attempt::new(&resolver(&at)?, from), self.contact.reporter(&at));
                let (opening, contact) = (hooks::Opening::new(&resolver(&at)?), self.contact.clone());
                self.spawn(
                    move || match opening?.run(workshop, reporter.clone())? {
                        None => attempt::run(workshop, &attempt?, reporter, Some(&contact)),
                        failure => Ok(Ended { failure, ..Ended::default() }),
                    },
                    |ended| attempt_ended(at, ended),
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
                let reporter = self.contact.reporter(&at);
                self.spawn(
                    move || check?.run(workshop, reporter),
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

    /// Exactly one event comes back, even if the work panics.
    fn spawn<T>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'scope,
        conclude: impl FnOnce(Result<T>) -> Event + Send + 'scope,
    ) {
        let (contact, secrets) = (self.contact.clone(), &self.workshop.broker.secrets);
        self.scope.spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(anyhow!("a fault in Wavelock itself")));
            contact.send(masked(conclude(result), secrets));
        });
    }
}

impl Drop for Crew<'_, '_> {
    /// If the loop ends with an error, no step may work on unrecorded.
    fn drop(&mut self) {
        self.workshop.stop.raise();
    }
}

/// A notice, if these entries took the run's cost past the plan's mark.
fn cost_warning(run: &Run, spent_before: u64, entries: &[Entry]) -> Option<Event> {
    let value =
        run.plan().warn_at.filter(|mark| spent_before < *mark && *mark <= run.usage().microdollars)?;
    let at = entries.iter().find_map(|entry| entry.event.at())?.clone();
    let notice = format!("warning: the run has cost over {}", Amount { unit: Unit::Microdollars, value });
    Some(Event::Activity { at, activity: Activity::Notice(notice) })
}

/// A reason may quote a file's name, a schema's complaint or a command, none of which was masked as output.
fn masked(mut event: Event, secrets: &Secrets) -> Event {
    let texts = match &mut event {
        Event::AttemptEnded {
            failure: Some(Failure { message, cause: Cause::Policy(violations) }), ..
        } => violations.iter_mut().map(|violation| &mut violation.path).chain([message]).collect(),
        Event::AttemptEnded { failure: Some(Failure { message, .. }), .. }
        | Event::CheckEnded {
            verdict: Verdict::Failed(message) | Verdict::Refused(message) | Verdict::Undecided(message),
            ..
        } => vec![message],
        Event::CheckEnded { verdict: Verdict::Doubtful(hold), .. } => hold.details.iter_mut().collect(),
        _ => Vec::new(),
    };
    texts.into_iter().for_each(|text| *text = secrets.mask_text(text));
    event
}

fn attempt_ended(at: AttemptKey, ended: Result<Ended>) -> Event {
    let Ended { output, failure, usage } = ended.unwrap_or_else(|error| Ended {
        failure: Some(Failure::new(Cause::Setup, format!("{error:#}"))),
        ..Ended::default()
    });
    Event::AttemptEnded { at, output, failure, usage }
}

fn merge(workshop: &Workshop, onto: Work, parts: &[Work], message: &str) -> Result<Ended> {
    let merged = workshop.plumbing.git.merge_all(&onto, parts, message)?;
    workshop.repo.pin(&workshop.run, &merged.commit)?;
    let output = Some(Output::of(Work { commit: merged.commit, ..onto }));
    Ok(Ended { output, failure: attempt::conflict(merged.conflicts), ..Ended::default() })
}
