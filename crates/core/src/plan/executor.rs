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
    /// Whether no model is behind it.
    pub fn is_local(&self) -> bool {
        matches!(self.runtime, Runtime::Local(_))
    }

    /// Whether it is local and has no scene to play.
    pub fn writes_placeholders(&self) -> bool {
        self.runtime == Runtime::Local(Vec::new())
    }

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
    /// Needs no model. Its `n`th start plays scene `n`, or the last; without scenes it writes placeholders.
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
    #[serde(default)]
    pub cue: Cue,
}

/// Who plays a scene. The scenes with one cue are played in turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    /// What it stands under in its script.
    pub key: String,
    /// How the step's name must end, in the sense of [`names`]. Empty for any.
    pub place: String,
    /// Which of the step's reviewers, from 1; 0 for its own agent.
    pub reviewer: usize,
}

/// Whether `key` is the end of a step's name. `*` in either is any one part, and `a` also stands for `a#2`.
pub fn names(key: &str, name: &str) -> bool {
    let mut parts = name.rsplit('/');
    key.rsplit('/').all(|wanted| {
        parts.next().is_some_and(|part| {
            wanted == "*" || part == "*" || part == wanted || part.split('#').next() == Some(wanted)
        })
    })
}
