//! Holds, and what a person's answer does to a run.

use super::{Effect, Node, Note, Phase, Run, Stage};
use crate::approval::{Answer, Approval, Gate, Hold, Question, Witness};
use crate::event::{Event, Outcome, Status};
use crate::plan::Step;
use crate::{Cause, Failure, Output, StepKey, Work};

impl Run {
    /// The approvals that stand.
    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.nodes.iter().flat_map(|node| &node.approvals)
    }

    /// Every step that has a hold, released or not.
    pub fn held(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !node.holds.is_empty())
    }

    /// Everything that waits for an answer, the question about holds included.
    pub fn parked(&self) -> impl Iterator<Item = (&Node, &Question)> {
        self.nodes.iter().filter_map(|node| match &node.phase {
            Phase::Parked(question) => Some((node, question)),
            _ => None,
        })
    }

    /// The step and all whose work it has, oldest first.
    pub fn leading_to(&self, key: &StepKey) -> Vec<&Node> {
        self.lineage(self.index.get(key).map_or(&[], std::slice::from_ref))
    }

    /// The steps that a question is about. At the end of the run that is all of them.
    pub fn covered_by(&self, key: &StepKey, question: &Question) -> Vec<&Node> {
        if *question == Question::Holds { self.steps().collect() } else { self.leading_to(key) }
    }

    /// The other branches that a person lets through by approving: the items' own or, at the end, every result.
    pub fn branches_covered_by(&self, key: &StepKey, question: &Question) -> Vec<&Work> {
        let holders: Vec<_> = match question {
            Question::Holds => self.nodes.iter().filter(|node| node.gathers && node.is_completed()).collect(),
            _ => self.leading_to(key).into_iter().filter(|node| self.is_result(node)).collect(),
        };
        let mut works: Vec<_> =
            holders.into_iter().filter_map(Node::work).filter(|work| work.has_changes()).collect();
        works.sort_by_key(|work| work.branch());
        works
    }

    /// The steps to which work can be sent back from here, the likeliest last.
    pub fn makers_before(&self, key: &StepKey) -> Vec<&Node> {
        let mut makers = self.leading_to(key);
        makers.retain(|node| {
            node.step.holds(|step| step.agent().is_some())
                && node.merge.is_none()
                && node.key.path == key.path
        });
        makers.sort_by_key(|node| {
            let may_write = node.step.holds(|step| !step.policy.write.is_empty());
            (node.key == *key, node.has_open_holds(), node.work() != node.input.as_ref(), may_write)
        });
        makers
    }

    /// The node that gathered the result that lands or, if nothing changed, the last that gathered.
    pub fn last_result(&self) -> Option<&Node> {
        let gathered = self.nodes.iter().filter(|node| node.gathers && node.is_completed());
        gathered.max_by_key(|node| node.work().is_some_and(Work::has_changes))
    }

    /// The steps that a finished run can be taken further from, the likeliest last.
    pub fn makers(&self) -> Vec<&Node> {
        self.last_result().map(|last| self.makers_before(&last.key)).unwrap_or_default()
    }

    /// The answer that a gate gives itself, if it is automatic or the run approves by default.
    pub(super) fn automatic_answer(&self, node: &Node, gate: &Gate) -> Option<Event> {
        let default = gate.choices.iter().find(|choice| Some(&choice.key) == gate.default.as_ref());
        let choice = if gate.auto {
            default.or(gate.choices.first())
        } else {
            Some(default.filter(|_| self.start.auto_approve)?)
        };
        let answer = choice.map_or(Answer::Approve { note: String::new() }, |choice| choice.answer(""));
        // With nobody to end it, a loop that has used up its visits waits for a person after all.
        let is_used_up =
            |to: &String| self.node(&node.key.sibling(to)).is_none_or(|to| to.visit >= to.step.max_visits);
        if matches!(&answer, Answer::SendBack { to, .. } if is_used_up(to)) {
            return None;
        }
        let witness = Witness { by: "nobody".into(), automatic: true, ..Witness::default() };
        Some(Event::Answered { at: node.at(), answer, witness })
    }

    pub(super) fn take_answer(
        &mut self,
        index: usize,
        question: Question,
        answer: &Answer,
        witness: &Witness,
    ) -> Option<Effect> {
        let node = &mut self.nodes[index];
        let work = node.work()?.clone();
        if witness.automatic && question != Question::Gate {
            return None;
        }
        node.answer = Some((answer.clone(), witness.clone()));
        match (answer, &question) {
            (Answer::Refuse(reason), _) => {
                node.phase = Phase::Ended(Outcome::Failed);
                (node.failure, node.setback) =
                    (Some(Failure::new(Cause::Setup, format!("rejected by {}: {reason}", witness.by))), None);
                self.stopping = Some(Status::Rejected);
                self.status = self.status.and(self.stopping);
                return Some(Effect::StopWork);
            }
            (Answer::Mended(commit), Question::Repair(_)) => {
                node.verdicts.clear();
                self.record(index, Output::of(Work { commit: commit.clone(), ..work }));
                self.end_attempt(index, None);
            }
            (Answer::Approve { note }, _) if question.takes_approval() => {
                let next = if let Question::Review { check, .. } = question { check + 1 } else { 0 };
                (node.phase, node.failure) = (Phase::Checking { next, running: false }, None);
                let key = node.key.clone();
                let approval = Approval {
                    at: node.at(),
                    question: question.clone(),
                    commit: work.commit,
                    note: note.clone(),
                    witness: witness.clone(),
                };
                node.approvals.push(approval);
                if !witness.automatic {
                    let shown: Vec<_> =
                        self.covered_by(&key, &question).iter().map(|node| node.key.clone()).collect();
                    let covered = self.nodes.iter_mut().filter(|node| shown.contains(&node.key));
                    covered.for_each(|node| node.released = node.holds.len());
                }
            }
            (Answer::SendBack { to, note }, _) if question.takes_approval() => {
                let target = *self.index.get(&node.key.sibling(to))?;
                self.notes.push(Note {
                    by: witness.by.clone(),
                    to: node.key.sibling(to),
                    text: note.clone(),
                });
                let failure = Some(Failure::new(Cause::SentBack, note));
                if target == index {
                    (node.phase, node.failure, node.failures, node.refusals) = (Phase::Ready, failure, 0, 0);
                } else {
                    (node.phase, node.failure) = (Phase::Returning(target), failure);
                }
            }
            _ => {}
        }
        None
    }

    /// A hold is released only while a person's approval that covers it stands.
    pub(super) fn withdraw_releases(&mut self) {
        let is_approved = |node: &Node| node.approvals.iter().any(|approval| !approval.witness.automatic);
        let approved: Vec<_> =
            (0..self.nodes.len()).filter(|&index| is_approved(&self.nodes[index])).collect();
        let covered: Vec<_> = self.lineage(&approved).iter().map(|node| node.key.clone()).collect();
        self.nodes.iter_mut().filter(|node| !covered.contains(&node.key)).for_each(|node| node.released = 0);
    }

    /// Work was sent back from the end of the run, so the results will be gathered anew.
    pub(super) fn ungather(&mut self) {
        if let Stage::Gathering(first) = self.stage {
            self.stage = Stage::Steps;
            self.nodes[first..].iter_mut().for_each(Node::retire);
        }
    }
}

impl Node {
    /// A check judges the whole change each time, so its last word stands.
    pub(super) fn replace_hold(&mut self, check: usize, hold: Option<&Hold>) {
        let old = self.check_holds.remove(&check);
        if let Some(index) = self.holds.iter().rposition(|held| Some(held) == old.as_ref()) {
            self.holds.remove(index);
            self.released -= usize::from(index < self.released);
        }
        self.holds.extend(hold.cloned());
        self.check_holds.extend(hold.map(|hold| (check, hold.clone())));
    }

    /// An attempt's holds add up over attempts and visits, since each builds on the last one's commit.
    pub(super) fn hold(&mut self, hold: &Hold) {
        if !self.open_holds().contains(hold) {
            self.holds.push(hold.clone());
        }
    }

    pub(super) fn is_unreached_gate(&self) -> bool {
        self.phase == Phase::Ended(Outcome::Blocked) && self.step.holds(Step::is_gate)
    }

    pub fn has_open_holds(&self) -> bool {
        self.released < self.holds.len()
    }
}
