//! Whether a person watches over a run, and how a deploy is judged.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::plan::{Action, CheckKind, Expansion, Plan, Step};
use crate::{Policy, Topic};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Oversight,
    DarkFactory,
}

impl Mode {
    pub const NAMES: [&str; 2] = ["oversight", "dark-factory"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Oversight, Self::DarkFactory].into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name))
    }
}

/// A check on the environment that a step has worked on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub environment: String,
    /// Shell code that succeeds if the environment is sound.
    pub command: String,
    /// Shell code for when it is not.
    pub rollback: Option<String>,
    /// For each of the two.
    pub timeout: Duration,
}

/// The id of the gate at which a person lets this deploy step start.
pub fn gate_before(step: &str) -> String {
    format!("{step}.approval")
}

impl Step {
    /// How many of its first checks validate an environment.
    pub fn validations(&self) -> usize {
        self.checks.iter().take_while(|check| matches!(check.kind, CheckKind::Validation(_))).count()
    }

    /// Changes this step, its reworks, and all that it may run.
    pub fn throughout(&mut self, change: &mut impl FnMut(&mut Step)) {
        change(self);
        let inner: Vec<_> = match &mut self.action {
            Action::Expand(Expansion::Call(call)) => {
                call.cases.iter_mut().flat_map(|(_, routine)| &mut routine.steps).collect()
            }
            Action::Expand(Expansion::Each(each)) => vec![&mut each.body],
            Action::Expand(Expansion::Loop(repeat)) => repeat.body.steps.iter_mut().collect(),
            _ => Vec::new(),
        };
        for step in inner.into_iter().chain(&mut self.reworks) {
            Arc::make_mut(step).throughout(change);
        }
    }
}

impl Plan {
    /// A rehearsal must not touch a real environment, least of all roll one back.
    pub fn withhold_environments(&mut self) {
        for step in self.steps.iter_mut().map(Arc::make_mut) {
            step.throughout(&mut |step| {
                if step.policy.environment.is_some() {
                    step.policy.clear_reach();
                    step.checks.retain(|check| !matches!(check.kind, CheckKind::Validation(_)));
                }
            });
        }
    }
}

impl Policy {
    /// Takes away its hosts and variables.
    pub fn clear_reach(&mut self) {
        (self.network, self.env) = Default::default();
        self.reasons.retain(|reason| !matches!(reason.topic, Topic::Network | Topic::Environment));
    }
}
