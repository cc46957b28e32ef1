//! What the journal knows of work that is done on other machines.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// Which workers a run is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    /// Any, if absent.
    pub platform: Option<String>,
    /// A worker that is silent for this long is lost.
    pub patience: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatch {
    /// The attempt or check is about to be queued. The ticket names its order among the run's files.
    Sent {
        ticket: Digest,
        queue: String,
    },
    Taken(Worker),
    /// The worker's reports up to this number are in the journal.
    Heard(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Worker {
    pub name: String,
    pub sandbox: String,
}

/// An attempt or check that is with the workers. It goes on whether or not anyone drives the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Errand {
    pub ticket: Digest,
    pub heard: u64,
}
