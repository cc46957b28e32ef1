//! A step's `loop`.

use wavelock_core::plan::{Action, Condition, Expansion, Loop};
use wavelock_core::{Part, Template};

use super::calls::Surroundings;
use super::compiler::Compiler;
use super::graph::Graph;
use super::templates::{Field, Scope};
use crate::yaml::{Data, Node};

const MAX_ROUNDS: f64 = 1000.0;

impl Compiler<'_> {
    pub(super) fn repeat(&mut self, scope: &Scope) -> Option<Action> {
        let (outer, step) = (self.graph, self.graph.steps[scope.step].node);
        let node = step.get("loop");
        // The step's own pipeline runs first in each round, under the step's id.
        let own = step.entries().iter().filter(|(key, _)| {
            matches!(key.text(), Some("id" | "pipeline" | "input" | "input_ref" | "config"))
        });
        let own = Node { span: step.span.clone(), data: Data::Map(own.cloned().collect()) };
        let nodes: Vec<_> = step
            .get("pipeline")
            .is_set()
            .then_some(&own)
            .into_iter()
            .chain(node.get("steps").items())
            .collect();
        if nodes.is_empty() && !node.is_faulty() && !node.get("steps").is_faulty() {
            self.errors.add(
                &node.span,
                "this loop has nothing to repeat",
                "add `steps`, or give the step a `pipeline`",
            );
        }
        let earlier = outer.ancestors(scope.step);
        let graph = Graph::of_loop(
            &Vec::from_iter(earlier.iter().map(|index| outer.steps[*index].id)),
            &nodes,
            self.errors,
        );
        let outputs = earlier.iter().map(|index| self.outputs[*index].clone()).collect();
        let around = Surroundings { has_item: self.has_item(scope.step), ..self.surroundings(scope) };
        let pipeline = self.pipeline;
        let (body, made) = Compiler { outputs, ..self.inner(pipeline, &graph, around) }.routine();
        self.outputs[scope.step] = made;

        let rounds = node
            .get("max_iterations")
            .positive()
            .or(self.around.max_cycles)
            .filter(|rounds| *rounds <= MAX_ROUNDS);
        if rounds.is_none() && !node.get("max_iterations").is_faulty() {
            self.errors.add(
                &node.span,
                "this loop has no usable limit",
                format!("set `max_iterations`, from 1 to {MAX_ROUNDS}"),
            );
        }
        let mut inner: Vec<_> = body.steps.iter().collect();
        let mut ids = vec![outer.steps[scope.step].id.to_string()];
        while let Some(step) = inner.pop() {
            ids.push(step.id.clone());
            inner.extend(step.inner());
        }
        let until = self.condition(
            node.get("until"),
            &Scope { inner: ids, paths: scope.paths.clone(), ..Scope::of(scope.step) },
        );
        Some(Action::Expand(Expansion::Loop(Loop { body, rounds: rounds? as u32, until })))
    }

    /// A value that is to be `true`, `done` or `yes`; or one compared with fixed text, in the braces or after them.
    fn condition(&mut self, node: &Node, scope: &Scope) -> Option<Condition> {
        let written = node.text()?;
        let comparison = ["==", "!="].into_iter().find_map(|sign| Some((sign, written.split_once(sign)?)));
        let (text, one_of) = match comparison {
            None => (written.into(), ["true", "done", "yes"].map(String::from).into()),
            Some((_, (left, right))) => {
                let is_open = left.matches("{{").count() > left.matches("}}").count();
                let right =
                    if is_open { right.trim_end().strip_suffix("}}").unwrap_or(right) } else { right };
                if ["{{", "}}", "&&", "||", "==", "!="].iter().any(|more| right.contains(more)) {
                    self.errors.add(
                        &node.span,
                        "`until` can make one comparison, with fixed text",
                        "write it like `{{ STEP.output.verdict == 'pass' }}`",
                    );
                }
                (
                    format!("{}{}", left.trim(), if is_open { "}}" } else { "" }),
                    vec![right.trim().trim_matches(['\'', '"']).into()],
                )
            }
        };
        let Template(parts) = self
            .expand(&Node { span: node.span.clone(), data: Data::Text(text) }, Field::Value, scope)?
            .template;
        if !parts.iter().any(|part| matches!(part, Part::Value(_))) && comparison.is_some() {
            self.errors.add(
                &node.span,
                "this comparison is the same in every round",
                "put the variable in `{{ }}`",
            );
        }
        Some(Condition { text: Template(parts), one_of, is_negated: matches!(comparison, Some(("!=", _))) })
    }
}
