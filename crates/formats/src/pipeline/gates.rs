//! Steps that wait: for a person, the clock or the forge.

use std::collections::HashSet;
use std::time::Duration;

use wavelock_core::Template;
use wavelock_core::approval::{Choice, Gate, Leads};
use wavelock_core::forge::{Watch, Watched};
use wavelock_core::plan::{Action, Step};

use super::compiler::Compiler;
use super::graph::Graph;
use super::step::Kind;
use super::templates::{Field, Scope};
use crate::diagnostics::printable;
use crate::yaml::Node;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_WATCH: Duration = Duration::from_secs(60 * 60);
const DEFAULT_QUESTION: &str = "Approve the work so far?";

/// The keys of a step that does work.
const IDLE_KEYS: &[&str] = &[
    "exec",
    "script",
    "handover",
    "review",
    "may_rewrite_tests",
    "memory",
    "adapter",
    "model",
    "fallbacks",
    "permissions",
    "write",
    "confine_to",
    "sandbox",
    "budget",
    "pipeline",
    "iterate",
    "strategy",
    "concurrency",
    "loop",
    "branch",
    "aggregate",
    "mcp",
];

/// A step's dependencies, with each gate or conditional step among them replaced by its own.
pub(super) fn producers(graph: &Graph<'_>, step: usize) -> Vec<usize> {
    let (mut found, mut seen) = (Vec::new(), HashSet::from([step]));
    let mut pending: Vec<_> = graph.steps[step].dependencies.iter().rev().collect();
    while let Some(&next) = pending.pop() {
        let vertex = &graph.steps[next];
        match (seen.insert(next), matches!(Kind::of(vertex.node), Kind::Gate | Kind::Conditional)) {
            (true, true) => pending.extend(vertex.dependencies.iter().rev()),
            (true, false) => found.push(next),
            (false, _) => {}
        }
    }
    found
}

impl Compiler<'_> {
    pub(super) fn gate(&mut self, step: &Node, scope: &Scope) -> Step {
        let node = step.get("gate");
        if !node.is_set() {
            self.errors.add(&step.span, "this gate step has no `gate`", "add `gate: {type: approval}`");
        }
        self.refuse_idle_keys(step);
        let (id, kind, timeout) =
            (self.graph.steps[scope.step].id, node.get("type").text(), node.get("timeout").duration());
        let mut template = |key| Some(self.expand(node.get(key), Field::Value, scope)?.template);
        let subject = match kind {
            Some("pr_merge") => template("pr_number").map(Watched::Merge),
            Some("ci_pass") => Some(Watched::Ci(template("branch"))),
            Some("timer") => None,
            _ => return Step::new(id, Action::Gate(self.approval(node, scope))),
        };
        let interval =
            node.get("interval").duration().filter(|own| !own.is_zero()).unwrap_or(DEFAULT_INTERVAL);
        let watch = subject.map(|subject| Watch { subject, repo: template("repo"), interval });
        let needed = match kind {
            Some("timer") => "timeout",
            Some("pr_merge") => "pr_number",
            _ => "type",
        };
        if node.get("auto").is_true() {
            return Step::new(id, Action::Pass);
        } else if !node.get(needed).is_set() {
            self.errors.add(&node.span, format!("this gate has no `{needed}`"), format!("add `{needed}`"));
        }
        let timeout = timeout.filter(|own| !own.is_zero() || watch.is_none()).unwrap_or(DEFAULT_WATCH);
        Step { timeout, ..Step::new(id, Action::Wait(watch)) }
    }

    fn approval(&mut self, node: &Node, scope: &Scope) -> Gate {
        let question = self.expand(node.get("prompt").or(node.get("message")), Field::Prompt, scope);
        let choices = self.choices(node.get("choices"), scope.step);
        let default = node.get("default").text().map(printable);
        let is_complete =
            !node.get("choices").is_faulty() && choices.len() == node.get("choices").items().len();
        if let Some(key) =
            default.as_deref().filter(|key| is_complete && !choices.iter().any(|choice| choice.key == *key))
        {
            let suggestion = "use the `key` of one of its `choices`";
            self.errors.add(
                &node.get("default").span,
                format!("this gate has no choice `{key}`"),
                suggestion,
            );
        }
        Gate {
            question: question.map_or_else(|| Template::text(DEFAULT_QUESTION), |text| text.template),
            choices,
            default,
            auto: node.get("auto").is_true(),
        }
    }

    fn refuse_idle_keys(&mut self, step: &Node) {
        for (name, value) in step.entries().iter().filter(|(_, value)| value.is_set()) {
            let key = name.text().unwrap_or_default();
            if IDLE_KEYS.contains(&key) {
                let suggestion = "remove it, or move it to a step before or after the gate";
                self.errors.add(&name.span, format!("a gate does not use `{key}`"), suggestion);
            } else if let Some(kind) = value.text().filter(|kind| key == "type" && *kind != "gate") {
                let message = format!("a step of type `{kind}` cannot be a gate");
                self.errors.add(&value.span, message, "remove either `type` or `gate`");
            }
        }
    }

    fn choices(&mut self, list: &Node, gate: usize) -> Vec<Choice> {
        let (mut choices, mut taken) = (Vec::new(), HashSet::new());
        for node in list.items() {
            let leads = self.leads(node.get("target"), gate);
            let Some(key) = node.get("key").text().map(printable) else { continue };
            if !taken.insert(key.clone()) {
                let message = format!("an earlier choice has the key `{key}` too");
                self.errors.add(&node.get("key").span, message, "give each choice its own key");
            }
            choices.push(Choice {
                key,
                label: printable(node.get("label").text().unwrap_or_default()),
                leads,
            });
        }
        choices
    }

    fn leads(&mut self, target: &Node, gate: usize) -> Leads {
        match target.text() {
            Some("_fail") => Leads::ToRejection,
            None | Some("_complete") => Leads::On,
            Some(id) => match self.errors.keep(self.graph.resolve(target)).flatten() {
                Some(step) if self.graph.steps[step].is_outside => {
                    self.errors.add(
                        &target.span,
                        "a gate in a loop cannot lead out of it",
                        "name a step of the loop",
                    );
                    Leads::On
                }
                Some(step) if self.graph.is_ancestor(step, gate) || self.graph.has_edges && step < gate => {
                    Leads::Back(id.into())
                }
                _ => Leads::On,
            },
        }
    }
}
