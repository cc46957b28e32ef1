//! What every language compiles to. A plan is validated, and frozen when its run starts.

mod check;
mod course;
mod executor;
mod expansion;
mod flow;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::check::*;
pub use self::course::*;
pub use self::executor::*;
pub use self::expansion::*;
pub use self::flow::*;
use crate::approval::Gate;
use crate::budget::Limit;
use crate::forge::{Forge, Rights, Watch};
use crate::hook::Hook;
use crate::kit::{Kit, Requirements};
use crate::service::Service;
use crate::setup::Setup;
use crate::{Digest, Pattern, Policy, RelPath, Script, Template, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub description: String,
    /// What it was compiled from, if that is one file which can be compiled again.
    pub file: Option<String>,
    /// Every step comes after the steps it needs.
    pub steps: Vec<Arc<Step>>,
    /// What no step may change.
    pub protected: Vec<Pattern>,
    /// Persona prompts and schemas, by content hash.
    pub texts: BTreeMap<Digest, String>,
    /// How many steps may work at once.
    pub max_parallel: usize,
    /// The limits that the project sets on a run and on a day.
    pub limits: Vec<Limit>,
    /// The user is told when the run has cost this many microdollars.
    pub warn_at: Option<u64>,
    /// Reviewed fixtures, to which a step may add what looks like a secret.
    pub allowed_secrets: Vec<Pattern>,
    pub setup: Setup,
    pub services: Vec<Service>,
    pub requirements: Requirements,
    pub forge: Option<Forge>,
    /// Those that are about the run as a whole.
    pub hooks: Vec<Hook>,
    /// Run once on work that is about to ship, after which its steps' own checks have passed.
    pub final_checks: Vec<Check>,
    /// How many checks may run project code at once.
    pub max_checks: Option<usize>,
    pub skips_commit_hooks: bool,
    /// The steps that the user left out of this run.
    pub left_out: Vec<String>,
    /// With this, its file compiles to the same steps again.
    #[serde(default)]
    pub course: Course,
    pub breaker: Breaker,
    /// What `Value::Docs` refers to.
    pub docs: Vec<crate::library::Docs>,
    /// What the language that made the plan wants back when the run ends. The engine never reads it.
    pub label: serde_json::Value,
    /// The results that the pipeline names.
    pub outputs: Vec<(String, Value)>,
    #[serde(default)]
    pub board: crate::board::Charter,
    #[serde(default)]
    pub mode: crate::mode::Mode,
    /// The product's own files, whatever their names suggest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_tests: Vec<Pattern>,
    /// Without a request its agents would have nothing to work on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_request: bool,
}

impl Plan {
    pub fn add_text(&mut self, text: impl Into<String>) -> Digest {
        let text = text.into();
        let digest = Digest::of(&text);
        self.texts.insert(digest.clone(), text);
        digest
    }

    /// All steps, those that others may run and their reworks included.
    pub fn all_steps(&self) -> Vec<&Step> {
        self.outline().into_iter().map(|(_, step)| step).collect()
    }

    /// The same, each with the ids that lead to it, joined by `/`.
    pub fn outline(&self) -> Vec<(String, &Step)> {
        fn visit<'a>(prefix: &str, step: &'a Step, found: &mut Vec<(String, &'a Step)>) {
            let name = format!("{prefix}{}", step.id);
            found.push((name.clone(), step));
            step.reworks.iter().for_each(|rework| visit(prefix, rework, found));
            match &step.action {
                Action::Expand(Expansion::Call(call)) if call.cases.len() > 1 => {
                    for (case, routine) in &call.cases {
                        routine.steps.iter().for_each(|step| visit(&format!("{name}[{case}]/"), step, found));
                    }
                }
                _ => step.inner().into_iter().for_each(|step| visit(&format!("{name}/"), step, found)),
            }
        }
        let mut found = Vec::new();
        self.steps.iter().for_each(|step| visit("", step, &mut found));
        found
    }

    /// Every executor that a step may come to use.
    pub fn executors(&self) -> impl Iterator<Item = &Executor> {
        self.all_steps()
            .into_iter()
            .flat_map(|step| step.agent().into_iter().chain(step.reviews().map(|review| &review.agent)))
            .chain(self.judges().map(|judge| &judge.agent))
            .flat_map(|agent| &agent.executors)
    }

    /// Whether any agent's work may be played by the local runtime instead of a model.
    pub fn is_simulated(&self) -> bool {
        self.executors().any(Executor::is_local)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Never contains `/` or `+`, which the engine uses in the names of expanded steps and merges.
    pub id: String,
    pub needs: Vec<String>,
    /// Those of them that it only waits for: it runs even if they fail and are skipped.
    pub soft_needs: Vec<String>,
    pub action: Action,
    pub workspace: Workspace,
    pub policy: Policy,
    pub inputs: Vec<Injection>,
    pub artifacts: Vec<Artifact>,
    pub checks: Vec<Check>,
    pub retry: Retry,
    /// For each attempt.
    pub timeout: Duration,
    /// The first that matches the step's outcome is taken.
    pub routes: Vec<Route>,
    pub max_visits: u32,
    /// No route is taken from it once it and the steps beside it have had this many visits in all.
    pub max_shared_visits: Option<u32>,
    /// It runs only if a route leads to it, or to a step that needs it.
    pub is_on_demand: bool,
    /// What it may turn into when it has failed: another agent or command, under the same checks.
    pub reworks: Vec<Arc<Step>>,
    /// For a rework: where it finds the failure as JSON.
    pub failure_file: Option<RelPath>,
    pub links: Vec<LinkSource>,
    pub forge: Rights,
    pub hooks: Vec<Hook>,
}

impl Step {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

    /// A step that needs nothing, may change nothing and gets one attempt.
    pub fn new(id: impl Into<String>, action: Action) -> Self {
        Self {
            id: id.into(),
            needs: Vec::new(),
            soft_needs: Vec::new(),
            action,
            workspace: Workspace::default(),
            policy: Policy::default(),
            inputs: Vec::new(),
            artifacts: Vec::new(),
            checks: Vec::new(),
            retry: Retry::default(),
            timeout: Self::DEFAULT_TIMEOUT,
            routes: Vec::new(),
            max_visits: 10,
            max_shared_visits: None,
            is_on_demand: false,
            reworks: Vec::new(),
            failure_file: None,
            links: Vec::new(),
            forge: Rights::default(),
            hooks: Vec::new(),
        }
    }

    /// The steps that it may run directly.
    pub fn inner(&self) -> Vec<&Arc<Step>> {
        if let Action::Expand(expansion) = &self.action { expansion.steps() } else { Vec::new() }
    }

    /// Whether it, or any step that it may run, is like this.
    pub fn holds(&self, test: fn(&Step) -> bool) -> bool {
        test(self) || self.inner().into_iter().any(|step| step.holds(test))
    }

    pub fn is_gate(&self) -> bool {
        matches!(self.action, Action::Gate(_))
    }

    /// Whether an attempt at it is a process in a workspace.
    pub fn is_process(&self) -> bool {
        matches!(self.action, Action::Agent(_) | Action::Command(_))
    }

    pub fn reviews(&self) -> impl Iterator<Item = &Review> {
        self.checks.iter().filter_map(|check| match &check.kind {
            CheckKind::Review(review) => Some(&**review),
            _ => None,
        })
    }

    pub fn agent(&self) -> Option<&Agent> {
        match &self.action {
            Action::Agent(agent) => Some(agent),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Agent(Agent),
    Command(Script),
    Gate(Gate),
    /// Waits, for at most the step's timeout, for something on the forge; with nothing to watch, for all of it.
    Wait(Option<Watch>),
    Derive(Derive),
    /// Runs other steps, and hands on their merged work.
    Expand(Expansion),
    /// Hands on what it is given. Without checks of its own, it fails if a route brought it a failure.
    Pass,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub persona: String,
    /// Never empty. Each retry moves on to the next, and the last is kept.
    pub executors: Vec<Executor>,
    /// The executors are ever stronger models of one runtime, so a rate limit is no reason to move on.
    pub escalates: bool,
    pub thread: Option<Thread>,
    pub system_prompt: Digest,
    pub prompt: Template,
    /// How long it may go without output or traffic.
    pub stall_timeout: Duration,
    pub kit: Kit,
}

/// Agents in one thread are told what the earlier ones answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub name: String,
    /// How much of each answer this agent is told.
    pub bytes_each: usize,
}

impl Agent {
    pub const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workspace {
    /// The whole project. On a `branch` the work starts from that branch, else `base`, else `HEAD`.
    Project { branch: Option<Branch> },
    /// Only these parts of the project, without history.
    Mounts(Vec<Mount>),
}

impl Default for Workspace {
    fn default() -> Self {
        Self::Project { branch: None }
    }
}

/// The first step to name a branch fixes where it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The run's own branch if absent.
    pub name: Option<Template>,
    pub base: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    /// In the project.
    pub source: Template,
    /// A JSON array of the only files in `source` to show. If it is not to be had, all are shown.
    pub only: Option<Value>,
    /// In the workspace; never its root.
    pub target: RelPath,
    pub writable: bool,
}

/// An earlier step's artifact, put into this step's workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    /// Each `../` in front leaves one called routine.
    pub step: String,
    pub artifact: String,
    /// Paths that flow. The prompt names the first.
    pub paths: Vec<RelPath>,
    /// An environment variable that holds the absolute form of the first path.
    pub variable: Option<String>,
    /// The step fails without it.
    pub required: bool,
    /// Checked before the step starts.
    pub schema: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    /// In the workspace. If absent or not written, the final message is the artifact.
    pub path: Option<Template>,
    /// As the user wrote it: `json`, `markdown` and so on. May be empty.
    pub kind: String,
    /// Commit the file although it lies in a directory that flows.
    pub commit: bool,
}

/// Where a step's output names something that the run's summary links to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkSource {
    /// Such as `pr` or `url`.
    pub kind: String,
    pub label: String,
    pub file: Template,
    /// JSON pointers, in which one `*` stands for each element. Without one, the file itself is meant.
    pub target_at: Option<String>,
    pub label_at: Option<String>,
}
