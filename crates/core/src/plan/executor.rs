//! What carries out an agent's work.

use serde::{Deserialize, Serialize};

use crate::tuning::Tuning;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Executor {
    pub runtime: Runtime,
    /// The runtime's own default if absent. `PROVIDER/MODEL` names the provider too.
    pub model: Option<String>,
    /// Set if the project pins which of the user's accounts pays.
    pub account: Option<Account>,
    pub tuning: Tuning,
}

impl Executor {
    /// What is run, for all but the local runtime.
    pub fn program(&self) -> &str {
        self.tuning.command.first().map_or(self.runtime.name(), String::as_str)
    }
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
