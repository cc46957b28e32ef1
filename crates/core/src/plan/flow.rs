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
    /// Go straight to the step's rework with this index.
    Rework(usize),
    /// There is nothing to do: end the run, publishing nothing, without calling that a failure.
    Decline,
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
    /// Go on with the step's rework with this index.
    Rework(usize),
}

/// Hands a step's work, and its failure if it failed, to others beside it. One that has run already runs
/// again, and so does all that followed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub when: When,
    pub to: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Success,
    /// The step has no attempt left. A fault in the set-up takes no route.
    Failure,
    /// A check's verdict is a refusal. The step itself is then not asked again.
    Refusal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// With none, the way simply ends here.
    Steps(Vec<String>),
    /// Those whose write scope covers a path that the failure names, or all if it names none.
    Owners(Vec<String>),
    /// There is no way on, so the step fails.
    Nowhere,
}

/// Gives up on a step that keeps failing in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breaker {
    pub limit: u32,
    /// The failures that end retries. Any failure ends a loop of routes.
    pub classes: Vec<FailureClass>,
}

impl Default for Breaker {
    fn default() -> Self {
        use FailureClass::{ContractFailure, Deterministic, TestFailure};
        Self { limit: 3, classes: vec![Deterministic, ContractFailure, TestFailure] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    Transient,
    Deterministic,
    ContractFailure,
    TestFailure,
    BudgetExhausted,
    Canceled,
}
