//! How a run ended, each gate's result, and the quality figures. A figure's meaning must never change.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use wavelock_core::claims::Claims;
use wavelock_core::event::{Event, Verdict};
use wavelock_core::plan::CheckKind;
use wavelock_core::{Node, Phase, Run};

use super::board;
use super::replay::Recording;

/// The codes with which a gate says that the documentation lags behind the work.
const DRIFT: [&str; 3] = ["doc-impact-gap", "doc-closure-open", "component-current-level-stale"];

/// Nothing for a check that was broken off.
pub(super) fn word(verdict: &Verdict) -> Option<&'static str> {
    Some(match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed(_) => "failed",
        Verdict::Doubtful(_) => "held",
        Verdict::Refused(_) => "refused",
        Verdict::Undecided(_) => "undecided",
        Verdict::Postponed(_) | Verdict::Stopped => return None,
    })
}

pub(super) fn of(record: &Recording) -> Value {
    let (mut run, mut gates, mut tally) = (record.run.clone(), Vec::new(), Tally::default());
    for (_, event) in &record.events {
        run.apply(event);
        tally.count(&run, event);
        if let Event::CheckEnded { at, kind, verdict, .. } = event {
            gates.extend(word(verdict).map(|result| {
                json!({"step": at.key.to_string(), "visit": at.visit, "attempt": at.attempt, "check": kind, "result": result})
            }));
        }
    }
    let ending = |node: &Node| match node.phase {
        Phase::Ended(outcome) => (node.key.to_string(), json!(outcome)),
        _ => (node.key.to_string(), Value::Null),
    };
    let steps: serde_json::Map<_, _> = run.steps().map(ending).collect();
    let posts = record.events.iter().filter_map(|(_, event)| match event {
        Event::Posted { record } => Some(&**record),
        _ => None,
    });
    let figures = [board::figures(posts), tally.figures(&run)];
    let quality: serde_json::Map<_, _> =
        figures.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
    json!({"status": run.status(), "steps": steps, "gates": gates, "quality": quality})
}

#[derive(Default)]
struct Tally {
    launches: usize,
    launched: HashSet<String>,
    by_role: BTreeMap<String, usize>,
    by_executor: BTreeMap<String, usize>,
    fallbacks: usize,
    drift: usize,
    /// Whether the final reviewer passed the work, each time that it gave a verdict.
    final_verdicts: HashSet<bool>,
}

impl Tally {
    fn count(&mut self, run: &Run, event: &Event) {
        let Some(node) = event.at().and_then(|at| run.node(&at.key)) else { return };
        match event {
            Event::AttemptStarted { .. } => {
                let Some((agent, executor)) = node.step.agent().zip(node.executor()) else { return };
                self.launches += 1;
                self.fallbacks += usize::from(agent.executors.first() != Some(executor));
                if !self.launched.insert(node.key.to_string()) {
                    *self.by_role.entry(agent.persona.clone()).or_default() += 1;
                    *self.by_executor.entry(executor.runtime.name().into()).or_default() += 1;
                }
            }
            Event::CheckEnded { verdict: Verdict::Failed(why), .. } => {
                self.drift += usize::from(DRIFT.iter().any(|code| why.starts_with(code)));
            }
            Event::CheckEnded {
                kind, verdict: verdict @ (Verdict::Passed | Verdict::Refused(_)), ..
            } if kind == "cont_qa" => {
                self.final_verdicts.insert(*verdict == Verdict::Passed);
            }
            _ => {}
        }
    }

    fn figures(&self, run: &Run) -> Value {
        let is_proof =
            |kind: &CheckKind| matches!(kind, CheckKind::Claims(it) if matches!(**it, Claims::Work(_)));
        let proved = |node: &Node| {
            let index = node.step.checks.iter().position(|check| is_proof(&check.kind))?;
            Some(node.verdicts.get(index) == Some(&Verdict::Passed))
        };
        let proofs: Vec<_> = run.steps().filter_map(proved).collect();
        json!({
            "documentation_drift": self.drift,
            "proof_completeness": share(proofs.iter().filter(|is_met| **is_met).count(), proofs.len()),
            "relaunches_by_role": self.by_role,
            "relaunches_by_executor": self.by_executor,
            "fallbacks": self.fallbacks,
            "fallback_rate": share(self.fallbacks, self.launches),
            "cont_qa_reversed": self.final_verdicts.len() > 1,
        })
    }
}

/// Rounded, so that it reads back as it was written.
fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| (1000.0 * part as f64 / whole as f64).round() / 1000.0)
}
