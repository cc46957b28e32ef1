use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::agenda::Seat;
use crate::approval::{Answer, Approval, Hold, HoldKind, Question, Witness};
use crate::budget::Usage;
use crate::event::{Outcome, Verdict};
use crate::evidence::Evidence;
use crate::plan::{Action, Check, Executor, Expansion, Item, Routine, Step};
use crate::remote::{Errand, Worker};
use crate::{AttemptKey, Commit, Failure, Files, Line, Output, StepKey, Work};

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// For the steps that it needs.
    Waiting,
    /// Has tried before, and will again when there is room.
    Ready,
    Working,
    Checking {
        next: usize,
        running: bool,
    },
    /// The attempt failed; what follows is not decided yet.
    Failing,
    /// Between attempts.
    Pausing,
    Parked(Question),
    /// A person sent the work back to the node with this index, which reopens once all after it is still.
    Returning(usize),
    Ended(Outcome),
}

/// One step's state in a run.
#[derive(Clone, Debug)]
pub struct Node {
    pub key: StepKey,
    /// As planned, or the rework that it has turned into.
    pub step: Arc<Step>,
    pub planned: Arc<Step>,
    pub phase: Phase,
    pub visit: u32,
    /// The latest attempt of this visit; 0 before the first.
    pub attempt: u32,
    /// Where this visit started.
    pub input: Option<Work>,
    /// What its earlier visits left under the state directory, where no commit keeps it.
    pub earlier_state: Files,
    /// The latest that was captured, which may be an earlier attempt's.
    pub output: Option<Output>,
    /// Why the latest attempt to finish failed.
    pub failure: Option<Failure>,
    /// The latest attempt's checks, in order.
    pub verdicts: Vec<Verdict>,
    /// What those checks learned, by their index.
    pub evidence: BTreeMap<usize, Evidence>,
    pub holds: Vec<Hold>,
    /// How many of `holds`, from the first, a person has released.
    pub released: usize,
    pub approvals: Vec<Approval>,
    /// How often a reviewer has refused in this visit.
    pub refusals: u32,
    /// The hold that each check last raised, which its next verdict replaces.
    pub(super) check_holds: BTreeMap<usize, Hold>,
    /// The agent has been told that its change will be held.
    pub(super) was_warned: bool,
    /// The check to take up again after a setback.
    pub(super) postponed: Option<usize>,
    /// A deploy has begun, and nothing has looked at its environment since.
    pub(super) is_unexamined: bool,
    /// How often it has waited for a reset since the run was last started.
    pub(super) waits: u32,
    /// For a merge: the files that must end up without conflict markers.
    pub conflicts: Vec<String>,
    /// For a merge: the commit that an agent was given to mend.
    pub mended_from: Option<Commit>,
    /// For a merge: checks that it gains once an agent works on it.
    pub(super) mending_checks: Vec<Check>,
    pub usage: Usage,
    /// Those that answered its calls, in any visit.
    pub models: BTreeSet<String>,
    /// Why the latest attempt was put off, if it was: a rate limit or a budget.
    pub setback: Option<Failure>,
    /// The part of `usage` that the broker has reported for the attempt under way.
    pub(super) metered: Usage,
    /// How often it has moved on to its next executor.
    pub(super) fallbacks: usize,
    /// Attempts used up. An interrupted one is not.
    pub(super) failures: u32,
    /// How many failures in a row have been the same, and what they were like.
    pub(super) repeats: (u32, String),
    /// The latest answer that it was given, in whichever visit.
    pub answer: Option<(Answer, Witness)>,
    /// The run that did its work, if this one did not.
    pub carried_from: Option<String>,
    pub errand: Option<Errand>,
    /// All that have taken one of its attempts or checks.
    pub workers: BTreeSet<Worker>,
    /// The line that its workspace names.
    pub(super) line: Option<Line>,
    /// Its place among the items, and the one that it is a copy for.
    pub item: Option<(usize, Item)>,
    /// The step that runs it.
    pub(super) parent: Option<usize>,
    pub(super) needs: Vec<usize>,
    /// The steps whose routes led on to it. They are among `needs` until they are reopened.
    pub(super) led_by: Vec<usize>,
    /// A route led to it, or to a step that needs it.
    pub(super) is_called: bool,
    /// Further steps whose files and holds it has.
    pub(super) before: Vec<usize>,
    /// The case of its call that it took.
    pub(super) case: usize,
    /// How often it has expanded in this visit, and in all.
    pub round: u32,
    pub(super) expansions: u32,
    /// For a merge: the plan's final checks are among its own.
    pub is_final: bool,
    /// The steps that it runs and the merges between them, once expanded.
    pub(super) children: Option<Vec<usize>>,
    /// The merge that supplies its input.
    pub(super) joined: Option<usize>,
    /// For a merge: what to merge onto, and the parts.
    pub(super) merge: Option<(Work, Vec<Work>)>,
    /// The step whose route led back here.
    pub(super) sent_back_by: Option<usize>,
    /// It only gathers a result at the end of the run.
    pub(super) gathers: bool,
    pub(super) output_time: u64,
    pub(super) seat: Seat,
}

impl Node {
    pub(super) fn new(key: StepKey, step: Arc<Step>, needs: Vec<usize>) -> Self {
        Self {
            key,
            planned: step.clone(),
            step,
            phase: Phase::Waiting,
            visit: 1,
            attempt: 0,
            input: None,
            earlier_state: Files::new(),
            output: None,
            failure: None,
            verdicts: Vec::new(),
            evidence: BTreeMap::new(),
            holds: Vec::new(),
            released: 0,
            approvals: Vec::new(),
            refusals: 0,
            check_holds: BTreeMap::new(),
            was_warned: false,
            postponed: None,
            is_unexamined: false,
            waits: 0,
            conflicts: Vec::new(),
            mended_from: None,
            mending_checks: Vec::new(),
            usage: Usage::default(),
            models: BTreeSet::new(),
            setback: None,
            metered: Usage::default(),
            fallbacks: 0,
            failures: 0,
            repeats: (0, String::new()),
            answer: None,
            carried_from: None,
            errand: None,
            workers: BTreeSet::new(),
            line: None,
            item: None,
            parent: None,
            needs,
            led_by: Vec::new(),
            is_called: false,
            before: Vec::new(),
            case: 0,
            round: 0,
            expansions: 0,
            is_final: false,
            children: None,
            joined: None,
            merge: None,
            sent_back_by: None,
            gathers: false,
            output_time: 0,
            seat: Seat::default(),
        }
    }

    pub fn at(&self) -> AttemptKey {
        AttemptKey { key: self.key.clone(), visit: self.visit, attempt: self.attempt }
    }

    pub(super) fn next_attempt(&self) -> AttemptKey {
        AttemptKey { attempt: self.attempt + 1, ..self.at() }
    }

    /// The furthest its work has come.
    pub fn work(&self) -> Option<&Work> {
        self.output.as_ref().map(|output| &output.work).or(self.input.as_ref())
    }

    /// Who makes the latest attempt, for an agent's step.
    pub fn executor(&self) -> Option<&Executor> {
        let executors = &self.step.agent()?.executors;
        executors.get(self.fallbacks).or(executors.last())
    }

    /// Its checks so far: each one's name, how it ended in a word, and what it learned.
    pub fn check_results(&self) -> impl Iterator<Item = (&'static str, &'static str, Option<&Evidence>)> {
        self.step.checks.iter().zip(&self.verdicts).enumerate().map(|(index, (check, verdict))| {
            let evidence = self.evidence.get(&index);
            let result = match verdict {
                _ if evidence.is_some_and(|evidence| evidence.is_waived) => "waived",
                Verdict::Passed | Verdict::Doubtful(_) => "passed",
                _ => "failed",
            };
            (check.kind.name(), result, evidence)
        })
    }

    /// Those that no person has released.
    pub fn open_holds(&self) -> &[Hold] {
        &self.holds[self.released..]
    }

    /// What last put it off, or else what last made it fail.
    pub fn trouble(&self) -> Option<&Failure> {
        self.setback.as_ref().or(self.failure.as_ref())
    }

    pub fn is_merge(&self) -> bool {
        self.merge.is_some()
    }

    pub fn is_completed(&self) -> bool {
        self.phase == Phase::Ended(Outcome::Completed)
    }

    pub fn is_expanded(&self) -> bool {
        self.children.is_some()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// Skipping a step must not be a way round a gate in it.
    pub(super) fn does_without(&self, need: &Node) -> bool {
        need.phase == Phase::Ended(Outcome::Skipped)
            && self.step.soft_needs.contains(&need.key.step)
            && !need.step.holds(Step::is_gate)
    }

    /// It has been made anew, and nothing that was found or approved here counts any more.
    pub(super) fn retire(&mut self) {
        self.phase = Phase::Ended(Outcome::Skipped);
        (self.approvals, self.verdicts, self.evidence, self.failure) = Default::default();
    }

    pub(super) fn has_begun(&self) -> bool {
        self.phase != Phase::Waiting || self.children.is_some()
    }

    pub fn expansion(&self) -> Option<&Expansion> {
        if let Action::Expand(expansion) = &self.step.action { Some(expansion) } else { None }
    }

    /// What it runs, once a call has chosen.
    pub fn routine(&self) -> Option<&Routine> {
        match self.expansion()? {
            Expansion::Call(call) => call.cases.get(self.case).map(|(_, routine)| routine),
            Expansion::Loop(repeat) => Some(&repeat.body),
            Expansion::Each(_) => None,
        }
    }

    /// Whether the engine owes the run an event about it.
    pub(super) fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::Working | Phase::Checking { running: true, .. })
    }

    /// The nodes that it waits for.
    pub(super) fn awaited(&self) -> &[usize] {
        match (&self.joined, &self.children) {
            (Some(merge), _) => std::slice::from_ref(merge),
            (None, Some(children)) => children,
            (None, None) => &self.needs,
        }
    }

    /// Where it goes on after a wait.
    pub(super) fn take_up(&mut self) -> Phase {
        match self.postponed.take() {
            Some(next) => {
                self.setback = None;
                Phase::Checking { next, running: false }
            }
            None if self.is_unexamined => Phase::Checking { next: 0, running: false },
            None if self.work().is_none() && self.merge.is_none() => Phase::Waiting,
            None => Phase::Ready,
        }
    }

    /// Makes it wait for another visit. Its output stays, for the steps that run before it again.
    pub(super) fn reopen(&mut self) {
        self.holds.retain(|hold| hold.kind != HoldKind::Diverted);
        self.seat.builds_on.clear();
        let visited = self.has_begun() && self.phase != Phase::Ended(Outcome::Bypassed);
        *self = Self {
            visit: self.visit + u32::from(visited),
            output: self.output.take(),
            holds: std::mem::take(&mut self.holds),
            check_holds: std::mem::take(&mut self.check_holds),
            output_time: self.output_time,
            usage: self.usage,
            models: std::mem::take(&mut self.models),
            repeats: std::mem::take(&mut self.repeats),
            answer: self.answer.take(),
            line: self.line.take(),
            item: self.item.take(),
            parent: self.parent,
            led_by: std::mem::take(&mut self.led_by),
            before: std::mem::take(&mut self.before),
            expansions: self.expansions,
            seat: std::mem::take(&mut self.seat),
            ..Self::new(self.key.clone(), self.planned.clone(), std::mem::take(&mut self.needs))
        };
    }
}
