//! Folds events into the state.

use std::time::Duration;

use super::{Effect, Phase, Run, Stage};

use crate::budget::Usage;
use crate::event::{Activity, Carried, Event, Outcome, Status, Verdict};
use crate::plan::{Action, OnCheckFailure};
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
            Event::Posted { record } => return self.take_post(record),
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
            Event::Published { results } => {
                if let Stage::Publishing(first) = self.stage {
                    (self.stage, self.results) = (Stage::Published(first), results.clone());
                }
            }
            Event::Continued(more) => self.take_further(more)?,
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
            Event::MergeStarted { at, before, onto, parts, is_final } => {
                let index = match before {
                    Some(before) => {
                        self.add_merge(at, *self.index.get(&at.key.sibling(before))?, onto, parts, *is_final)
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
        if let Event::AttemptStarted { from, .. } = event {
            return self.start_attempt(index, at, from);
        }
        let node = &mut self.nodes[index];
        // A late result, or an answer to a question that no longer stands, changes nothing.
        if node.at() != *at {
            return None;
        }
        if matches!(event, Event::AttemptEnded { .. } | Event::CheckEnded { .. }) {
            node.errand = None;
        }
        match (event, &node.phase) {
            (Event::Activity { activity: Activity::Remote(dispatch), .. }, _) => node.note_dispatch(dispatch),
            (Event::Activity { activity: Activity::ModelCall { model, status, usage }, .. }, _) => {
                node.models.extend((*status == 200).then(|| model.clone()));
                node.usage += *usage;
                node.metered += *usage;
            }
            (Event::Activity { activity: Activity::Spent(usage), .. }, _) => node.usage += *usage,
            (Event::AttemptEnded { output, failure, usage, .. }, Phase::Working | Phase::Waiting) => {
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
                if let Some((output, evidence)) = node.output.as_mut().zip(evidence.as_ref()) {
                    output.files.extend(evidence.derived.clone());
                    output.artifacts.extend(evidence.artifacts.clone());
                }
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
                node.fallbacks += usize::from(node.moves_on());
                return Some(Effect::Sleep { at: at.clone(), delay: Duration::from_millis(*delay_ms) });
            }
            (Event::RetryDue { .. }, Phase::Pausing) => self.try_again(index),
            (Event::Expanded { case, items, .. }, Phase::Working) => self.expand(index, *case, items)?,
            (Event::Locating { .. }, _) => {
                node.phase = Phase::Working;
                return Some(Effect::Locate { at: at.clone() });
            }
            (Event::Located { line, .. }, Phase::Working) => {
                node.phase = Phase::Waiting;
                self.place(index, line.clone());
            }
            (Event::Blocked { on, .. }, _) => self.set_aside(index, on),
            (Event::Recalled { about, onto, .. }, _) => self.call_back(index, about, onto),
            (Event::Held { hold, .. }, _) => node.hold(hold),
            (Event::Carried { .. }, _) => self.carry(index)?,
            (Event::Reworking { index: rework, .. }, _) => {
                node.step = node.step.reworks.get(*rework)?.clone();
                node.before.extend(node.children.take().into_iter().flatten());
                (node.phase, node.failures, node.fallbacks, node.refusals, node.repeats.0) =
                    (Phase::Ready, 0, 0, 0, 0);
            }
            (Event::Rerouted { to, .. }, _) => self.reroute(index, &self.beside(&self.nodes[index], to)),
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
            (Event::StepEnded { outcome, work, reason, .. }, _) => {
                if let Some(work) = work {
                    node.input = Some(work.clone());
                    self.record(index, Output::of(work.clone()));
                }
                return self.end_step(index, *outcome, reason.as_deref());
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
        self.answers.extend(
            output
                .answer
                .clone()
                .filter(|answer| {
                    node.output.as_ref().is_none_or(|earlier| earlier.answer.as_ref() != Some(answer))
                })
                .map(|answer| (index, answer)),
        );
        (node.output, node.output_time) = (Some(output), self.clock);
    }

    pub(super) fn end_attempt(&mut self, index: usize, failure: Option<Failure>) {
        let node = &mut self.nodes[index];
        node.is_unexamined &= failure.as_ref().is_some_and(|failure| failure.cause == Cause::Machine);
        match failure {
            None => (node.phase, node.failure) = (Phase::Checking { next: 0, running: false }, None),
            Some(Failure { cause: Cause::Stopped, .. }) => node.phase = Phase::Ready,
            Some(
                setback @ Failure {
                    cause: Cause::RateLimited { .. } | Cause::OverBudget(_) | Cause::Machine,
                    ..
                },
            ) => {
                (node.phase, node.setback) = (Phase::Failing, Some(setback));
            }
            Some(failure) => {
                if let Cause::Conflict(paths) = &failure.cause {
                    node.conflicts.clone_from(paths);
                }
                node.failures += 1;
                node.count_repeat(&failure);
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
            _ if std::mem::take(&mut node.is_unexamined) => return node.await_redeploy(verdict),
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
            (Verdict::Failed(reason), _)
            | (Verdict::Refused(reason), OnCheckFailure::Rework(_) | OnCheckFailure::Decline) => {
                let message = format!("check {} failed: {reason}", node.step.checks[check].kind.name());
                return self.end_attempt(index, Some(Failure::new(Cause::Check(check), message)));
            }
            (Verdict::Refused(findings) | Verdict::Undecided(findings), _) => {
                node.refusals += 1;
                let goes_back = has_maker
                    && node.refusals < REVIEW_ROUNDS
                    && matches!(verdict, Verdict::Refused(_))
                    && !node.is_refused_onwards();
                node.phase = if goes_back { Phase::Ready } else { Phase::Failing };
                node.failure = Some(Failure::new(Cause::Review, findings));
                return;
            }
        };
        node.phase = Phase::Checking { next, running: false };
    }

    fn start_attempt(&mut self, index: usize, at: &AttemptKey, from: &Work) -> Option<Effect> {
        if self.nodes[index].phase != Phase::Waiting && self.nodes[index].failure.is_some() {
            self.supersede(index, from, &[]);
        }
        let node = &mut self.nodes[index];
        let is_gathering = node.phase == Phase::Waiting && node.is_expanded();
        if let Some((input, state)) = node.seat.began.take() {
            let earlier = node.output.take().unwrap_or_else(|| Output::of(from.clone()));
            node.output = Some(Output { work: from.clone(), ..earlier });
            (node.input, node.earlier_state) = (Some(input), state);
        } else if node.phase == Phase::Waiting && !is_gathering {
            let mut files = node.output.take().map(|output| output.files).unwrap_or_default();
            files.retain(|path, _| node.step.policy.is_state(path.as_ref()));
            (node.input, node.earlier_state) = (Some(from.clone()), files.clone());
            node.output = (!files.is_empty()).then(|| Output { files, ..Output::of(from.clone()) });
        }
        (node.phase, node.attempt) = (Phase::Working, at.attempt);
        (node.metered, node.setback) = (Usage::default(), None);
        node.is_unexamined = node.step.is_process() && node.step.validations() > 0;
        node.verdicts.clear();
        node.evidence.clear();
        // Its work is no longer the earlier run's, so what was built on that cannot be taken over either.
        node.carried_from = None;
        let is_pass = node.step.action == Action::Pass;
        if node.is_merge() && !is_pass && node.mended_from.is_none() {
            node.mended_from = Some(from.commit.clone());
            std::sync::Arc::make_mut(&mut node.step).checks.append(&mut node.mending_checks);
        }
        let inherited = node.failure.clone().filter(|_| node.step.checks.is_empty());
        // They were given for work that is now being changed.
        if !std::mem::take(&mut node.approvals).is_empty() {
            self.withdraw_releases();
        }
        self.show_inbox(index);
        if is_gathering || is_pass {
            self.record(index, Output::of(from.clone()));
        }
        if is_pass {
            self.end_attempt(index, inherited.filter(|failure| failure.cause == Cause::Routed));
        }
        (!is_pass).then(|| Effect::Attempt { at: at.clone(), from: from.clone() })
    }

    fn carry(&mut self, index: usize) -> Option<()> {
        let Carried { run, input, output, verdicts, writes } =
            self.start.carried.get(&self.nodes[index].key.step)?.clone();
        let earlier = self.nodes[index].needs.iter().filter_map(|&need| self.nodes[need].work());
        let earlier: Vec<_> = earlier.map(|work| work.commit.clone()).collect();
        self.parents.entry(input.commit.clone()).or_default().extend(earlier);
        let node = &mut self.nodes[index];
        (node.carried_from, node.input) = (Some(run), Some(input));
        self.deeds.extend(writes.into_iter().map(|deed| (node.at(), deed)));
        node.phase = Phase::Checking {
            next: if verdicts.is_empty() { 0 } else { node.step.checks.len() },
            running: false,
        };
        for (check, (verdict, evidence)) in verdicts.into_iter().enumerate() {
            node.verdicts.push(verdict);
            node.evidence.extend(evidence.map(|evidence| (check, evidence)));
        }
        self.record(index, output);
        Some(())
    }

    fn end_step(&mut self, index: usize, outcome: Outcome, reason: Option<&str>) -> Option<Effect> {
        let node = &mut self.nodes[index];
        node.phase = Phase::Ended(outcome);
        match (&mut node.failure, reason) {
            (Some(failure), Some(reason)) if outcome != Outcome::Declined => {
                failure.message.insert_str(0, &format!("{reason}: "))
            }
            (failure, Some(reason)) => *failure = Some(Failure::new(Cause::Routed, reason)),
            (failure, None) if matches!(outcome, Outcome::Completed | Outcome::Bypassed) => {
                (*failure, node.repeats.0) = (None, 0)
            }
            _ => {}
        }
        let node = &self.nodes[index];
        match outcome {
            Outcome::Declined if !self.contains_decline(node) => self.stop(Status::Completed),
            _ if node.is_fatal() && !self.is_sheltered(node) => self.stop(Status::Failed),
            _ => None,
        }
    }

    pub(super) fn stop(&mut self, status: Status) -> Option<Effect> {
        self.stopping.get_or_insert(status);
        Some(Effect::StopWork)
    }
}
