//! The run state machine.
//!
//! [`Run::decide`] says what should happen next, as an event. Once that is in the journal,
//! [`Run::apply`] folds it into the state and returns the effect to carry out, whose result comes back
//! as another event. Reading a stored run uses `apply` alone, so it never depends on today's decisions.

mod agenda;
mod answers;
mod apply;
mod decide;
mod errands;
mod expansion;
mod failure;
mod inputs;
mod join;
mod lookup;
mod node;
mod reopening;
mod revisions;
mod routes;
mod unattended;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub use node::{Node, Phase};
pub use revisions::{Note, Superseded};

use crate::budget::{Limit, Usage};
use crate::event::{Continuation, Outcome, Start, Status, Verdict};
use crate::evidence::TestPhase;
use crate::forge::Deed;
use crate::plan::{CheckKind, Plan};
use crate::{AttemptKey, Commit, Digest, Line, StepKey, Work};

/// Work for the engine. Each but `Ask` and `StopWork` is answered by one event.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Attempt {
        at: AttemptKey,
        from: Work,
    },
    /// Look up the branch that the step names.
    Locate {
        at: AttemptKey,
    },
    Merge {
        at: AttemptKey,
        onto: Work,
        parts: Vec<Work>,
    },
    Check {
        at: AttemptKey,
        index: usize,
    },
    Sleep {
        at: AttemptKey,
        delay: Duration,
    },
    Ask {
        at: AttemptKey,
    },
    Publish(Vec<Work>),
    /// End every attempt and check that is under way.
    StopWork,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    Steps,
    /// The nodes from this index on gather the results.
    Gathering(usize),
    Publishing(usize),
    Published(usize),
}

#[derive(Clone, Debug)]
pub struct Run {
    plan: Arc<Plan>,
    start: Start,
    nodes: Vec<Node>,
    index: HashMap<StepKey, usize>,
    /// The commits that each commit was built on.
    parents: HashMap<Commit, Vec<Commit>>,
    /// Counts outputs, so that a later file replaces an earlier one.
    clock: u64,
    stage: Stage,
    /// How the run will end, once nothing is under way.
    stopping: Option<Status>,
    status: Option<Status>,
    error: Option<String>,
    results: Vec<Work>,
    landed: Option<Commit>,
    cleaned: bool,
    set_limits: Vec<(Option<StepKey>, Limit)>,
    deeds: Vec<(AttemptKey, Deed)>,
    /// The branches that steps have named so far.
    lines: HashMap<String, Line>,
    /// Those of them whose names are the same for every item.
    shared_lines: HashSet<String>,
    /// The final messages of the steps that are in a thread, oldest first.
    answers: Vec<(usize, Digest)>,
    continuations: Vec<Continuation>,
    agenda: agenda::Agenda,
    notes: Vec<Note>,
    superseded: Vec<Superseded>,
}

impl Run {
    pub fn new(plan: Arc<Plan>, start: Start) -> Self {
        let mut run = Self {
            plan: plan.clone(),
            superseded: Vec::new(),
            notes: start.notes.clone(),
            start,
            nodes: Vec::new(),
            index: HashMap::new(),
            parents: HashMap::new(),
            clock: 0,
            stage: Stage::Steps,
            stopping: None,
            status: None,
            error: None,
            results: Vec::new(),
            landed: None,
            cleaned: false,
            set_limits: Vec::new(),
            deeds: Vec::new(),
            lines: HashMap::new(),
            shared_lines: HashSet::new(),
            answers: Vec::new(),
            continuations: Vec::new(),
            agenda: Default::default(),
        };
        for index in run.add_steps(&[], &plan.steps) {
            if let Some(line) = run.start.step_lines.get(&run.nodes[index].key.step) {
                run.place(index, line.clone());
            }
        }
        run
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn start(&self) -> &Start {
        &self.start
    }

    /// The plan's steps and the merges between them.
    pub fn steps(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !node.gathers)
    }

    pub fn node(&self, key: &StepKey) -> Option<&Node> {
        self.index.get(key).map(|&index| &self.nodes[index])
    }

    /// How the run ended; nothing while it is under way or after a crash.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Why the run failed, if no step did.
    pub fn error(&self) -> Option<&str> {
        let unreached = self.status == Some(Status::Failed) && self.top().any(Node::is_unreached_gate);
        self.error.as_deref().or(unreached.then_some("A gate was never reached, so nothing is published."))
    }

    /// The step whose check found that there is nothing to do, which ends a run with nothing published.
    pub fn declined(&self) -> Option<&Node> {
        let is_declined =
            |node: &&Node| node.phase == Phase::Ended(Outcome::Declined) && !self.contains_decline(node);
        self.nodes.iter().find(is_declined).filter(|_| self.status != Some(Status::Failed))
    }

    /// Each time that a person took the run further, oldest first.
    pub fn continuations(&self) -> &[Continuation] {
        &self.continuations
    }

    /// The line with this name, if a step has named it.
    pub fn line(&self, name: &str) -> Option<&Line> {
        self.lines.get(name)
    }

    /// The result branches. The last is the one that lands.
    pub fn results(&self) -> &[Work] {
        &self.results
    }

    /// Whether a `test_suite` check passed on exactly this commit.
    pub fn was_tested(&self, commit: &str) -> bool {
        let passed = |node: &Node| {
            let mut results = node.step.checks.iter().zip(&node.verdicts);
            results.any(|(check, verdict)| {
                matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.phase != Some(TestPhase::Red) && !rules.is_quick)
                    && matches!(verdict, Verdict::Passed | Verdict::Doubtful(_))
            })
        };
        // A wave's reviewer can add nothing to the work but its report.
        let only_reports = |node: &Node| {
            node.step.policy.write.is_empty()
                && node.step.checks.iter().any(|check| matches!(check.kind, CheckKind::Claims(_)))
                && node
                    .input
                    .as_ref()
                    .is_some_and(|input| input.commit != commit && self.was_tested(&input.commit))
        };
        let mut makers =
            self.nodes.iter().filter(|node| node.work().is_some_and(|work| work.commit == commit));
        makers.any(|node| passed(node) || only_reports(node))
    }

    pub fn landed(&self) -> Option<&Commit> {
        self.landed.as_ref()
    }

    /// What the run has done on the forge, oldest first.
    pub fn deeds(&self) -> &[(AttemptKey, Deed)] {
        &self.deeds
    }

    /// Whether it is at work or waits, so that an answer can still reach it.
    pub fn is_open(&self) -> bool {
        matches!(self.status(), None | Some(Status::Waiting)) && !self.is_cleaned()
    }

    pub fn is_cleaned(&self) -> bool {
        self.cleaned
    }

    /// The limits that a person has set for this run and that apply to `step`, the latest last.
    pub fn set_limits(&self, step: &StepKey) -> impl Iterator<Item = Limit> {
        let applying =
            self.set_limits.iter().filter(move |(only, _)| only.as_ref().is_none_or(|only| only == step));
        applying.map(|(_, limit)| *limit)
    }

    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.nodes.iter().for_each(|node| total += node.usage);
        total
    }

    /// The nodes that no other runs.
    fn top(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.parent.is_none())
    }

    fn add_node(&mut self, node: Node) -> usize {
        self.index.insert(node.key.clone(), self.nodes.len());
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}
