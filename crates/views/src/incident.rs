//! What was refused or went amiss in a step, for the person who is asked about its work.

use wavelock_core::event::{Activity, Event};
use wavelock_core::{Cause, Failure, StepKey};

/// A concern that only the events tell of: its step, kind, title and detail.
pub type Incident = (StepKey, &'static str, &'static str, String);

pub fn incident(event: &Event) -> Option<Incident> {
    let (kind, title, detail) = match event {
        Event::Activity { activity, .. } => match activity {
            Activity::Permission { tool, target, refusal: Some(_) } => {
                ("refused", "tool calls", format!("{tool} {target}"))
            }
            Activity::Network { destination, refusal: Some(_) } => {
                ("refused", "network requests", destination.clone())
            }
            Activity::Notice(text) => ("warning", "notices", text.strip_prefix("warning: ")?.into()),
            _ => return None,
        },
        Event::AttemptEnded { failure: Some(Failure { cause: Cause::Policy(violations), .. }), .. } => {
            let paths: Vec<_> = violations.iter().map(|violation| violation.path.to_string()).collect();
            ("refused", "changes outside the step's limits, which were dropped", paths.join("\n"))
        }
        _ => return None,
    };
    Some((event.at()?.key.clone(), kind, title, detail))
}
