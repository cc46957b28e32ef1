use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use wavelock_core::Run;
use wavelock_core::event::{Activity, Answer, Event, Outcome, Question, Status, Verdict};
use wavelock_core::plan::OnCheckFailure;
use wavelock_engine::Entry;

use super::{name_of, simulated_mark};
use crate::terminal::shorten;

/// How many lines of a failure the progress shows. `wave logs` shows them all.
const BRIEF_LINES: usize = 12;

/// One event, in words.
#[derive(Serialize)]
pub(crate) struct LogLine {
    timestamp: Timestamp,
    pipeline_id: String,
    state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) step_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    persona: Option<String>,
    message: String,
    simulated: bool,
    event: Event,
}

impl LogLine {
    pub(crate) fn new(run: &Run, entry: &Entry) -> Self {
        let (state, message) = describe(run, &entry.event);
        let key = entry.event.at().map(|at| &at.key);
        Self {
            timestamp: entry.time,
            pipeline_id: run.start().run.clone(),
            state,
            step_id: key.map(ToString::to_string),
            persona: key.and_then(|key| Some(run.node(key)?.step.agent()?.persona.clone())),
            message,
            simulated: run.start().simulated,
            event: entry.event.clone(),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a log line is plain data")
    }

    /// Whether it says something to a person, rather than only to the state machine.
    pub(crate) fn is_telling(&self) -> bool {
        let is_gathering =
            self.step_id.as_ref().is_some_and(|id| id.starts_with("+result") && !id.ends_with("+merge"));
        !self.message.is_empty() && !is_gathering
    }

    pub(crate) fn is_progress(&self) -> bool {
        self.is_telling()
            && !matches!(
                self.event,
                Event::RunEnded { .. } | Event::CheckStarted { .. } | Event::Published { .. }
            )
    }

    pub(crate) fn is_error(&self) -> bool {
        self.state.ends_with("failed")
    }

    pub(crate) fn full(&self) -> String {
        self.with(&self.message)
    }

    pub(crate) fn brief(&self) -> String {
        let lines: Vec<_> = self.message.lines().collect();
        if matches!(self.event, Event::Activity { .. }) {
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

/// The event's state and its message.
fn describe(run: &Run, event: &Event) -> (String, String) {
    let start = run.start();
    let mark = simulated_mark(start.simulated);
    let step = event.at().and_then(|at| run.node(&at.key)).map(|node| &node.step);
    let (state, message) = match event {
        Event::RunStarted(_) => {
            let uncommitted = start
                .uncommitted()
                .map(|commit| format!(" plus your uncommitted work, as commit {commit:.12}"));
            (
                "started",
                format!(
                    "run {}{mark} starts from {:.12}{}",
                    start.run,
                    start.head,
                    uncommitted.unwrap_or_default()
                ),
            )
        }
        Event::RunResumed => ("resumed", format!("run {}{mark} resumes", start.run)),
        Event::CancelRequested => ("cancelling", "cancelling".into()),
        Event::AttemptStarted { at, .. } => {
            let agent = step.and_then(|step| step.agent());
            let who = agent
                .map_or("command".into(), |agent| format!("{} on {}", agent.persona, agent.runtime.name()));
            (
                "running",
                if at.attempt == 1 {
                    format!("started: {who}")
                } else {
                    format!("attempt {}: {who}", at.attempt)
                },
            )
        }
        Event::MergeStarted { .. } => ("merging", "merging parallel work".into()),
        Event::Activity { activity, .. } => (
            "stream_activity",
            match activity {
                Activity::Said(text) => format!("says: {text}"),
                Activity::Tool { name, target } => format!("{name} {target}"),
                Activity::Notice(text) => text.clone(),
            },
        ),
        Event::AttemptEnded { failure: Some(failure), .. }
            if failure.cause == wavelock_core::Cause::Stopped =>
        {
            ("stopped", "stopped".into())
        }
        Event::AttemptEnded { failure: Some(failure), .. } => ("attempt_failed", failure.message.clone()),
        Event::AttemptEnded { .. } => ("captured", String::new()),
        Event::CheckStarted { kind, .. } => ("validating", format!("check {kind} started")),
        Event::CheckEnded { kind, verdict: Verdict::Passed, .. } => {
            ("contract_passed", format!("check {kind} passed"))
        }
        Event::CheckEnded { kind, verdict: Verdict::Stopped, .. } => {
            ("stopped", format!("check {kind} stopped"))
        }
        Event::CheckEnded { kind, index, verdict: Verdict::Failed(reason), .. } => {
            let binds = step
                .and_then(|step| step.checks.get(*index))
                .is_none_or(|check| check.on_failure == OnCheckFailure::Fail);
            (
                "contract_failed",
                format!("{}check {kind} failed: {reason}", if binds { "" } else { "warning: " }),
            )
        }
        Event::RetryScheduled { delay_ms: 0, .. } | Event::RetryDue { .. } => ("retrying", String::new()),
        Event::RetryScheduled { delay_ms, .. } => {
            ("retrying", format!("trying again in {} s", *delay_ms as f64 / 1000.0))
        }
        Event::Expanded { .. } => ("expanded", "started".into()),
        Event::Rerouted { to, .. } => ("rerouted", format!("goes back to {to}")),
        Event::Parked { question: Question::Approve(text) | Question::Repair(text), .. } => {
            ("waiting", format!("needs a person: {text}"))
        }
        Event::Answered { by, answer: Answer::Proceed(commit), .. } => {
            ("answered", format!("{by} lets it go on from {commit:.12}"))
        }
        Event::Answered { by, answer: Answer::Refuse(reason), .. } => {
            ("answered", format!("{by} refused: {reason}"))
        }
        Event::StepEnded { outcome: Outcome::Blocked, .. } => {
            ("skipped", "skipped: a step that it needs did not complete".into())
        }
        Event::StepEnded { outcome, .. } => return (name_of(outcome), name_of(outcome)),
        Event::Gathering | Event::PublishStarted { .. } => ("publishing", String::new()),
        Event::Published { results } => (
            "published",
            results
                .iter()
                .map(|work| format!("branch {} is at {:.12}", work.branch(), work.commit))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        Event::PublishFailed { error } => ("publish_failed", error.clone()),
        Event::RunEnded { status: Status::Waiting } => {
            ("waiting", format!("run{mark} is waiting for a person"))
        }
        Event::RunEnded { status } => return (name_of(status), format!("run{mark} {}", name_of(status))),
        Event::LandStarted { .. } => ("landing", String::new()),
        Event::Landed { by, commit, .. } => ("landed", format!("{by} landed it as {commit:.12}")),
        Event::Cleaned => ("cleaned", "its files were cleaned away".into()),
    };
    (state.into(), message)
}
