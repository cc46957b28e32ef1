//! What happens next.

use super::inputs::Input;
use super::{Node, Phase, Run, Stage};
use crate::Cause;
use crate::approval::Question;
use crate::event::{Event, Outcome, Status};
use crate::plan::{Action, Exhausted};

/// Each wait for a reset means a new start that is paid for, so after this many a person decides.
const MAX_WAITS: u32 = 3;

impl Run {
    /// The next event to journal and apply, or nothing if the run must wait for an effect or has ended.
    pub fn decide(&self) -> Option<Event> {
        if self.status.is_some() {
            return None;
        }
        let busy =
            self.nodes.iter().filter(|node| matches!(node.phase, Phase::Working | Phase::Checking { .. }));
        let has_room = busy.count() < self.plan.max_parallel.max(1);
        self.nodes.iter().find_map(|node| self.advance(node, has_room)).or_else(|| self.conclude())
    }

    fn advance(&self, node: &Node, has_room: bool) -> Option<Event> {
        match node.phase {
            Phase::Checking { next, running: false } if next >= node.step.checks.len() => {
                self.finish(node, true)
            }
            _ if self.stopping.is_some() => None,
            Phase::Waiting => self.begin(node, has_room),
            Phase::Ready if has_room => Some(match (&node.merge, &node.output) {
                (Some((onto, parts)), None) => Event::MergeStarted {
                    at: node.next_attempt(),
                    before: None,
                    onto: onto.clone(),
                    parts: parts.clone(),
                },
                _ => Event::AttemptStarted { at: node.next_attempt(), from: node.work()?.clone() },
            }),
            Phase::Checking { next, running: false } => Some(Event::CheckStarted {
                at: node.at(),
                index: next,
                kind: node.step.checks[next].kind.name().into(),
            }),
            Phase::Failing => self.after_failure(node),
            Phase::Returning(target) => self.reroute_to(node, target),
            Phase::Parked(Question::Gate) => match &node.step.action {
                Action::Gate(gate) => self.automatic_answer(node, gate),
                _ => None,
            },
            _ => None,
        }
    }

    fn begin(&self, node: &Node, has_room: bool) -> Option<Event> {
        let awaited = || node.awaited().iter().map(|&index| &self.nodes[index]);
        if !awaited().all(|need| matches!(need.phase, Phase::Ended(_))) {
            return None;
        }
        if !awaited().all(Node::is_completed) {
            return Some(Event::StepEnded { at: node.at(), outcome: Outcome::Blocked, work: None });
        }
        let from = match self.input_of(node) {
            Input::Ready(work) => work,
            Input::Merge { onto, parts } => {
                let (at, before) = (self.merge_key(node), Some(node.key.step.clone()));
                return has_room.then_some(Event::MergeStarted { at, before, onto, parts });
            }
        };
        let is_last_result =
            || self.nodes.iter().rfind(|other| other.gathers).is_some_and(|last| last.key == node.key);
        let is_gathering_elsewhere =
            |other: &Node| other.gathers && other.key != node.key && !matches!(other.phase, Phase::Ended(_));
        match &node.step.action {
            Action::Agent(_) | Action::Command(_) => {
                has_room.then(|| Event::AttemptStarted { at: node.next_attempt(), from })
            }
            Action::Gate(_) => Some(Event::Parked { at: node.at(), question: Question::Gate, work: from }),
            // The last result asks about every hold at once, when no other can still add one.
            _ if is_last_result() && self.nodes.iter().any(is_gathering_elsewhere) => None,
            _ if is_last_result() && self.held().any(Node::has_open_holds) => {
                Some(Event::Parked { at: node.at(), question: Question::Holds, work: from })
            }
            Action::Expand { steps } if node.children.is_none() && !steps.is_empty() => {
                Some(Event::Expanded { at: node.at() })
            }
            Action::Expand { .. } => {
                Some(Event::StepEnded { at: node.at(), outcome: Outcome::Completed, work: Some(from) })
            }
        }
    }

    fn after_failure(&self, node: &Node) -> Option<Event> {
        match node.setback.as_ref().map(|setback| &setback.cause) {
            Some(Cause::OverBudget(limit)) => {
                return Some(Event::Parked {
                    at: node.at(),
                    question: Question::Budget(*limit),
                    work: node.work()?.clone(),
                });
            }
            Some(Cause::RateLimited { wait_ms }) => {
                // An account without credit is for a person to deal with, and no reason to bill another.
                let falls_back = wait_ms.is_some() && node.has_fallback() && node.postponed.is_none();
                return Some(match wait_ms.filter(|_| node.waits < MAX_WAITS) {
                    _ if falls_back => Event::RetryScheduled { at: node.at(), delay_ms: 0 },
                    Some(delay_ms) => Event::RetryScheduled { at: node.at(), delay_ms },
                    None => Event::Parked {
                        at: node.at(),
                        question: Question::Quota(node.setback.as_ref()?.message.clone()),
                        work: node.work()?.clone(),
                    },
                });
            }
            _ => {}
        }
        let (retry, failure) = (&node.step.retry, node.failure.as_ref()?);
        if failure.cause == Cause::Review {
            let question = Question::Review {
                check: node.verdicts.len().saturating_sub(1),
                findings: failure.message.clone(),
            };
            return Some(Event::Parked { at: node.at(), question, work: node.work()?.clone() });
        }
        if node.failures < retry.max_attempts && failure.cause != Cause::Setup {
            let delay_ms = retry.delay_before(node.failures + 1).as_millis() as u64;
            return Some(Event::RetryScheduled { at: node.at(), delay_ms });
        }
        match &node.output {
            Some(output) if retry.exhausted == Exhausted::Ask => {
                let question = Question::Repair(failure.message.clone());
                Some(Event::Parked { at: node.at(), question, work: output.work.clone() })
            }
            _ => self.finish(node, false),
        }
    }

    /// Ends a visit, by a route if one applies and its target may be visited again.
    fn finish(&self, node: &Node, succeeded: bool) -> Option<Event> {
        let route = node.step.routes.iter().find(|route| route.on_success == succeeded);
        let Some(target) = route.map(|route| self.index[&node.key.sibling(&route.to)]) else {
            let outcome = match node.step.retry.exhausted {
                _ if succeeded => Outcome::Completed,
                Exhausted::Skip => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            return Some(Event::StepEnded { at: node.at(), outcome, work: None });
        };
        if self.nodes[target].visit >= self.nodes[target].step.max_visits {
            return Some(Event::StepEnded { at: node.at(), outcome: Outcome::Failed, work: None });
        }
        self.reroute_to(node, target)
    }

    fn reroute_to(&self, node: &Node, target: usize) -> Option<Event> {
        let settled = self.dependents(target).into_iter().all(|index| !self.nodes[index].is_in_flight());
        settled.then(|| Event::Rerouted { at: node.at(), to: self.nodes[target].key.step.clone() })
    }

    /// The node at `root` and all that wait for it.
    pub(super) fn dependents(&self, root: usize) -> Vec<usize> {
        let mut found = vec![root];
        let mut next = 0;
        while let Some(&current) = found.get(next) {
            let waits = |index: &usize| self.nodes[*index].needs.contains(&current) && !found.contains(index);
            let more: Vec<_> = (0..self.nodes.len()).filter(waits).collect();
            found.extend(more);
            next += 1;
        }
        found
    }

    /// Moves the run as a whole on, when no step can move.
    fn conclude(&self) -> Option<Event> {
        let any = |test: fn(&Phase) -> bool| self.nodes.iter().any(|node| test(&node.phase));
        let end = |status| Some(Event::RunEnded { status });
        if self.nodes.iter().any(Node::is_in_flight) {
            return None;
        }
        match (&self.stage, self.stopping) {
            (Stage::Publishing(_), _) => None,
            (Stage::Published, _) => end(Status::Completed),
            (_, Some(status)) => end(status),
            _ if any(|phase| *phase == Phase::Pausing) => None,
            _ if any(|phase| matches!(phase, Phase::Parked(_))) => end(Status::Waiting),
            _ if any(|phase| *phase == Phase::Ended(Outcome::Failed)) => end(Status::Failed),
            // Skipping a step must not be a way round the gate that follows it.
            _ if self.nodes.iter().any(Node::is_unreached_gate) => end(Status::Failed),
            (Stage::Steps, None) => Some(Event::Gathering),
            (Stage::Gathering(first), None) => {
                let gathered = self.nodes[*first..].iter().filter(|node| node.gathers).filter_map(Node::work);
                Some(Event::PublishStarted {
                    results: gathered.filter(|work| work.has_changes()).cloned().collect(),
                })
            }
        }
    }
}
