mod sentences;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use wavelock_core::Run;
use wavelock_core::event::{Activity, Event};
use wavelock_core::remote::Dispatch;
use wavelock_engine::Entry;

use self::sentences::describe;
use crate::text::shorten;

/// How many lines of a failure the progress shows. `wave logs` shows them all.
const BRIEF_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What an agent said
    Message,
    /// A tool call, as the agent reported it
    Tool,
    /// The answer to an agent's hook
    Permission,
    /// A request through the broker
    Network,
    /// What was done on the forge
    Forge,
    /// What was posted on the board
    Board,
    /// A call to the model, and what it cost
    Cost,
    Check,
    /// How the run and its steps progress
    State,
}

impl Kind {
    fn of(event: &Event) -> Self {
        match event {
            Event::Activity { activity, .. } => match activity {
                Activity::Said(_) | Activity::Notice(_) => Self::Message,
                Activity::Tool { .. } => Self::Tool,
                Activity::Permission { .. } => Self::Permission,
                Activity::Network { .. } => Self::Network,
                Activity::Forge(_) => Self::Forge,
                Activity::Remote(_) => Self::State,
                Activity::ModelCall { .. } | Activity::Spent(_) => Self::Cost,
            },
            Event::AttemptEnded { failure: None, usage, .. } if usage.microdollars > 0 => Self::Cost,
            Event::CheckStarted { .. } | Event::CheckEnded { .. } => Self::Check,
            Event::Posted { .. } => Self::Board,
            _ => Self::State,
        }
    }
}

/// One event, in words.
#[derive(Serialize)]
pub struct LogLine {
    timestamp: Timestamp,
    pipeline_id: String,
    state: String,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    persona: Option<String>,
    message: String,
    simulated: bool,
    event: Event,
}

impl LogLine {
    pub fn new(run: &Run, entry: &Entry) -> Self {
        let (state, message) = describe(run, &entry.event);
        let key = entry.event.at().map(|at| &at.key);
        Self {
            timestamp: entry.time,
            pipeline_id: run.start().run.clone(),
            state,
            kind: Kind::of(&entry.event),
            step_id: key.map(ToString::to_string),
            persona: key.and_then(|key| Some(run.node(key)?.step.agent()?.persona.clone())),
            message,
            simulated: run.start().simulated,
            event: entry.event.clone(),
        }
    }

    /// Whether it says something to a person, rather than only to the state machine.
    pub fn is_telling(&self) -> bool {
        let is_gathering = self.step_id.as_ref().is_some_and(|id| {
            id.starts_with("+result") && !id.ends_with("+merge") && !id.ends_with("+final")
        });
        !self.message.is_empty()
            && (!is_gathering || matches!(self.event, Event::Parked { .. } | Event::Answered { .. }))
    }

    /// Whether it puts something to a person.
    pub fn needs_person(&self) -> bool {
        match &self.event {
            Event::Posted { record } => record.waits_for_person(),
            event => matches!(event, Event::Parked { .. }),
        }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn is_refusal(&self) -> bool {
        use Activity::{Network, Permission};
        matches!(&self.event, Event::Activity { activity: Permission { refusal, .. } | Network { refusal, .. }, .. } if refusal.is_some())
    }

    pub fn is_progress(&self) -> bool {
        let is_routine = match &self.event {
            Event::Activity { activity: Activity::ModelCall { status, .. }, .. } => *status == 200,
            Event::Activity { activity: Activity::Remote(Dispatch::Sent { .. }), .. } => true,
            _ => matches!(self.kind, Kind::Permission | Kind::Network | Kind::Cost) && !self.is_refusal(),
        };
        !is_routine
            && self.is_telling()
            && !matches!(
                self.event,
                Event::RunEnded { .. } | Event::CheckStarted { .. } | Event::Published { .. }
            )
    }

    pub fn is_error(&self) -> bool {
        self.state.ends_with("failed") || self.is_refusal()
    }

    pub fn full(&self) -> String {
        self.with(&self.message)
    }

    pub fn brief(&self) -> String {
        let lines: Vec<_> = self.message.lines().collect();
        if matches!(self.kind, Kind::Message | Kind::Tool) {
            self.with(&shorten(&self.message, 160))
        } else if lines.len() > BRIEF_LINES {
            // A test runner puts its verdict last.
            self.with(&[&[lines[0], "…"], &lines[lines.len() + 2 - BRIEF_LINES..]].concat().join("\n"))
        } else {
            self.full()
        }
    }

    /// Later lines are set off, so that no output can pass for an event.
    fn with(&self, message: &str) -> String {
        let time = self.timestamp.to_zoned(TimeZone::system()).strftime("%H:%M:%S").to_string();
        let step = self.step_id.as_ref().map(|step| format!("{step}: ")).unwrap_or_default();
        format!("{time} {step}{}", message.trim_end().replace('\n', "\n         | "))
    }
}
