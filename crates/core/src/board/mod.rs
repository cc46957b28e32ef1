//! The blackboard, on which agents and people tell, ask and answer each other.

mod charter;
mod triage;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::charter::{Charter, Member};
use crate::StepKey;

/// One version of a record. A change is posted as another with the same `id`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    pub kind: Kind,
    pub status: State,
    /// Where it was first posted. A dependency is on its owner's board too.
    pub board: String,
    pub lane: Option<String>,
    pub wave: Option<u32>,
    /// An agent's id or, from a terminal, the name that the person gave.
    pub agent_id: String,
    pub source: Source,
    /// The run and the step from which it came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepKey>,
    pub priority: String,
    pub summary: String,
    pub detail: String,
    /// Each is `agent:ID` or `capability:NAME`.
    pub targets: Vec<String>,
    /// Paths and components.
    pub artifact_refs: Vec<String>,
    pub depends_on: Vec<String>,
    /// The agents that must deal with it.
    pub assignees: Vec<String>,
    /// The agents whose paths or components it refers to.
    pub readers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency: Option<Dependency>,
    /// It was put to a person, at once or when no agent answered.
    pub is_ticket: bool,
    /// How it was closed.
    pub response: Option<Response>,
    /// Its author knows the response.
    pub is_heard: bool,
    /// The work with which an agent resolved it is in the working tree.
    pub has_landed: bool,
    /// Only in a run's copy: it was history when the run took it in, so nobody is told of it again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_past: bool,
    pub created_at: String,
    pub updated_at: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Request,
    Ack,
    Claim,
    Evidence,
    Decision,
    Blocker,
    Handoff,
    ClarificationRequest,
    OrchestratorGuidance,
    ResolvedByPolicy,
    HumanEscalation,
    HumanFeedback,
    IntegrationSummary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Open,
    Acknowledged,
    InProgress,
    Resolved,
    Closed,
    Superseded,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Agent,
    /// A person.
    Operator,
    /// The engine.
    Launcher,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub by: String,
    pub source: Source,
    pub text: String,
}

/// What one wave needs of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    pub owner_lane: String,
    pub owner_wave: u32,
    pub owner_board: String,
    /// Neither wave closes while it is open.
    pub required: bool,
}

/// Why a run cannot go on, and the command that would let it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blockage {
    pub code: &'static str,
    pub reason: String,
    pub remedy: String,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Acknowledged | Self::InProgress)
    }
}

impl Record {
    pub fn is_question(&self) -> bool {
        matches!(self.kind, Kind::ClarificationRequest | Kind::HumanEscalation | Kind::HumanFeedback)
    }

    /// Whether it asks for something, and does not only tell.
    pub fn asks(&self) -> bool {
        self.is_question() || matches!(self.kind, Kind::Request | Kind::Blocker)
    }

    pub fn is_blocking(&self) -> bool {
        self.status.is_open() && self.asks() && self.dependency.as_ref().is_none_or(|it| it.required)
    }

    pub fn waits_for_person(&self) -> bool {
        self.is_ticket && self.status.is_open() && !self.is_past
    }

    /// Whether an agent has done what it asks, in work that has not landed yet.
    pub fn is_under_way(&self) -> bool {
        !(self.has_landed || self.is_heard || self.is_question())
            && self.response.as_ref().is_some_and(|it| it.source == Source::Agent)
    }

    /// Whether it is a dependency whose work cannot be had yet.
    pub(crate) fn awaits_landing(&self) -> bool {
        self.dependency.is_some() && self.is_under_way()
    }

    /// Whether `board` asks another for it.
    pub fn is_outbound(&self, board: &str) -> bool {
        self.dependency.as_ref().is_some_and(|it| it.owner_board != board)
    }

    /// The command with which a person closes it.
    pub fn remedy(&self) -> String {
        match &self.dependency {
            Some(_) => format!("wave dep resolve --id {}", self.id),
            None if self.is_question() => format!("wave feedback respond --id {} --response …", self.id),
            None => format!("wave coord act resolve --id {}", self.id),
        }
    }
}

impl Source {
    /// Names the writer so that no agent can pass for a person.
    pub fn name(self, id: &str) -> String {
        match self {
            Self::Agent => format!("agent {id}"),
            Self::Operator => format!("a person ({id})"),
            Self::Launcher => "Wavelock".into(),
        }
    }
}

/// On one line.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, status) = (serde_json::json!(self.kind), serde_json::json!(self.status));
        let [kind, status] = [&kind, &status].map(|name| name.as_str().unwrap_or_default());
        write!(f, "{} ({status}) {kind} from {}", self.id, self.source.name(&self.agent_id))?;
        let to = if self.assignees.is_empty() { &self.targets } else { &self.assignees };
        match &self.dependency {
            Some(it) => write!(f, " of {} to {}", self.board, it.owner_board)?,
            None if self.is_ticket => write!(f, " to a person")?,
            None if !to.is_empty() => write!(f, " to {}", to.join(", "))?,
            None => {}
        }
        write!(f, ": {:?}", self.summary)
    }
}

impl fmt::Display for Blockage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blocked, {}: {}; {}", self.code, self.reason, self.remedy)
    }
}
