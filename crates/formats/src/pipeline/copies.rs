//! Steps that run once for each item: `iterate`, a matrix, and `concurrency`. And `aggregate`, which joins them.

use std::sync::Arc;

use wavelock_core::plan::{Action, Artifact, Derive, Each, Exhausted, Expansion, Order, Retry, Step};
use wavelock_core::{Part, Template, Value};

use super::artifacts::{Output, Outputs};
use super::compiler::Compiler;
use super::step::Kind;
use super::templates::{Field, Scope};
use super::variables::pointer;
use crate::files::relative;
use crate::yaml::Node;

const COLLECTED: &str = "collected-output";

/// The keys by which a step asks for copies.
fn asked(step: &Node) -> impl Iterator<Item = (&'static str, &Node)> {
    let keys = ["iterate", "strategy", "concurrency"].into_iter().map(|key| (key, step.get(key)));
    keys.filter(|(key, node)| {
        node.is_set() && !node.is_faulty() && (*key != "concurrency" || node.number() > Some(1.0))
    })
}

impl Compiler<'_> {
    pub(super) fn has_item(&self, step: usize) -> bool {
        self.around.has_item || asked(self.graph.steps[step].node).next().is_some()
    }

    /// From here on, what the step makes is the list of what its copies make.
    pub(super) fn note_copies(&mut self, step: usize) {
        let vertex = &self.graph.steps[step];
        if asked(vertex.node).next().is_some() {
            let path =
                Template::text(self.in_layout(&format!("output/{}-collected.json", vertex.id)).as_str());
            let artifact =
                Artifact { name: COLLECTED.into(), path: Some(path), kind: "json".into(), commit: false };
            self.outputs[step] = Outputs { declared: vec![Output::of(artifact)], is_complete: true };
        }
    }

    /// The step as it is, or one that runs copies of it.
    pub(super) fn copied(&mut self, index: usize, mut body: Step) -> Step {
        let (step, scope) = (self.graph.steps[index].node, Scope::of(index));
        let Some((key, node)) = asked(step).next() else { return body };
        if let Some((other, node)) = asked(step).nth(1) {
            self.errors.add(
                &node.span,
                format!("this step has both `{key}` and `{other}`"),
                "keep one of them",
            );
        }
        let limit = |key| node.get(key).positive().map(|count| count as usize);
        let field = |key| node.get(key).text().and_then(pointer);
        let (over, at_once, tolerance) = match key {
            "iterate" => {
                let is_parallel = node.get("mode").text() == Some("parallel");
                let tolerance = if node.get("on_failure").text() == Some("continue") {
                    Exhausted::Skip
                } else {
                    Exhausted::Fail
                };
                (
                    self.array(node.get("over"), &scope),
                    if is_parallel { limit("max_concurrent") } else { Some(1) },
                    tolerance,
                )
            }
            "strategy" => (
                self.items_source(node.get("items_source"), index),
                limit("max_concurrency"),
                Exhausted::Continue,
            ),
            _ => {
                let count = (node.number().unwrap_or_default() as usize).min(self.plan.max_parallel);
                (Some(Template::text(format!("{:?}", Vec::from_iter(1..=count)))), None, Exhausted::Fail)
            }
        };
        if field("item_id_key").is_none()
            && (field("dependency_key").is_some() || node.get("stacked").is_true())
        {
            self.errors.add(
                &node.span,
                "items can depend on each other only if they have ids",
                "add `item_id_key`",
            );
        }
        let order = field("item_id_key").map(|id| Order {
            id,
            needs: field("dependency_key"),
            is_stacked: node.get("stacked").is_true(),
        });

        // Whether the step as a whole may fail is no business of one copy's.
        let whole = super::retry::when_given_up(step);
        let give_up = |retry: &mut Retry| {
            if !matches!(retry.exhausted, Exhausted::Rework(_)) {
                retry.exhausted = tolerance;
            }
        };
        give_up(&mut body.retry);
        body.reworks.iter_mut().for_each(|rework| give_up(&mut Arc::make_mut(rework).retry));
        let mut outer = Step {
            needs: std::mem::take(&mut body.needs),
            soft_needs: std::mem::take(&mut body.soft_needs),
            retry: Retry { exhausted: whole, ..Retry::default() },
            ..Step::new(&body.id, Action::Pass)
        };
        if Kind::of(step).runs_steps() {
            outer.checks = body.checks.extract_if(.., |check| check.kind.subject().is_some()).collect();
            outer.links = std::mem::take(&mut body.links);
            (outer.policy, outer.reworks) = (body.policy.clone(), body.reworks.clone());
        }

        let (over, body, collects) = (over.unwrap_or_default(), Arc::new(body), Some(COLLECTED.into()));
        outer.action = Action::Expand(Expansion::Each(Each {
            over,
            pointer: field("item_key"),
            body,
            at_once,
            order,
            collects,
        }));
        outer
    }

    pub(super) fn array(&mut self, node: &Node, scope: &Scope) -> Option<Template> {
        let template = self.expand(node, Field::Value, scope)?.template;
        if template
            .as_literal()
            .is_some_and(|text| serde_json::from_str::<Vec<serde_json::Value>>(&text).is_err())
        {
            let suggestion =
                r#"write one in quotes, such as '["a", "b"]', or use `{{ STEP.out.NAME.PATH }}`"#;
            self.errors.add(&node.span, "this is not a JSON array", suggestion);
        }
        Some(template)
    }

    /// `STEP/PATH` in that step's workspace, or a file of the project.
    fn items_source(&mut self, node: &Node, step: usize) -> Option<Template> {
        let text = self.constant(node, &Scope::of(step))?;
        let in_step = text
            .split_once('/')
            .and_then(|(id, path)| Some((self.graph.find(id).filter(|found| *found != step)?, path)));
        let path = self.errors.keep(relative(in_step.map_or(&text, |(_, path)| path), &node.span))?;
        let declared = in_step.and_then(|(producer, _)| {
            let artifact = self.outputs[producer]
                .artifacts()
                .find(|artifact| artifact.path == Some(Template::text(path.as_str())))?;
            Some(Value::Artifact {
                step: self.graph.steps[producer].id.into(),
                name: artifact.name.clone(),
                pointer: None,
            })
        });
        Some(Template(vec![Part::Value(declared.unwrap_or(Value::File(path)))]))
    }

    pub(super) fn aggregate(&mut self, node: &Node, scope: &Scope) -> Option<Action> {
        let flattens = node.get("strategy").text() == Some("merge_arrays");
        let from = self.expand(node.get("from"), Field::Value, scope);
        let (path, sample) = self.path(node.get("into"), scope)?;
        let file = std::path::Path::new(sample.as_str());
        let is_json = flattens || file.extension().is_some_and(|ending| ending == "json");
        let Some(name) = file.file_stem().and_then(|stem| stem.to_str()).filter(|stem| !stem.contains('*'))
        else {
            self.errors.add(
                &node.get("into").span,
                "the artifact is named after this file, which has no fixed name",
                "end it with one, such as `all.json`",
            );
            return None;
        };
        let artifact = Artifact {
            name: name.into(),
            path: Some(path),
            kind: if is_json { "json" } else { "" }.into(),
            commit: false,
        };
        self.outputs[scope.step] = Outputs { declared: vec![Output::of(artifact)], is_complete: true };
        Some(Action::Derive(Derive {
            from: from?.template,
            flattens,
            key: node.get("key").text().map(String::from),
        }))
    }
}
