//! What every language compiles to. A plan is validated, and frozen when its run starts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::approval::Gate;
use crate::budget::Limit;
use crate::evidence::{Mutation, TestRules};
use crate::{Digest, Pattern, Policy, RelPath, Script, Template};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub description: String,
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
}

impl Plan {
    pub fn add_text(&mut self, text: impl Into<String>) -> Digest {
        let text = text.into();
        let digest = Digest::of(&text);
        self.texts.insert(digest.clone(), text);
        digest
    }

    /// All steps, those of sub-plans included.
    pub fn all_steps(&self) -> Vec<&Step> {
        fn visit<'a>(steps: &'a [Arc<Step>], found: &mut Vec<&'a Step>) {
            for step in steps {
                found.push(step);
                if let Action::Expand { steps } = &step.action {
                    visit(steps, found);
                }
            }
        }
        let mut found = Vec::new();
        visit(&self.steps, &mut found);
        found
    }

    /// Every executor that a step may come to use.
    pub fn executors(&self) -> impl Iterator<Item = &Executor> {
        self.all_steps()
            .into_iter()
            .flat_map(|step| step.agent().into_iter().chain(step.reviews().map(|review| &review.agent)))
            .flat_map(|agent| &agent.executors)
    }

    /// Whether any agent's work may be played by the local runtime instead of a model.
    pub fn is_simulated(&self) -> bool {
        self.executors().any(|executor| matches!(executor.runtime, Runtime::Local(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Never contains `/` or `+`, which the engine uses in the names of expanded steps and merges.
    pub id: String,
    pub needs: Vec<String>,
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
}

impl Step {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

    /// A step that needs nothing, may change nothing and gets one attempt.
    pub fn new(id: impl Into<String>, action: Action) -> Self {
        Self {
            id: id.into(),
            needs: Vec::new(),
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
        }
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
    /// Runs a sub-plan, and hands on the merged work of its steps.
    Expand {
        steps: Vec<Arc<Step>>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub persona: String,
    /// Never empty. Each retry moves on to the next, and the last is kept.
    pub executors: Vec<Executor>,
    pub system_prompt: Digest,
    pub prompt: Template,
    /// How long it may go without output or traffic.
    pub stall_timeout: Duration,
}

impl Agent {
    pub const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Executor {
    pub runtime: Runtime,
    /// The runtime's own default if absent. `PROVIDER/MODEL` names the provider too.
    pub model: Option<String>,
    /// Set if the project pins which of the user's accounts pays.
    pub account: Option<Account>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Account {
    /// An API key or a gateway's token.
    Key,
    /// The subscription that the user is logged in to.
    Login,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Claude,
    Codex,
    Opencode {
        program: String,
    },
    Gemini,
    /// Any program: the prompt is its stdin, and its stdout the final message.
    Command {
        program: String,
        args: Vec<String>,
    },
    /// Needs no model. Attempt `n` plays scene `n`, or the last; without scenes it writes placeholders.
    Local(Vec<Scene>),
}

impl Runtime {
    /// For all but `Local`, also the program that is run.
    pub fn name(&self) -> &str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode { program } | Self::Command { program, .. } => program,
            Self::Local(_) => "local",
        }
    }
}

/// What the local runtime does in one attempt, in place of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    /// Shell code. If it exits non-zero, so does the agent.
    pub run: String,
    /// The final message.
    pub say: String,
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

/// Neither field refers to an artifact, so both are known when the run starts.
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
    /// In the workspace; never its root.
    pub target: RelPath,
    pub writable: bool,
}

/// An earlier step's artifact, put into this step's workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    pub on_failure: OnCheckFailure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    JsonSchema {
        subject: Subject,
        schema: Digest,
    },
    NonEmptyFile {
        subject: Subject,
    },
    /// Run on the captured commit, in a fresh workspace that holds the whole project.
    TestSuite {
        script: Script,
        dir: RelPath,
        timeout: Duration,
        rules: TestRules,
    },
    /// On the files that the run has changed.
    Mutation {
        mutation: Mutation,
        timeout: Duration,
    },
    Review(Box<Review>),
}

/// Another persona's judgement of a step's work. Nothing that it changes is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Its prompt is the criteria, and may be empty.
    pub agent: Agent,
    /// Tools, network and limits. It may write nothing.
    pub policy: Policy,
    pub timeout: Duration,
}

impl CheckKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::JsonSchema { .. } => "json_schema",
            Self::NonEmptyFile { .. } => "non_empty_file",
            Self::TestSuite { .. } => "test_suite",
            Self::Mutation { .. } => "mutation",
            Self::Review(_) => "review",
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::JsonSchema { subject, .. } | Self::NonEmptyFile { subject } => Some(subject),
            Self::TestSuite { .. } | Self::Mutation { .. } | Self::Review(_) => None,
        }
    }
}

/// What a check reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One of the step's own artifacts, by name.
    Artifact(String),
    /// A file in the workspace that is not a declared artifact.
    File(Template),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnCheckFailure {
    #[default]
    Fail,
    Warn,
    /// Warn, and leave out the remaining checks.
    SkipRest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub max_attempts: u32,
    pub backoff: Backoff,
    pub base_delay: Duration,
    pub max_delay: Duration,
    pub exhausted: Exhausted,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 1,
            backoff: Backoff::Linear,
            base_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(60),
            exhausted: Exhausted::Fail,
        }
    }
}

impl Retry {
    /// The wait before the `attempt`th try, counting from 1.
    pub fn delay_before(&self, attempt: u32) -> Duration {
        let factor = match self.backoff {
            Backoff::Fixed => 1,
            Backoff::Linear => attempt,
            Backoff::Exponential => 2u32.saturating_pow(attempt.saturating_sub(1)),
        };
        self.base_delay.saturating_mul(factor).min(self.max_delay)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backoff {
    Fixed,
    Linear,
    Exponential,
}

/// What happens when a step has no attempt left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exhausted {
    /// Stop the run.
    Fail,
    /// Skip this step and its dependents; the run can still succeed.
    Skip,
    /// Skip its dependents, let the other steps finish, then fail the run.
    Continue,
    /// Wait for a person to put the work right.
    Ask,
}

/// Leads back to this step or one before it, which runs again on top of this step's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub on_success: bool,
    pub to: String,
}
