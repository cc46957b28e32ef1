//! What the engine learned from running a project's tests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a `test_suite` check asks beyond an exit code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestRules {
    /// Tests that already failed on the run's starting commit may go on failing.
    pub tolerate_base_failures: bool,
    /// The step may change tests without a hold. The record says so.
    pub may_rewrite_tests: bool,
    pub phase: Option<TestPhase>,
    /// It stands in for the full suite, which is among the final checks.
    #[serde(default)]
    pub is_quick: bool,
    /// Gives a JSON array of the names of tests that must be seen to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_tests: Option<crate::Template>,
    /// The change is held unless more tests pass than on the base.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_tests: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestPhase {
    /// The step adds tests, and the engine must see them fail.
    Red,
    /// The tests that this earlier step added must be unchanged, and pass.
    Green { red: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mutation {
    /// `cargo-mutants`, `stryker` or `mutmut`; found from the project if absent.
    pub tool: Option<String>,
    /// The share of mutants that the tests must catch, in percent.
    pub threshold: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// One line for people and for the record.
    pub summary: String,
    /// Tests that failed, and passed when run again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
    /// The new tests that a test-first step was seen to fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub red: Vec<String>,
    /// The check changed the work, as a formatter does, and later checks are made on this commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amended: Option<crate::Commit>,
    /// Files that the check made for later steps.
    #[serde(default, skip_serializing_if = "crate::Files::is_empty")]
    pub derived: crate::Files,
    /// Artifacts that the check made, in place of any that the agent gave.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, crate::StoredArtifact>,
    /// The work goes on, but the check did not pass it: it was simulated, or its error is forgiven.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waived: bool,
}

impl Evidence {
    pub fn saying(summary: String) -> Self {
        Self { summary, ..Self::default() }
    }
}
