//! Looks for events in a step's own log.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::AttemptKey;
use wavelock_core::event::{Activity, Event, Verdict};
use wavelock_core::plan::Logged;

use super::Judged;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct EventCheck(pub(super) Vec<Logged>);

impl EventCheck {
    pub(super) fn run(&self, workshop: &Workshop, at: &AttemptKey) -> Result<Judged> {
        let (journal, mut missing) = (workshop.journal()?, self.0.clone());
        journal.catch_up(&mut journal.find(Some(&workshop.run))?, |_, entry| {
            let is_own = entry.event.at().is_some_and(|other| other.key == at.key);
            if let Some((state, text)) = worded(&entry.event).filter(|_| is_own) {
                missing.retain(|wanted| wanted.state != state || !text.contains(&wanted.contains));
            }
            Ok(())
        })?;
        let describe =
            |Logged { state, contains }: &Logged| format!("no `{state}` event that holds {contains:?}");
        let missing: Vec<_> = missing.iter().map(describe).collect();
        Ok(match missing.is_empty() {
            true => Verdict::Passed.into(),
            false => Verdict::Failed(format!("the step's log has {}", missing.join(", and "))).into(),
        })
    }
}

/// An event's state, and the text that it carries.
fn worded(event: &Event) -> Option<(&'static str, String)> {
    Some(match event {
        Event::AttemptStarted { .. } => ("running", String::new()),
        Event::RetryScheduled { .. } => ("retrying", String::new()),
        // This check's own complaint quotes what it looks for.
        Event::CheckEnded { kind, .. } if kind == "event_contains" => return None,
        Event::AttemptEnded { failure: Some(failure), .. } => ("attempt_failed", failure.message.clone()),
        Event::CheckEnded { kind, verdict: Verdict::Failed(reason), .. } => {
            ("contract_failed", format!("{kind} failed: {reason}"))
        }
        Event::CheckEnded { kind, verdict: Verdict::Passed, evidence, .. } => {
            let learned = evidence.as_ref().map_or("", |evidence| &evidence.summary);
            ("contract_passed", format!("{kind} passed: {learned}"))
        }
        Event::Activity { activity, .. } => (
            "stream_activity",
            match activity {
                Activity::Said(text) | Activity::Notice(text) => text.clone(),
                Activity::Tool { name, target } => format!("{name} {target}"),
                Activity::Network { destination, refusal: None } => destination.clone(),
                Activity::Forge(deed) => deed.to_string(),
                _ => return None,
            },
        ),
        _ => return None,
    })
}

impl Workshop {
    /// A connection beside the driver's own.
    pub(crate) fn journal(&self) -> Result<crate::Journal> {
        crate::Engine { host: self.host.clone(), repo: self.repo.clone() }.journal()
    }
}
