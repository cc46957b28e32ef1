//! What is put to a person, and what they answer.

use serde::{Deserialize, Serialize};

use crate::budget::Limit;
use crate::{AttemptKey, Commit, Template};

/// A step that waits for a person.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub question: Template,
    /// May be empty: approving, sending back and rejecting are always possible.
    pub choices: Vec<Choice>,
    /// The key of the choice that is taken when nobody is asked.
    pub default: Option<String>,
    /// Nobody is asked. The answer is recorded as automatic.
    pub auto: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub key: String,
    pub label: String,
    pub leads: Leads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leads {
    On,
    /// To a step that the gate depends on, directly or not.
    Back(String),
    ToRejection,
}

impl Choice {
    pub fn answer(&self, note: &str) -> Answer {
        let note = if note.is_empty() { self.label.clone() } else { format!("{}: {note}", self.label) };
        match &self.leads {
            Leads::On => Answer::Approve { note },
            Leads::Back(step) => Answer::SendBack { to: step.clone(), note },
            Leads::ToRejection => Answer::Refuse(note),
        }
    }
}

/// A doubtful change. The run goes on, but nothing is published until a person approves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub kind: HoldKind,
    /// One line for each file or test concerned.
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldKind {
    Tests,
    /// A protected file that the step's `write` list names.
    Protected,
    /// A file outside the step's scope, for which the agent asked.
    Exception,
    /// A write to the forge that the step has no right to make alone.
    Forge,
    /// An agent claims work that left no trace.
    Unproven,
    /// A route took work on from a failure, past a check or a gate.
    Diverted,
}

impl HoldKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Tests => "changed tests",
            Self::Protected => "protected files",
            Self::Exception => "exception to the write scope",
            Self::Unproven => "work claimed but not seen",
            Self::Diverted => "work that went on after a failure",
            Self::Forge => "actions on the forge",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// The step's own gate.
    Gate,
    /// At the end of the run: may the held changes be published?
    Holds,
    /// The reviewer in this check still refuses, or gave no verdict.
    Review { check: usize, findings: String },
    /// No agent could mend the work, for this reason.
    Repair(String),
    /// The step cannot go on within this limit.
    Budget(Limit),
    /// The account has no credit, its rate limit keeps coming back, or the machine is at fault.
    Quota(String),
}

impl Question {
    /// Whether `wave approve` can answer it.
    pub fn takes_approval(&self) -> bool {
        matches!(self, Self::Gate | Self::Holds | Self::Review { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve {
        note: String,
    },
    /// The step, and all after it, run again on top of the work.
    SendBack {
        to: String,
        note: String,
    },
    Refuse(String),
    /// A person mended the work in this commit. The step's checks still run on it.
    Mended(Commit),
}

/// Who answered, and what they had before them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub by: String,
    /// No person answered. Such an answer never releases a hold.
    pub automatic: bool,
    /// The evidence, as it was shown.
    pub shown: String,
    /// The person's signed statement.
    pub seal: Option<String>,
    /// When a person answered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub time: String,
}

/// An approval that stands. Rework before its gate removes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub at: AttemptKey,
    pub question: Question,
    /// The work that was at the gate.
    pub commit: Commit,
    pub note: String,
    pub witness: Witness,
}
