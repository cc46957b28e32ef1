//! What a project has run at the turning points of a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Policy;
use crate::plan::{CheckKind, Plan, Review};

/// A regular expression for `$NAME` or `${NAME}` in an address.
pub const VARIABLE: &str = r"\$(?:\{(\w+)\}|(\w+))";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub name: String,
    pub moment: Moment,
    pub task: Task,
    /// Its refusal fails the step.
    pub is_blocking: bool,
    /// An error is forgiven. A refusal never is.
    pub fails_open: bool,
    pub timeout: Duration,
    /// What it may reach, and the user's variables that it gets.
    pub policy: Policy,
}

/// On a step, the three that are about a run stand for the called pipeline that the step belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    RunStart,
    RunCompleted,
    RunFailed,
    StepStart,
    StepCompleted,
    StepFailed,
    StepRetrying,
    ContractValidated,
    ArtifactCreated,
    WorkspaceCreated,
}

impl Moment {
    pub fn is_about_run(self) -> bool {
        matches!(self, Self::RunStart | Self::RunCompleted | Self::RunFailed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Shell code.
    Command(String),
    /// An address, which may refer to the variables that the hook gets.
    Post(String),
    Judge(Box<Review>),
}

impl Plan {
    /// The hooks of the run and of every step. One that several steps share comes more than once.
    pub fn all_hooks(&self) -> impl Iterator<Item = &Hook> {
        let of_steps = self.all_steps().into_iter().flat_map(|step| {
            let checking = step.checks.iter().filter_map(|check| match &check.kind {
                CheckKind::Hook(hook) => Some(&**hook),
                _ => None,
            });
            step.hooks.iter().chain(checking)
        });
        self.hooks.iter().chain(of_steps)
    }

    /// The hooks that ask a model.
    pub fn judges(&self) -> impl Iterator<Item = &Review> {
        self.all_hooks().filter_map(|hook| match &hook.task {
            Task::Judge(review) => Some(&**review),
            _ => None,
        })
    }
}
