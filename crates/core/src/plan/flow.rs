//! What follows a success or a failure.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
