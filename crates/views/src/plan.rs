use serde::Serialize;
use wavelock_core::Pattern;
use wavelock_core::plan::{Action, Plan, Step, Workspace};

use super::simulated_mark;
use crate::text::{count, table};

/// What a run would do.
#[derive(Serialize)]
pub struct PlanView {
    pipeline: String,
    simulated: bool,
    steps: Vec<StepView>,
}

#[derive(Serialize)]
struct StepView {
    id: String,
    dependencies: Vec<String>,
    persona: Option<String>,
    runtime: String,
    model: Option<String>,
    writes: Vec<String>,
    artifacts: Vec<String>,
    checks: Vec<&'static str>,
    max_attempts: u32,
}

impl PlanView {
    pub fn new(plan: &Plan) -> Self {
        let view = |(id, step): (String, &Step)| {
            let only_reads = matches!(&step.workspace, Workspace::Mounts(mounts) if mounts.iter().all(|mount| !mount.writable));
            StepView {
                id,
                dependencies: step.needs.clone(),
                persona: step.agent().map(|agent| agent.persona.clone()),
                runtime: match &step.action {
                    Action::Agent(agent) => agent.executors[0].runtime.name(),
                    Action::Command(_) => "command",
                    Action::Gate(_) => "a person",
                    Action::Expand(_) => "its steps",
                    Action::Wait(_) | Action::Derive(_) | Action::Pass => "the engine",
                }
                .into(),
                model: step.agent().and_then(|agent| agent.executors[0].model.clone()),
                writes: step
                    .policy
                    .write
                    .iter()
                    .filter(|_| !only_reads)
                    .map(Pattern::as_str)
                    .map(String::from)
                    .collect(),
                artifacts: step.artifacts.iter().map(|artifact| artifact.name.clone()).collect(),
                checks: step.checks.iter().map(|check| check.kind.name()).collect(),
                max_attempts: step.retry.max_attempts,
            }
        };
        Self {
            pipeline: plan.name.clone(),
            simulated: plan.is_simulated(),
            steps: plan.outline().into_iter().map(view).collect(),
        }
    }

    pub fn text(&self) -> String {
        let or = |text: String, default: &str| if text.is_empty() { default.into() } else { text };
        let row = |step: &StepView| {
            [
                step.id.clone(),
                step.persona
                    .as_ref()
                    .map_or(step.runtime.clone(), |persona| format!("{persona} on {}", step.runtime)),
                or(step.dependencies.join(", "), "-"),
                or(step.writes.join(", "), "artifacts only"),
                or(step.checks.join(", "), "-"),
                step.max_attempts.to_string(),
            ]
        };
        let heading = ["STEP", "RUN BY", "AFTER", "MAY WRITE", "CHECKS", "ATTEMPTS"].map(String::from);
        let steps = table([heading].into_iter().chain(self.steps.iter().map(row)));
        format!(
            "{}{}: {}. Nothing was run.\n{steps}",
            self.pipeline,
            simulated_mark(self.simulated),
            count(self.steps.len(), "step")
        )
    }
}
