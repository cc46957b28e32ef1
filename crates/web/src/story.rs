//! A run's events, folded into its attempts and the time that they took.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use wavelock_core::approval::Answer;
use wavelock_core::event::{Event, Verdict};
use wavelock_core::{AttemptKey, Cause, Commit, Failure, Output, Run, StepKey, Work};
use wavelock_engine::{Entry, History, Journal};

#[derive(Default)]
pub(crate) struct Story {
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) spans: Vec<Span>,
    /// In milliseconds. It stands still while nothing works, so that a night at a gate hides no step.
    pub(crate) clock: i64,
    /// When each step last parked, and with what work.
    pub(crate) parked: HashMap<StepKey, (Timestamp, Work)>,
    /// The work that a person has answered for, oldest first.
    pub(crate) seen: Vec<(Work, Answer)>,
    places: HashMap<AttemptKey, usize>,
    open: HashMap<StepKey, usize>,
    spent: HashMap<StepKey, u64>,
    last_ms: i64,
}

pub(crate) struct Attempt {
    pub(crate) at: AttemptKey,
    pub(crate) from: Commit,
    pub(crate) output: Option<Output>,
    pub(crate) failure: Option<Failure>,
    /// Each one's name, its result in a word, and what it found.
    pub(crate) checks: Vec<(String, &'static str, String)>,
    pub(crate) microdollars: u64,
}

/// A stretch of work or of checking, by the story's clock.
pub(crate) struct Span {
    pub(crate) attempt: usize,
    pub(crate) is_check: bool,
    pub(crate) has_failed: bool,
    pub(crate) start: i64,
    pub(crate) end: i64,
}

impl Story {
    /// `show` is given each event too.
    pub(crate) fn read(
        journal: &Journal,
        id: &str,
        mut show: impl FnMut(&Run, &Entry),
    ) -> Result<(History, Self)> {
        let (mut history, mut story) = (journal.find(Some(id))?, Self::default());
        journal.catch_up(&mut history, |run, entry| {
            show(run, &entry);
            story.take_in(run, entry);
            Ok(())
        })?;
        Ok((history, story))
    }

    /// Counts the time up to `now` towards what is under way.
    pub(crate) fn pass_time(&mut self, now: Timestamp) {
        let passed = now.as_millisecond() - std::mem::replace(&mut self.last_ms, now.as_millisecond());
        self.clock += if self.open.is_empty() { 0 } else { passed.max(0) };
        self.open.values().for_each(|&span| self.spans[span].end = self.clock);
    }

    /// No step needed a second attempt or visit, unless it was merely stopped or put off.
    pub(crate) fn is_first_try(&self) -> bool {
        let is_excused = |failure: &Failure| {
            matches!(
                failure.cause,
                Cause::Stopped | Cause::RateLimited { .. } | Cause::OverBudget(_) | Cause::Machine
            )
        };
        self.attempts
            .iter()
            .all(|attempt| attempt.at.visit == 1 && attempt.failure.as_ref().is_none_or(is_excused))
    }

    fn take_in(&mut self, run: &Run, Entry { time, event }: Entry) {
        if event == Event::RunResumed {
            self.open.clear();
        }
        self.pass_time(time);
        let Some((at, node)) = event.at().and_then(|at| Some((at.clone(), run.node(&at.key)?))) else {
            return;
        };
        match &event {
            Event::AttemptStarted { from, .. } | Event::MergeStarted { onto: from, .. } => {
                self.places.insert(at.clone(), self.attempts.len());
                let (at, from) = (at.clone(), from.commit.clone());
                self.attempts.push(Attempt {
                    at,
                    from,
                    output: None,
                    failure: None,
                    checks: Vec::new(),
                    microdollars: 0,
                });
            }
            Event::Parked { work, .. } => drop(self.parked.insert(at.key.clone(), (time, work.clone()))),
            Event::Answered { answer, witness, .. } if !witness.automatic => {
                self.seen.extend(self.parked.get(&at.key).map(|(_, work)| (work.clone(), answer.clone())));
            }
            _ => {}
        }
        let Some(&place) = self.places.get(&at) else { return };
        let (attempt, spent) = (&mut self.attempts[place], node.usage.microdollars);
        attempt.microdollars += spent.saturating_sub(self.spent.insert(at.key.clone(), spent).unwrap_or(0));
        let has_failed = match event {
            Event::AttemptStarted { .. } | Event::MergeStarted { .. } | Event::CheckStarted { .. } => {
                let is_check = matches!(event, Event::CheckStarted { .. });
                self.open.insert(at.key, self.spans.len());
                self.spans.push(Span {
                    attempt: place,
                    is_check,
                    has_failed: false,
                    start: self.clock,
                    end: self.clock,
                });
                return;
            }
            Event::AttemptEnded { output, failure, .. } => {
                (attempt.output, attempt.failure) = (output, failure);
                attempt.failure.is_some()
            }
            Event::CheckEnded { kind, verdict, evidence, .. } => {
                let (is_waived, summary) = evidence.map(|it| (it.is_waived, it.summary)).unwrap_or_default();
                let (result, found) = match verdict {
                    _ if is_waived => ("waived", summary),
                    Verdict::Passed => ("passed", summary),
                    Verdict::Doubtful(hold) => ("held", hold.details.join("\n")),
                    Verdict::Failed(reason) | Verdict::Undecided(reason) => ("failed", reason),
                    Verdict::Refused(findings) => ("refused", findings),
                    Verdict::Postponed(_) | Verdict::Stopped => ("stopped", summary),
                };
                attempt.checks.push((kind, result, found));
                // While it is being checked, a node's failure is still an earlier attempt's.
                let is_over = !matches!(node.phase, wavelock_core::Phase::Checking { .. });
                attempt.failure =
                    node.failure.clone().filter(|_| is_over && !["passed", "waived"].contains(&result));
                attempt.failure.is_some()
            }
            Event::Expanded { .. } | Event::Parked { .. } | Event::StepEnded { .. } => false,
            _ => return,
        };
        if let Some(span) = self.open.remove(&at.key) {
            self.spans[span].has_failed = has_failed;
        }
    }
}
