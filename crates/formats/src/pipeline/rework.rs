//! Steps that are `rework_only`. One is no step of the plan, but a form that the step which names it turns into.

use std::sync::Arc;

use wavelock_core::plan::{Check, Injection, OnCheckFailure, Retry, Step};

use super::compiler::Compiler;
use super::{contracts, retry};
use crate::yaml::Node;

/// The `rework_step` values that a step uses, each once, in the order of its `reworks`.
pub(super) fn targets(step: &Node) -> Vec<&Node> {
    let asking = [step.get("retry")].into_iter().chain(contracts::of(step));
    let mut names: Vec<&Node> = Vec::new();
    for name in asking.filter_map(|asker| target(step, asker)) {
        if !names.iter().any(|known| known.text() == name.text()) {
            names.push(name);
        }
    }
    names
}

fn target<'a>(step: &'a Node, asker: &'a Node) -> Option<&'a Node> {
    let name = asker.get("rework_step").or(step.at("retry.rework_step"));
    (asker.get("on_failure").text() == Some("rework") && name.text().is_some()).then_some(name)
}

/// The place among the step's `reworks` of the one that its `retry` or one of its contracts asks for.
pub(super) fn index(step: &Node, asker: &Node) -> Option<usize> {
    let name = target(step, asker)?.text();
    targets(step).iter().position(|known| known.text() == name)
}

impl Compiler<'_> {
    /// `reworks` are the graph's `rework_only` steps, with their places in it.
    pub(super) fn add_reworks(&mut self, index: usize, step: &mut Step, reworks: &[(usize, Step)]) {
        let node = self.graph.steps[index].node;
        let (asks, named) = (node.at("retry.on_failure"), node.at("retry.rework_step"));
        if asks.text() == Some("rework") && !named.is_set() {
            self.errors.add(
                &asks.span,
                "`rework` needs a `rework_step`",
                "name a step that has `rework_only: true`",
            );
        } else if asks.text() == Some("rework") && !step.is_process() {
            let message = "a rework would go past the checks and gates of the steps that this one runs";
            self.errors.add(
                &asks.span,
                message,
                "give the rework to one of those steps, or use `max_attempts`",
            );
        } else if named.text().is_some() && !targets(node).iter().any(|used| used.text() == named.text()) {
            self.errors.add(&named.span, "nothing asks for this rework", "add `on_failure: rework`");
        }
        if let Some((_, needed)) =
            reworks.iter().find(|(other, _)| self.graph.steps[index].needs.contains(other))
        {
            let message = format!("this step needs `{}`, which runs only as a rework", needed.id);
            self.errors.add(&node.get("id").span, message, "name the step that it reworks instead");
        }
        let mut forms = Vec::new();
        for (place, name) in targets(node).into_iter().enumerate() {
            let Some(found) = self.errors.keep(self.graph.resolve(name)).flatten() else { continue };
            let Some((_, rework)) =
                reworks.iter().find(|(other, rework)| *other == found && rework.is_process())
            else {
                self.errors.add(
                    &name.span,
                    "a rework must be an agent's or a command's step with `rework_only: true`",
                    "add that key, and give it a `persona` or a `script`",
                );
                continue;
            };
            let is_late = |need: &&usize| **need != index && !self.graph.is_ancestor(**need, index);
            if let Some(late) = self.graph.steps[found]
                .dependencies
                .iter()
                .find(is_late)
                .map(|late| self.graph.steps[*late].id)
            {
                let message = format!("this rework needs `{late}`, which this step does not wait for");
                self.errors.add(&name.span, message, format!("add `{late}` to this step's `dependencies`"));
            }
            let asking =
                contracts::of(node).iter().filter(|contract| self::index(node, contract) == Some(place));
            let rounds = asking
                .filter_map(|contract| contract.get("max_retries").positive())
                .fold(0.0, f64::max) as u32;
            let retry = Retry {
                max_attempts: rework.retry.max_attempts.max(rounds),
                exhausted: retry::when_given_up(node),
                ..rework.retry.clone()
            };
            let failure_file = Some(self.in_layout(&format!("artifacts/review_feedback_{}.json", step.id)));
            forms.push(Arc::new(Step { retry, failure_file, ..merged(step, rework) }));
        }
        step.reworks = forms;
    }
}

/// The rework does the work, and answers to the step's checks before its own.
fn merged(step: &Step, rework: &Step) -> Step {
    let mut form = Step {
        needs: step.needs.clone(),
        links: step.links.clone(),
        hooks: step.hooks.clone(),
        ..rework.clone()
    };
    form.checks.clear();
    for (place, check) in step.checks.iter().chain(&rework.checks).enumerate() {
        let on_failure = match check.on_failure {
            OnCheckFailure::Rework(_) => OnCheckFailure::Fail,
            other => other,
        };
        let check = Check { on_failure, ..check.clone() };
        if place < step.checks.len() || !form.checks.contains(&check) {
            form.checks.push(check);
        }
    }
    let is_own = |name: &str| rework.artifacts.iter().any(|own| own.name == name);
    form.artifacts.splice(0..0, step.artifacts.iter().filter(|artifact| !is_own(&artifact.name)).cloned());
    // The step may have failed before it made what its rework asks for.
    let asked = rework.inputs.iter().map(|input| Injection { required: false, ..input.clone() });
    form.inputs = step
        .inputs
        .iter()
        .cloned()
        .chain(asked.filter(|input| !step.inputs.iter().any(|known| known.paths == input.paths)))
        .collect();

    form
}
