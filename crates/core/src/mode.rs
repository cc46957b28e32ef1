//! Whether a person watches over a run, and how a deploy is judged.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
