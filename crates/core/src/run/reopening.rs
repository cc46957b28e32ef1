//! Takes a run up again: after a crash or a failure, or when a person wants more of a finished one.

use std::sync::Arc;

use super::{Node, Note, Phase, Run, Stage};
use crate::approval::Question;
use crate::event::{Continuation, Outcome, Status, Verdict};
use crate::plan::{Action, Exhausted, Step};
use crate::{Cause, Failure, Output, StepKey};

impl Node {
    /// Nobody knows how far a deploy got that was cut off, so it is for a person to have it made again.
    pub(super) fn await_redeploy(&mut self, validation: &Verdict) {
        let found = match validation {
            Verdict::Failed(reason) => reason,
            _ => "the environment passes its validation",
        };
        let message = format!("its deploy was cut off, and the next resume deploys again; {found}");
        (self.phase, self.setback) = (Phase::Failing, Some(Failure::new(Cause::Machine, message)));
    }
}

impl Run {
    /// Whether a deploy has begun whose validation has not ended.
    pub fn is_deploying(&self) -> bool {
        self.nodes.iter().any(|node| {
            node.is_unexamined
                || matches!(node.phase, Phase::Checking { next, .. } if next < node.step.validations())
        })
    }

    pub(super) fn resume(&mut self) {
        if matches!(self.stopping, Some(Status::Rejected | Status::Completed))
            || self.status == Some(Status::Completed)
        {
            self.nodes
                .iter_mut()
                .filter(|node| node.is_in_flight() && node.errand.is_none())
                .for_each(|node| node.phase = Phase::Ready);
            return;
        }
        let had_failed = self.status == Some(Status::Failed);
        (self.stopping, self.status, self.error) = (None, None, None);
        self.abandon_publishing();
        self.renew_agenda();
        for node in &mut self.nodes {
            node.waits = 0;
            node.phase = match node.phase {
                _ if node.errand.is_some() => continue,
                Phase::Working | Phase::Parked(Question::Budget(_) | Question::Quota(_)) => node.take_up(),
                Phase::Pausing | Phase::Failing if node.setback.is_some() => node.take_up(),
                Phase::Checking { next, .. } => Phase::Checking { next, running: false },
                // Asked again, in case the crash came before the question reached anyone.
                Phase::Parked(Question::Repair(_)) => Phase::Failing,
                _ => continue,
            };
        }
        for index in 0..self.nodes.len() {
            match self.nodes[index].phase {
                Phase::Pausing => self.try_again(index),
                // Its own failure was overtaken by another step's.
                Phase::Failing
                    if had_failed
                        && !self.nodes[index].is_merge()
                        && self.nodes[index].step.routes.is_empty() =>
                {
                    self.renew(index)
                }
                _ => {}
            }
        }
        self.revive(
            (0..self.nodes.len()).filter(|&index| self.nodes[index].parent.is_none()).collect(),
            true,
        );
    }

    /// Gives the failed ones among these steps, which stand beside each other, a new set of attempts.
    fn revive(&mut self, group: Vec<usize>, is_final: bool) {
        let needs_skipped_steps = group.iter().any(|&index| self.nodes[index].is_unreached_gate());
        for index in group {
            let node = &mut self.nodes[index];
            match node.phase {
                Phase::Ended(Outcome::Skipped)
                    if needs_skipped_steps && node.step.retry.exhausted == Exhausted::Skip =>
                {
                    self.renew(index)
                }
                Phase::Ended(Outcome::Failed) if is_final => self.renew(index),
                Phase::Ended(Outcome::Blocked | Outcome::Bypassed) if is_final => node.phase = Phase::Waiting,
                Phase::Waiting => {
                    let children = node.children.clone().unwrap_or_default();
                    // Where the step has its own way with a failure, a crash must not take that away.
                    let is_final =
                        children.first().is_some_and(|&child| !self.is_sheltered(&self.nodes[child]));
                    self.revive(children, is_final);
                }
                _ => {}
            }
        }
    }

    fn renew(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        (node.failures, node.fallbacks, node.repeats.0) = (0, 0, 0);
        self.try_again(index);
    }

    /// Of a step that runs others, only those that failed run again; if none did, all do.
    pub(super) fn try_again(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        match (node.failure.as_ref().map(|failure| &failure.cause), node.children.clone()) {
            (Some(Cause::Inner), Some(children)) => {
                (node.phase, node.failure) = (Phase::Waiting, None);
                self.revive(children, true);
            }
            (Some(Cause::Check(_)), Some(children)) if node.postponed.is_none() => {
                node.before.extend(children);
                (node.children, node.round, node.phase) = (None, 0, Phase::Ready);
            }
            _ => node.phase = node.take_up(),
        }
    }

    pub(super) fn abandon_publishing(&mut self) {
        if let Stage::Publishing(first) = self.stage {
            self.stage = Stage::Gathering(first);
        }
    }

    /// The person's work stands in the run as a step of its own, which sends it back with their note.
    pub(super) fn take_further(&mut self, more: &Continuation) -> Option<()> {
        let Stage::Published(first) = self.stage else { return None };
        let id = format!("+continue{}", self.continuations.len() + 1);
        let key = StepKey::top(&id);
        let target = *self.index.get(&key.sibling(&more.to))?;
        let gatherer = self.last_result()?;
        let node = Node {
            input: gatherer.work().cloned(),
            failure: Some(Failure::new(Cause::SentBack, &more.note)),
            before: gatherer.needs.clone(),
            ..Node::new(key, Arc::new(Step::new(id, Action::Pass)), Vec::new())
        };
        (self.stage, self.status, self.landed) = (Stage::Gathering(first), None, None);
        self.results.clear();
        self.ungather();
        let index = self.add_node(node);
        self.record(index, Output::of(more.work.clone()));
        self.reroute(index, &[target]);
        self.nodes[index].failure = None;
        self.nodes[target].conflicts.clone_from(&more.conflicts);
        self.notes.push(Note {
            by: more.by.clone(),
            to: self.nodes[target].key.clone(),
            text: more.note.clone(),
        });
        self.continuations.push(more.clone());
        Some(())
    }
}
