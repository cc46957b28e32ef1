//! Servers that run outside the sandbox for a step or a check.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::RelPath;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    /// Shell code. It stays in the foreground unless there is a `stop`.
    pub start: String,
    pub stop: Option<String>,
    /// Shell code that succeeds once the service can be used.
    pub ready: Option<String>,
    /// On the step's loopback.
    pub ports: Vec<u16>,
    /// For the step.
    pub env: Vec<(String, String)>,
    /// All of the project that the commands find in their directory, as it was when the run started.
    pub files: BTreeMap<RelPath, String>,
    /// How long it may take to be ready.
    pub timeout: Duration,
    /// It starts at the first connection.
    pub is_lazy: bool,
}
