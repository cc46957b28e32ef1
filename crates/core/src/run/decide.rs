//! What happens next.

use std::collections::HashMap;

use super::expansion::Brood;
use super::inputs::Input;
use super::{Node, Phase, Run, Stage};
use crate::approval::Question;
use crate::event::{Event, Outcome, Status};
use crate::plan::{Action, When, Workspace};
use crate::{Cause, Work};

/// What limits the steps that may begin.
struct Room {
    /// Another process may start.
    is_free: bool,
    /// By the step that runs them, worked out when first needed.
    broods: HashMap<usize, Brood>,
}

impl Run {
    /// The next event to journal and apply, or nothing if the run must wait for an effect or has ended.
    pub fn decide(&self) -> Option<Event> {
        if self.status.is_some() {
            return None;
        }
        let is_busy = |node: &&Node| match node.phase {
            Phase::Working => node.step.is_process() || node.is_merge(),
            Phase::Checking { .. } => true,
            _ => false,
        };
        let is_free = self.nodes.iter().filter(is_busy).count() < self.plan.max_parallel.max(1);
        let mut room = Room { is_free, broods: HashMap::new() };
        let advance = || self.nodes.iter().find_map(|node| self.advance(node, &mut room));
        let next = self.recall().or_else(advance).or_else(|| self.conclude());
        next.map(|next| self.unattended(next))
    }

    fn advance(&self, node: &Node, room: &mut Room) -> Option<Event> {
        let blocked = match (&node.phase, node.failure.as_ref().map(|failure| &failure.cause)) {
            // A deploy is validated, and rolled back, even if its agent must then wait.
            (Phase::Checking { next, running: false }, _) if *next == node.step.validations() => {
                self.block(node, false)
            }
            (Phase::Failing, Some(Cause::Check(_) | Cause::Process)) if node.setback.is_none() => {
                self.block(node, true)
            }
            // What it asked in an earlier run of the wave is still open.
            (Phase::Waiting, _) if node.visit == 1 => self.block(node, false),
            _ => None,
        };
        match node.phase {
            _ if blocked.is_some() || node.is_blocked() => blocked,
            Phase::Checking { next, running: false } if next >= node.step.checks.len() => {
                self.finish(node, When::Success, None)
            }
            // A deploy is validated even when the run is stopping.
            Phase::Checking { next, running: false }
                if self.stopping.is_none() || next < node.step.validations() =>
            {
                Some(Event::CheckStarted {
                    at: node.at(),
                    index: next,
                    kind: node.step.checks[next].kind.name().into(),
                })
            }
            _ if self.stopping.is_some() => None,
            Phase::Waiting => self.begin(node, room),
            Phase::Ready if room.is_free => Some(match (&node.merge, &node.output) {
                (Some((onto, parts)), None) => Event::MergeStarted {
                    at: node.next_attempt(),
                    before: None,
                    onto: onto.clone(),
                    parts: parts.clone(),
                    is_final: node.is_final,
                },
                _ => Event::AttemptStarted { at: node.next_attempt(), from: node.work()?.clone() },
            }),
            Phase::Failing => self.after_failure(node),
            Phase::Returning(target) => self.reroute_to(node, &[target]),
            Phase::Parked(Question::Gate) => match &node.step.action {
                Action::Gate(gate) => self.automatic_answer(node, gate),
                _ => None,
            },
            _ => None,
        }
    }

    fn begin(&self, node: &Node, room: &mut Room) -> Option<Event> {
        let end = |outcome| Some(Event::StepEnded { at: node.at(), outcome, work: None, reason: None });
        let awaited = || node.awaited().iter().map(|&index| &self.nodes[index]);
        let has_all_ended = awaited().all(Node::has_ended);
        if node.is_dormant() {
            let is_cut_off = awaited().any(|need| {
                matches!(need.phase, Phase::Ended(Outcome::Failed | Outcome::Skipped | Outcome::Blocked))
            });
            let outcome = if is_cut_off { Outcome::Blocked } else { Outcome::Bypassed };
            return end(outcome).filter(|_| has_all_ended && self.is_settled_around(node));
        } else if !has_all_ended {
            return None;
        }
        if node.is_expanded() && node.joined.is_none() {
            if let Some(ending) = self.inner_ending(node) {
                return Some(ending);
            }
        } else {
            let hands_on = |need: &&Node| {
                need.is_completed() || need.phase == Phase::Ended(Outcome::Diverted) && node.is_called
            };
            let mut missing = awaited().filter(|need| !hands_on(need) && !node.does_without(need)).peekable();
            if missing.peek().is_some() {
                let is_bypassed = missing.all(|need| need.phase == Phase::Ended(Outcome::Bypassed));
                return end(if is_bypassed { Outcome::Bypassed } else { Outcome::Blocked });
            }
        }
        if let Some(parent) = node.parent.filter(|_| !node.has_begun() && node.joined.is_none()) {
            match room.broods.entry(parent).or_insert_with(|| self.brood(parent)) {
                Brood { is_lost: true, .. } => return end(Outcome::Blocked),
                Brood { is_full: true, .. } => return None,
                _ => {}
            }
        }
        if self.is_held_back(node) {
            return None;
        }
        if self.can_be_carried(node) {
            return Some(Event::Carried { at: node.at() });
        }
        if !room.is_free && node.step.is_process() {
            return None;
        }
        if node.line.is_none() && matches!(node.step.workspace, Workspace::Project { branch: Some(_) }) {
            return Some(Event::Locating { at: node.at() });
        }
        let is_final = self.ships(node);
        let (onto, parts) = match self.input_of(node) {
            Input::Ready(work) if is_final && work.has_changes() && !self.has_passed_final_checks(&work) => {
                (Work { commit: work.line.origin.clone(), ..work.clone() }, vec![work])
            }
            Input::Ready(work) => return self.start_on(node, work),
            Input::Merge { onto, parts } => (onto, parts),
        };
        let (at, before) = (self.merge_key(node, is_final), Some(node.key.step.clone()));
        room.is_free.then_some(Event::MergeStarted { at, before, onto, parts, is_final })
    }

    fn start_on(&self, node: &Node, from: Work) -> Option<Event> {
        let is_last_result =
            || self.nodes.iter().rfind(|other| other.gathers).is_some_and(|last| last.key == node.key);
        let is_gathering_elsewhere =
            |other: &Node| other.gathers && other.key != node.key && !other.has_ended();
        match &node.step.action {
            Action::Gate(_) => Some(Event::Parked { at: node.at(), question: Question::Gate, work: from }),
            _ if node.is_expanded() => Some(Event::AttemptStarted { at: node.at(), from }),
            _ if !node.gathers => Some(Event::AttemptStarted { at: node.next_attempt(), from }),
            // The last result asks about every hold at once, when no other can still add one.
            _ if is_last_result() && self.nodes.iter().any(is_gathering_elsewhere) => None,
            _ if is_last_result() && self.held().any(Node::has_open_holds) => {
                Some(Event::Parked { at: node.at(), question: Question::Holds, work: from })
            }
            _ => Some(Event::StepEnded {
                at: node.at(),
                outcome: Outcome::Completed,
                work: Some(from),
                reason: None,
            }),
        }
    }

    /// A gate before it has been asked anew, and changes nothing.
    fn can_be_carried(&self, node: &Node) -> bool {
        let is_as_it_was = |earlier: &Node| {
            earlier.visit == 1
                && (earlier.carried_from.is_some()
                    || earlier.step.is_gate()
                    || earlier.is_merge()
                    || earlier.step.action == Action::Pass)
        };
        node.parent.is_none()
            && node.visit == 1
            && !node.has_begun()
            && self.start.carried.contains_key(&node.key.step)
            && self.lineage(&node.needs).into_iter().all(is_as_it_was)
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
            (Stage::Published(_), _) => end(Status::Completed),
            (_, Some(Status::Completed))
                if self.top().any(|node| node.phase == Phase::Ended(Outcome::Failed)) =>
            {
                end(Status::Failed)
            }
            (_, Some(status)) => end(status),
            _ if any(|phase| *phase == Phase::Pausing) => None,
            _ if any(|phase| matches!(phase, Phase::Parked(_))) => end(Status::Waiting),
            _ if self.top().any(|node| node.phase == Phase::Ended(Outcome::Failed)) => end(Status::Failed),
            // Skipping a step must not be a way round the gate that follows it.
            _ if self.top().any(Node::is_unreached_gate) => end(Status::Failed),
            _ if let Some(stall) = self.stall() => Some(stall),
            // Steps that wait for each other through their routes.
            (Stage::Steps, None) if self.top().any(|node| !node.has_ended()) => end(Status::Failed),
            (Stage::Steps, None) => self.hold_diverted_work().or(Some(Event::Gathering)),
            (Stage::Gathering(first), None) => {
                let gathered = self.nodes[*first..].iter().filter(|node| node.gathers).filter_map(Node::work);
                Some(Event::PublishStarted {
                    results: gathered.filter(|work| work.has_changes()).cloned().collect(),
                })
            }
        }
    }
}
