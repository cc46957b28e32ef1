//! The run state machine.
//!
//! [`Run::decide`] says what should happen next, as an event. Once that is in the journal,
//! [`Run::apply`] folds it into the state and returns the effect to carry out, whose result comes back
//! as another event. Reading a stored run uses `apply` alone, so it never depends on today's decisions.

mod answers;
mod apply;
mod decide;
mod inputs;
mod join;
mod node;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use node::{Node, Phase};

use crate::budget::{Limit, Usage};
use crate::event::{Start, Status, Verdict};
use crate::evidence::TestPhase;
use crate::forge::Deed;
use crate::plan::{CheckKind, Plan, Step};
use crate::{AttemptKey, Commit, StepKey, StoredArtifact, Work};

/// Work for the engine. Each but `Ask` and `StopWork` is answered by one event.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Attempt {
        at: AttemptKey,
        from: Work,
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
    Published,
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
}

impl Run {
    pub fn new(plan: Arc<Plan>, start: Start) -> Self {
        let mut run = Self {
            plan: plan.clone(),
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
        };
        run.add_steps(&[], &plan.steps, &[]);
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
        let unreached = self.status == Some(Status::Failed) && self.nodes.iter().any(Node::is_unreached_gate);
        self.error.as_deref().or(unreached.then_some("A gate was never reached, so nothing is published."))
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
                matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.phase != Some(TestPhase::Red))
                    && matches!(verdict, Verdict::Passed | Verdict::Doubtful(_))
            })
        };
        self.nodes.iter().any(|node| node.work().is_some_and(|work| work.commit == commit) && passed(node))
    }

    pub fn landed(&self) -> Option<&Commit> {
        self.landed.as_ref()
    }

    /// What the run has done on the forge, oldest first.
    pub fn deeds(&self) -> &[(AttemptKey, Deed)] {
        &self.deeds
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

    /// An artifact of the step that `reader` knows as `step`.
    pub fn artifact(&self, reader: &StepKey, step: &str, name: &str) -> Option<&StoredArtifact> {
        self.node(&reader.sibling(step))?.output.as_ref()?.artifacts.get(name)
    }

    /// Adds a plan's steps. Those that need nothing in it need `outer` instead.
    fn add_steps(&mut self, path: &[String], steps: &[Arc<Step>], outer: &[usize]) -> Vec<usize> {
        let add = |step: &Arc<Step>| {
            let key = StepKey { path: path.to_vec(), step: step.id.clone() };
            let needs = match step.needs.as_slice() {
                [] => outer.to_vec(),
                needs => needs.iter().map(|need| self.index[&key.sibling(need)]).collect(),
            };
            self.add_node(Node::new(key, step.clone(), needs))
        };
        steps.iter().map(add).collect()
    }

    fn add_node(&mut self, node: Node) -> usize {
        self.index.insert(node.key.clone(), self.nodes.len());
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}
