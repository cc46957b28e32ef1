//! What came of playing a scenario.

use std::collections::BTreeMap;

use wavelock_core::approval::Question;
use wavelock_core::event::{Event, Status, Verdict};
use wavelock_core::{Node, Run, StepKey, Work};
use wavelock_engine::Entry;

pub(super) struct Played {
    pub(super) run: Run,
    /// The name of each step that started, each time.
    pub(super) route: Vec<String>,
    /// Each attempt's and each check's ending, with its step's name.
    pub(super) endings: Vec<(String, Event)>,
    /// How many answers were given, by their key.
    pub(super) answered: BTreeMap<String, usize>,
    /// The first start of each agent's step, by its place in the plan's outline.
    pub(super) starts: BTreeMap<usize, (Run, StepKey, Work)>,
}

impl Played {
    pub(super) fn note(&mut self, run: &Run, Entry { event, .. }: &Entry) {
        let Some(node) = event.at().and_then(|at| run.node(&at.key)) else { return };
        match event {
            Event::AttemptStarted { from, .. } if node.expansion().is_none() => {
                self.route.push(name_of(node));
                let place =
                    run.plan().all_steps().into_iter().position(|step| std::ptr::eq(step, &*node.step));
                if let Some(place) = place.filter(|_| node.step.agent().is_some()) {
                    self.starts.entry(place).or_insert_with(|| (run.clone(), node.key.clone(), from.clone()));
                }
            }
            Event::Expanded { .. } | Event::Parked { question: Question::Gate, .. } => {
                self.route.push(name_of(node))
            }
            Event::AttemptEnded { .. } | Event::CheckEnded { .. } => {
                self.endings.push((name_of(node), event.clone()))
            }
            _ => {}
        }
    }

    pub(super) fn result(&self) -> &'static str {
        match self.run.status() {
            _ if self.run.declined().is_some() => "declined",
            Some(Status::Completed) => "completed",
            Some(Status::Rejected) => "rejected",
            Some(Status::Waiting) => "waiting",
            Some(Status::Failed | Status::Cancelled) | None => "failed",
        }
    }

    /// What each failed attempt and check said, with its step's name.
    pub(super) fn failures(&self) -> impl Iterator<Item = (&str, &str)> {
        self.endings.iter().filter_map(|(name, event)| match event {
            Event::AttemptEnded { failure: Some(failure), .. } => Some((&**name, &*failure.message)),
            Event::CheckEnded {
                verdict: Verdict::Failed(why) | Verdict::Refused(why) | Verdict::Undecided(why),
                ..
            } => Some((name, why)),
            _ => None,
        })
    }

    /// A line for the checks that were waived, so that nobody takes them for passed.
    pub(super) fn unchecked(&self) -> Vec<String> {
        let waived = self.run.steps().flat_map(|node| {
            let waived = node.check_results().filter(|(_, result, _)| *result == "waived");
            waived.map(move |(kind, ..)| format!("{kind} of {}", node.key))
        });
        let waived = waived.collect::<Vec<_>>().join(", ");
        (!waived.is_empty())
            .then(|| format!("waived, since no scene plays it: {waived}"))
            .into_iter()
            .collect()
    }
}

/// A rework goes by its own id.
pub(super) fn name_of(node: &Node) -> String {
    if node.step.id == node.planned.id {
        node.key.to_string()
    } else {
        node.key.sibling(&node.step.id).to_string()
    }
}
