use std::fmt;

use serde::{Deserialize, Serialize};

/// A step's place in a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepKey {
    /// The expansions that led to the step, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    pub step: String,
}

impl StepKey {
    /// Whether it is the step with this name, or one that that step runs.
    pub fn is_within(&self, name: &str) -> bool {
        self.to_string()
            .strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#']))
    }

    /// One of the plan's own steps, which no other step runs.
    pub fn top(step: impl Into<String>) -> Self {
        Self { path: Vec::new(), step: step.into() }
    }

    pub fn sibling(&self, step: impl Into<String>) -> Self {
        Self { path: self.path.clone(), step: step.into() }
    }
}

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.iter().try_for_each(|parent| write!(f, "{parent}/"))?;
        f.write_str(&self.step)
    }
}

/// One try at one visit to a step. Both count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptKey {
    #[serde(flatten)]
    pub key: StepKey,
    pub visit: u32,
    pub attempt: u32,
}
