//! Folds events into the state.

use std::time::Duration;

use super::{Effect, Node, Phase, Run, Stage};
use crate::approval::Question;
use crate::budget::Usage;
use crate::event::{Activity, Event, Outcome, Status, Verdict};
use crate::plan::{Action, Exhausted, OnCheckFailure};
use crate::{AttemptKey, Cause, Failure, Output, Work};

/// After this many refusals by a reviewer, a person decides.
const REVIEW_ROUNDS: u32 = 2;

impl Run {
    /// Takes in an event that is in the journal, and returns the work it calls for.
    pub fn apply(&mut self, event: &Event) -> Option<Effect> {
        match event {
            Event::RunResumed => self.resume(),
            Event::CancelRequested => return self.stop(Status::Cancelled),
            Event::LimitSet { limit, step, .. } => self.set_limits.push((step.clone(), *limit)),
            Event::Gathering => {
                self.stage = Stage::Gathering(self.nodes.len());
                self.add_gatherers();
            }
            Event::PublishStarted { results } => {
                if let Stage::Gathering(first) = self.stage {
                    self.stage = Stage::Publishing(first);
                }
                return Some(Effect::Publish(results.clone()));
            }
            Event::Published { results } => (self.stage, self.results) = (Stage::Published, results.clone()),
            Event::PublishFailed { error } => {
                self.abandon_publishing();
                self.error = Some(error.clone());
                return self.stop(Status::Failed);
            }
            Event::RunEnded { status } => self.status = Some(*status),
            Event::Landed { commit, .. } => self.landed = Some(commit.clone()),
            Event::Cleaned => self.cleaned = true,
            Event::Activity { at, activity: Activity::Forge(deed) } => {
                self.deeds.push((at.clone(), deed.clone()))
            }
            Event::MergeStarted { at, before, onto, parts } => {
                let index = match before {
                    Some(before) => {
                        self.add_merge(at, *self.index.get(&at.key.sibling(before))?, onto, parts)
                    }
                    None => *self.index.get(&at.key)?,
                };
                let node = &mut self.nodes[index];
                (node.phase, node.attempt) = (Phase::Working, at.attempt);
                return Some(Effect::Merge { at: at.clone(), onto: onto.clone(), parts: parts.clone() });
            }
            _ => return self.apply_to_step(event.at()?, event),
        }
        None
    }

    fn apply_to_step(&mut self, at: &AttemptKey, event: &Event) -> Option<Effect> {
        let index = *self.index.get(&at.key)?;
        let node = &mut self.nodes[index];
        if let Event::AttemptStarted { from, .. } = event {
            if node.phase == Phase::Waiting {
                (node.input, node.output) = (Some(from.clone()), None);
            }
            (node.phase, node.attempt) = (Phase::Working, at.attempt);
            (node.metered, node.setback) = (Usage::default(), None);
            node.verdicts.clear();
            node.evidence.clear();
            // They were given for work that is now being changed.
            if !std::mem::take(&mut node.approvals).is_empty() {
                self.withdraw_releases();
            }
            return Some(Effect::Attempt { at: at.clone(), from: from.clone() });
        }
        // A late result, or an answer to a question that no longer stands, changes nothing.
        if node.at() != *at {
            return None;
        }
        match (event, &node.phase) {
            (Event::Activity { activity: Activity::ModelCall { usage, .. }, .. }, _) => {
                node.usage += *usage;
                node.metered += *usage;
            }
            (Event::Activity { activity: Activity::Spent(usage), .. }, _) => node.usage += *usage,
            (Event::AttemptEnded { output, failure, usage, .. }, Phase::Working) => {
                node.usage += usage.combine(node.metered, u64::saturating_sub);
                if let Some(output) = output {
                    self.record(index, output.clone());
                }
                self.end_attempt(index, failure.clone());
            }
            (Event::CheckStarted { index: check, .. }, Phase::Checking { .. }) => {
                node.phase = Phase::Checking { next: *check, running: true };
                return Some(Effect::Check { at: at.clone(), index: *check });
            }
            (
                Event::CheckEnded { index: check, verdict, evidence, .. },
                Phase::Checking { running: true, .. },
            ) => {
                node.evidence.extend(evidence.clone().map(|evidence| (*check, evidence)));
                if let Some(commit) = evidence.as_ref().and_then(|evidence| evidence.amended.clone()) {
                    let output = node.output.clone()?;
                    self.record(
                        index,
                        Output { work: Work { commit, ..output.work }, holds: Vec::new(), ..output },
                    );
                }
                self.end_check(index, *check, verdict);
            }
            (Event::RetryScheduled { delay_ms, .. }, _) => {
                node.phase = Phase::Pausing;
                node.waits += u32::from(node.setback.is_some() && *delay_ms > 0);
                node.fallbacks += usize::from(node.has_fallback() && node.postponed.is_none());
                return Some(Effect::Sleep { at: at.clone(), delay: Duration::from_millis(*delay_ms) });
            }
            (Event::RetryDue { .. }, Phase::Pausing) => node.phase = node.take_up(),
            (Event::Expanded { .. }, _) => self.expand(index),
            (Event::Rerouted { to, .. }, _) => self.reroute(index, *self.index.get(&at.key.sibling(to))?),
            (Event::Parked { question, work, .. }, _) => {
                if node.phase == Phase::Waiting {
                    (node.input, node.output) = (Some(work.clone()), None);
                }
                node.phase = Phase::Parked(question.clone());
                return Some(Effect::Ask { at: at.clone() });
            }
            (Event::Answered { answer, witness, .. }, Phase::Parked(question)) => {
                let question = question.clone();
                return self.take_answer(index, question, answer, witness);
            }
            (Event::StepEnded { outcome, work, .. }, _) => {
                node.phase = Phase::Ended(*outcome);
                let stops = *outcome == Outcome::Failed && node.step.retry.exhausted != Exhausted::Continue;
                if let Some(work) = work {
                    node.input = Some(work.clone());
                    self.record(index, Output::of(work.clone()));
                }
                return if stops { self.stop(Status::Failed) } else { None };
            }
            _ => {}
        }
        None
    }

    pub(super) fn record(&mut self, index: usize, output: Output) {
        let node = &mut self.nodes[index];
        output.holds.iter().for_each(|hold| node.hold(hold));
        let built_on = match (node.work(), &node.merge) {
            (Some(work), _) => vec![work.commit.clone()],
            (None, Some((_, parts))) => parts.iter().map(|part| part.commit.clone()).collect(),
            (None, None) => Vec::new(),
        };
        self.parents.entry(output.work.commit.clone()).or_default().extend(built_on);
        self.clock += 1;
        (node.output, node.output_time) = (Some(output), self.clock);
    }

    pub(super) fn end_attempt(&mut self, index: usize, failure: Option<Failure>) {
        let node = &mut self.nodes[index];
        match failure {
            None => (node.phase, node.failure) = (Phase::Checking { next: 0, running: false }, None),
            Some(Failure { cause: Cause::Stopped, .. }) => node.phase = Phase::Ready,
            Some(setback @ Failure { cause: Cause::RateLimited { .. } | Cause::OverBudget(_), .. }) => {
                (node.phase, node.setback) = (Phase::Failing, Some(setback));
            }
            Some(failure) => {
                if let Cause::Conflict(paths) = &failure.cause {
                    node.conflicts.clone_from(paths);
                }
                node.failures += 1;
                (node.phase, node.failure) = (Phase::Failing, Some(failure));
            }
        }
    }

    fn end_check(&mut self, index: usize, check: usize, verdict: &Verdict) {
        let node = &mut self.nodes[index];
        if !matches!(verdict, Verdict::Stopped | Verdict::Postponed(_)) {
            node.verdicts.push(verdict.clone());
        }
        let has_maker = node.step.agent().is_some() && node.merge.is_none();
        let next = match (verdict, node.step.checks[check].on_failure) {
            (Verdict::Stopped, _) => check,
            (Verdict::Postponed(setback), _) => {
                (node.phase, node.setback, node.postponed) =
                    (Phase::Failing, Some(setback.clone()), Some(check));
                return;
            }
            (Verdict::Doubtful(hold), _) if has_maker && !node.was_warned => {
                let failure = Failure::new(Cause::Doubt, hold.details.join("\n"));
                (node.phase, node.failure, node.was_warned) = (Phase::Ready, Some(failure), true);
                return;
            }
            (Verdict::Doubtful(hold), _) => {
                node.replace_hold(check, Some(hold));
                check + 1
            }
            (Verdict::Passed, _) => {
                node.replace_hold(check, None);
                check + 1
            }
            (_, OnCheckFailure::Warn) => check + 1,
            (_, OnCheckFailure::SkipRest) => node.step.checks.len(),
            (Verdict::Failed(reason), OnCheckFailure::Fail) => {
                let message = format!("check {} failed: {reason}", node.step.checks[check].kind.name());
                return self.end_attempt(index, Some(Failure::new(Cause::Check(check), message)));
            }
            (Verdict::Refused(findings) | Verdict::Undecided(findings), OnCheckFailure::Fail) => {
                node.refusals += 1;
                let goes_back =
                    has_maker && node.refusals < REVIEW_ROUNDS && matches!(verdict, Verdict::Refused(_));
                node.phase = if goes_back { Phase::Ready } else { Phase::Failing };
                node.failure = Some(Failure::new(Cause::Review, findings));
                return;
            }
        };
        node.phase = Phase::Checking { next, running: false };
    }

    fn expand(&mut self, index: usize) {
        let parent = self.nodes[index].clone();
        let Action::Expand { steps } = &parent.step.action else { return };
        let mut path = parent.key.path.clone();
        path.push(if parent.visit == 1 {
            parent.key.step.clone()
        } else {
            format!("{}#{}", parent.key.step, parent.visit)
        });
        let children = self.add_steps(&path, steps, parent.awaited());
        for &child in &children {
            let child = &mut self.nodes[child];
            child.sent_back_by = parent.sent_back_by.filter(|_| child.step.needs.is_empty());
        }
        let parent = &mut self.nodes[index];
        (parent.children, parent.joined, parent.sent_back_by) = (Some(children), None, None);
    }

    fn reroute(&mut self, from: usize, target: usize) {
        let failure = self.nodes[from].failure.clone();
        let depth = self.nodes[target].key.path.len();
        for index in self.dependents(target) {
            let node = &mut self.nodes[index];
            // Merges and the steps of an expansion are made anew on the next visit.
            if node.merge.is_some() || node.gathers || node.key.path.len() > depth {
                node.approvals.clear();
                node.phase = Phase::Ended(Outcome::Skipped);
            } else {
                node.reopen();
            }
        }
        self.ungather();
        self.withdraw_releases();
        let target = &mut self.nodes[target];
        (target.sent_back_by, target.failure) = (Some(from), failure);
    }

    fn stop(&mut self, status: Status) -> Option<Effect> {
        self.stopping.get_or_insert(status);
        Some(Effect::StopWork)
    }

    fn abandon_publishing(&mut self) {
        if let Stage::Publishing(first) = self.stage {
            self.stage = Stage::Gathering(first);
        }
    }

    fn resume(&mut self) {
        if self.stopping == Some(Status::Rejected) || self.status == Some(Status::Completed) {
            self.nodes
                .iter_mut()
                .filter(|node| node.is_in_flight())
                .for_each(|node| node.phase = Phase::Ready);
            return;
        }
        let had_failed = self.status == Some(Status::Failed);
        (self.stopping, self.status, self.error) = (None, None, None);
        self.abandon_publishing();
        let needs_skipped_steps = self.nodes.iter().any(Node::is_unreached_gate);
        for node in &mut self.nodes {
            if needs_skipped_steps
                && node.phase == Phase::Ended(Outcome::Skipped)
                && node.step.retry.exhausted == Exhausted::Skip
            {
                node.phase = Phase::Ended(Outcome::Failed);
            }
            node.waits = 0;
            node.phase = match node.phase {
                Phase::Working | Phase::Pausing | Phase::Parked(Question::Budget(_) | Question::Quota(_)) => {
                    node.take_up()
                }
                Phase::Failing if node.setback.is_some() => node.take_up(),
                // Its own failure was overtaken by another step's.
                Phase::Failing if had_failed && node.merge.is_none() => {
                    node.failures = 0;
                    Phase::Ready
                }
                Phase::Checking { next, .. } => Phase::Checking { next, running: false },
                // Asked again, in case the crash came before the question reached anyone.
                Phase::Parked(Question::Repair(_)) => Phase::Failing,
                Phase::Ended(Outcome::Blocked) => Phase::Waiting,
                Phase::Ended(Outcome::Failed) => {
                    (node.failures, node.fallbacks) = (0, 0);
                    Phase::Ready
                }
                _ => continue,
            };
        }
    }
}
