//! The views as JSON, with the further fields that scripts read.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use wavelock_core::budget::Usage;
use wavelock_core::event::{Activity, Event, Status, Verdict};
use wavelock_core::forge::Deed;
use wavelock_core::{Node, Run, StepKey};
use wavelock_engine::{Engine, Entry, History};

use wavelock_views::{LogLine, RunView};

pub(crate) fn run_status(engine: &Engine, history: &History) -> Value {
    let mut status = json!(RunView::new(engine, history));
    status["tokens_str"] = match history.run.usage().tokens() {
        few @ ..1000 => few.to_string(),
        more @ ..999_950 => format!("{:.1}k", more as f64 / 1e3),
        many => format!("{:.1}M", many as f64 / 1e6),
    }
    .into();
    status
}

/// Turns one run's events into JSON. It has to see them in order.
#[derive(Default)]
pub(crate) struct EventLines {
    /// When each step, and the run itself, was first heard of.
    began: HashMap<Option<StepKey>, Timestamp>,
}

impl EventLines {
    pub(crate) fn line(&mut self, run: &Run, entry: &Entry) -> Value {
        let key = entry.event.at().map(|at| at.key.clone());
        let node = key.as_ref().and_then(|key| run.node(key));
        let took = entry.time.as_millisecond() - self.began.entry(key).or_insert(entry.time).as_millisecond();
        let mut line = json!(LogLine::new(run, entry));
        let item = run.start().batch.as_ref().map(|_| &run.start().input);
        // No estimate is made, and scripts expect the key.
        add(&mut line, json!({"estimated_time_ms": 0, "work_item_id": item}));
        add(&mut line, details(run, node, &entry.event));
        let usage = match (&entry.event, node) {
            (Event::StepEnded { .. }, Some(node)) => node.usage,
            (Event::RunEnded { .. }, _) => run.usage(),
            _ => return line,
        };
        let Usage { tokens_in, tokens_out, .. } = usage;
        add(
            &mut line,
            json!({"duration_ms": took, "tokens_used": usage.tokens(), "tokens_in": tokens_in, "tokens_out": tokens_out}),
        );
        line
    }
}

fn details(run: &Run, node: Option<&Node>, event: &Event) -> Value {
    match event {
        Event::RunStarted(_) => json!({"total_steps": run.plan().steps.len()}),
        Event::AttemptStarted { .. } => node.and_then(Node::executor).map_or(
            Value::Null,
            |executor| json!({"adapter": executor.runtime.name(), "model": executor.model}),
        ),
        Event::Activity { activity: Activity::Tool { name, target }, .. } => {
            json!({"tool_name": name, "tool_target": target})
        }
        Event::AttemptEnded { failure: Some(failure), .. } => {
            json!({"failure_reason": failure.message, "failure_class": node.map(|node| node.class_of(failure))})
        }
        Event::CheckEnded { verdict: Verdict::Failed(reason), .. } => {
            json!({"failure_reason": reason})
        }
        Event::StepEnded { .. } => {
            let failure = node.and_then(|node| node.failure.as_ref());
            json!({
                "artifacts": node.into_iter().flat_map(deliverables).map(|mut one| one["path"].take()).collect::<Value>(),
                "failure_reason": failure.map(|failure| &failure.message),
                "failure_class": node.zip(failure).map(|(node, failure)| node.class_of(failure)),
            })
        }
        Event::RunEnded { status } => json!({
            "total_steps": run.steps().count(),
            "completed_steps": run.steps().filter(|node| node.is_completed()).count(),
            "recovery_hints": recovery_hints(&run.start().run, *status),
            "outcomes": outcomes(run),
        }),
        _ => Value::Null,
    }
}

fn outcomes(run: &Run) -> Value {
    let outputs = || run.steps().filter(|node| node.is_completed()).flat_map(|node| &node.output);
    let links = |kind: &str| {
        let links = outputs().flat_map(|output| &output.links).filter(|link| link.kind == kind);
        links.map(|link| json!({"label": link.label, "url": link.url})).collect::<Value>()
    };
    let pushed = run.deeds().iter().rev().find_map(|(_, deed)| match deed {
        Deed::Pushed { branch, .. } => Some(branch),
        _ => None,
    });
    json!({
        "pushed": pushed.is_some(),
        "remote_ref": pushed.cloned().unwrap_or_default(),
        "pull_requests": links("pr"),
        "issues": links("issue"),
        "deployments": links("deployment"),
        "branch": run.results().last().map(|work| work.branch()).unwrap_or_default(),
        "deliverables": run.steps().flat_map(deliverables).collect::<Value>(),
    })
}

fn deliverables(node: &Node) -> impl Iterator<Item = Value> {
    node.output.iter().flat_map(|output| &output.artifacts).map(|(name, artifact)| {
        let (path, step) =
            (artifact.path.as_ref().map_or(name.as_str(), |path| path.as_str()), node.key.to_string());
        json!({"type": "file", "name": name, "path": path, "description": artifact.kind, "step_id": step})
    })
}

fn recovery_hints(id: &str, status: Status) -> Option<Value> {
    let hint = |label, command, kind| json!({"label": label, "command": format!("wave {command} {id}"), "type": kind});
    matches!(status, Status::Failed | Status::Cancelled)
        .then(|| json!([hint("Go on", "resume", "resume"), hint("See what happened", "logs", "debug")]))
}

/// A field with no value is left out.
fn add(line: &mut Value, fields: Value) {
    if let (Value::Object(line), Value::Object(fields)) = (line, fields) {
        line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
}
