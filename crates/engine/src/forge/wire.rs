//! What passes between a step's stand-ins and the engine: a line of JSON, then bytes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavelock_core::Commit;

pub(super) const PATH: &str = "/wave/forge/";

/// The program that git runs to reach the remote, for `remote.origin.vcs = wave`.
pub(super) const GIT_HELPER: &str = "git-remote-wave";

/// Names a commit that the engine has, so that a push need not walk the history behind it.
pub(super) const START_VARIABLE: &str = "WAVE_START_COMMIT";

/// Lists the protected paths that are mounted read-only, one a line.
pub(super) const READ_ONLY_VARIABLE: &str = "WAVE_READ_ONLY_PATHS";

/// The most text in one command, all of which a person may have to read.
pub(super) const MAX_ORDER_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Ask {
    Run(Order),
    /// The pull request with this number, address or branch.
    Pull(String),
    List,
    Fetch(Vec<Commit>),
    /// Followed by a pack.
    Push {
        commit: Commit,
        target: String,
    },
}

/// A command for the forge's tool, with all that it would read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) args: Vec<String>,
    pub(super) files: BTreeMap<String, String>,
    /// The one that is checked out.
    pub(super) branch: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) code: u8,
    pub(super) stderr: String,
    #[serde(skip)]
    pub(super) stdout: Vec<u8>,
}

impl Answer {
    pub(super) fn of(stdout: impl Into<Vec<u8>>) -> Self {
        Self { stdout: stdout.into(), ..Self::default() }
    }

    pub(super) fn noting(self, note: &str) -> Self {
        Self { stderr: format!("Wavelock: {note}\n"), ..self }
    }
}

impl Order {
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.args.iter().chain(self.files.values()).chain([&self.branch]).map(String::as_str)
    }
}

pub(crate) fn frame(head: &impl Serialize, bytes: &[u8]) -> Result<Vec<u8>> {
    Ok([&serde_json::to_vec(head)?, &b"\n"[..], bytes].concat())
}

pub(crate) fn unframe<Head: DeserializeOwned>(frame: &[u8]) -> Result<(Head, &[u8])> {
    let end = frame.iter().position(|byte| *byte == b'\n').context("the message was cut short")?;
    Ok((serde_json::from_slice(&frame[..end])?, &frame[end + 1..]))
}
