//! What the name inside `{{ }}` stands for.

use wavelock_core::{AnswerPart, Value};

use super::artifacts::Outputs;
use super::compiler::Compiler;
use super::keys;
use super::step::Kind;
use super::templates::Scope;
use crate::diagnostics::{Diagnostic, Fallible};
use crate::shape::{Shape, Status};
use crate::source::Span;
use crate::suggestion::{closest, suggest};
use crate::yaml::Node;

const SIMPLE: [&str; 7] =
    ["input", "pipeline_id", "run.id", "pipeline_name", "run.name", "step_id", "branch_name"];

pub(super) enum Meaning {
    Text(String),
    Value(Value),
    /// A `project.*` key that the manifest leaves out.
    Unset,
    Unknown,
    /// A fault that has been reported hides the answer.
    Obscured,
}

impl Compiler<'_> {
    pub(super) fn meaning(&self, name: &str, at: &Span, scope: &Scope) -> Fallible<Meaning> {
        let vertex = &self.graph.steps[scope.step];
        match name.strip_prefix("pipeline_context.").unwrap_or(name) {
            "input" => return Ok(Meaning::Value(Value::Input)),
            "input_slug" => return Ok(Meaning::Value(Value::InputSlug)),
            "pipeline_id" | "run.id" => return Ok(Meaning::Value(Value::RunId)),
            "branch_name" => return Ok(Meaning::Value(Value::LaunchBranch)),
            "pipeline_name" | "run.name" => return Ok(Meaning::Text(self.around.name.clone())),
            "step_id" => return Ok(Meaning::Text(vertex.id.into())),
            "feature_num" => return Ok(Meaning::Value(Value::FeatureNumber)),
            "iteration" if self.graph.is_loop || self.has_item(scope.step) || !scope.inner.is_empty() => {
                return Ok(Meaning::Value(Value::Iteration));
            }
            _ if !name.chars().all(|c| c.is_alphanumeric() || "._-[]".contains(c)) => {
                return Ok(Meaning::Unknown);
            }
            _ => {}
        }
        if let Some(path) = scope.paths.get(name) {
            return Ok(Meaning::Text(path.clone()));
        }
        if let Some((step, reference)) = self.split_reference(name, scope) {
            return self.content(step, reference, at, scope).map(Meaning::Value);
        }
        // A matrix's `input_template` names a field with a leading dot alone.
        let bare = name
            .starts_with('.')
            .then_some(name)
            .filter(|_| vertex.node.at("strategy.child_pipeline").is_set());
        let path = name.strip_prefix("item").or(name.strip_prefix("task")).or(bare);
        if let Some(path) =
            path.filter(|path| (path.is_empty() || path.starts_with(['.', '['])) && self.has_item(scope.step))
        {
            return Ok(Meaning::Value(Value::Item(pointer(path))));
        }
        let is_obscured =
            vertex.is_adrift || vertex.dependencies.iter().any(|step| !self.outputs[*step].is_complete);
        match name.split_once('.') {
            Some(("project", key)) => Ok(self.project_value(key)),
            Some(("forge", key)) => Ok(self.forge_variable(key).map_or(Meaning::Unknown, Meaning::Text)),
            Some(("artifacts" | "deps", _)) if is_obscured => Ok(Meaning::Obscured),
            // Whoever calls this pipeline may offer it.
            Some(("artifacts", rest))
                if self.is_top
                    && !rest.contains('.')
                    && closest(name, scope.paths.keys().map(String::as_str)).is_none() =>
            {
                Ok(Meaning::Text(self.in_layout(&format!("artifacts/{rest}")).to_string()))
            }
            Some(("artifacts" | "deps", _)) => {
                let injected = scope.paths.keys().map(String::as_str);
                let suggestion = suggest(name, injected, "add the step that makes it to `dependencies`");
                Err(Diagnostic::new(
                    at,
                    format!("`{name}` names no artifact that this step is given"),
                    suggestion,
                ))
            }
            Some(("env", key)) => Ok(Meaning::Text(self.around.env.get(key).cloned().unwrap_or_default())),
            Some(("gate", rest)) => Ok(self.answer(rest).map_or(Meaning::Unknown, Meaning::Value)),
            _ => Ok(Meaning::Unknown),
        }
    }

    pub(super) fn unknown_variable(&self, name: &str, at: &Span, scope: &Scope) -> Box<Diagnostic> {
        let project: Vec<_> = text_keys(keys::PROJECT).map(|key| format!("project.{key}")).collect();
        let known = project.iter().chain(scope.paths.keys()).map(String::as_str).chain(SIMPLE);
        let suggestion = suggest(name, known, "use `input`, `pipeline_id`, `project.KEY` or `STEP.out.NAME`");
        Diagnostic::new(at, format!("unknown variable `{name}`"), suggestion)
    }

    fn project_value(&self, key: &str) -> Meaning {
        let project = self.manifest.get("project");
        let (table, shape, key) = match key.strip_prefix("services.").and_then(|rest| rest.rsplit_once('.')) {
            Some((service, key)) => (project.get("services").get(service), keys::SERVICE, key),
            None => (project, keys::PROJECT, key),
        };
        let fallback = if key == "contract_test_command" { "test_command" } else { key };
        let node = table.get(key).or(table.get(fallback));
        match node.text() {
            _ if !text_keys(shape).any(|known| known == key) => Meaning::Unknown,
            Some(text) if !text.contains('\0') => Meaning::Text(text.into()),
            _ if node.is_faulty() => Meaning::Obscured,
            _ => Meaning::Unset,
        }
    }

    /// Splits `STEP.out.REST`, `STEP.output[REST]` and their `steps.` forms. Ids may hold dots.
    fn split_reference<'n>(&self, name: &'n str, scope: &Scope) -> Option<(&'n str, Reference<'n>)> {
        let split = |name: &'n str, marker: &str| {
            name.match_indices('.').find_map(|(dot, _)| {
                let (id, rest) = (&name[..dot], &name[dot + 1..]);
                let any = rest
                    .strip_prefix("output")
                    .filter(|path| path.is_empty() || path.starts_with(['.', '[']));
                let reference = rest.strip_prefix(marker).map(Reference::Named).or(any.map(Reference::Any))?;
                (self.graph.find(id).is_some() || scope.inner.iter().any(|inner| inner == id))
                    .then_some((id, reference))
            })
        };
        split(name, "out.").or_else(|| split(name.strip_prefix("steps.")?, "artifacts."))
    }

    /// `STEP.ARTIFACT[.PATH]`. The step may be one of a pipeline that calls this one.
    pub(super) fn dotted_artifact(&mut self, node: &Node, scope: &Scope) -> Option<Value> {
        let Some((step, rest)) = node.text()?.split_once('.') else {
            self.errors.add(&node.span, "this names no artifact", "write `STEP.ARTIFACT.PATH`");
            return None;
        };
        self.errors.keep(self.content(step, Reference::Named(rest), &node.span, scope))
    }

    fn content(&self, step: &str, reference: Reference<'_>, at: &Span, scope: &Scope) -> Fallible<Value> {
        let (graph, unknown) = (self.graph, Outputs::default());
        let producer = graph.find(step).filter(|_| !scope.inner.iter().any(|inner| inner == step));
        let is_unordered =
            graph.steps[scope.step].is_adrift || graph.has_edges || graph.is_rework(scope.step);
        let has_worked = |producer| {
            graph.is_ancestor(producer, scope.step) || scope.is_afterwards && producer == scope.step
        };
        if producer.is_some_and(|producer| !has_worked(producer) && !is_unordered) {
            let message = format!("the step `{step}` does not come before this one");
            return Err(Diagnostic::new(at, message, format!("add `{step}` to `dependencies`")));
        }
        let outputs = producer.map_or(&unknown, |producer| &self.outputs[producer]);
        match reference {
            Reference::Named(rest) => {
                // Names may hold dots too, so the longest that is declared wins.
                let ends = || rest.match_indices(['.', '[']).map(|(end, _)| end).chain([rest.len()]);
                let is_declared =
                    |end: &usize| outputs.artifacts().any(|artifact| artifact.name == rest[..*end]);
                let (name, path) =
                    rest.split_at(ends().rfind(is_declared).or(ends().next()).unwrap_or_default());
                outputs.named(name, step, at)?;
                Ok(Value::Artifact { step: step.into(), name: name.into(), pointer: pointer(path) })
            }
            Reference::Any(_) if outputs.is_complete && outputs.declared.is_empty() => Err(Diagnostic::new(
                at,
                format!("the step `{step}` has no artifact"),
                "declare one in its `output_artifacts`",
            )),
            Reference::Any(path) => Ok(Value::Output { step: step.into(), pointer: pointer(path) }),
        }
    }

    /// `GATE.PART`.
    fn answer(&self, name: &str) -> Option<Value> {
        let (gate, part) = name.rsplit_once('.')?;
        let part = match part {
            "choice" => AnswerPart::Label,
            "key" => AnswerPart::Key,
            "text" => AnswerPart::Note,
            "target" => AnswerPart::Target,
            "timestamp" => AnswerPart::Time,
            _ => return None,
        };
        // In a loop, a gate before it is known only by its id.
        let vertex = &self.graph.steps[self.graph.find(gate)?];
        (vertex.is_outside || Kind::of(vertex.node) == Kind::Gate)
            .then(|| Value::Answer { gate: gate.into(), part })
    }
}

/// The JSON pointer for a path such as `.prs[0].url`; nothing for the whole value.
pub(super) fn pointer(path: &str) -> Option<String> {
    let keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
    let pointer: String = keys.map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
    Some(pointer).filter(|pointer| !pointer.is_empty())
}

/// What follows the step's id in a reference to an artifact's content.
enum Reference<'a> {
    /// The artifact's name, then a JSON path.
    Named(&'a str),
    /// A JSON path into the step's first artifact that has it.
    Any(&'a str),
}

fn text_keys(shape: Shape) -> impl Iterator<Item = &'static str> {
    let keys = if let Shape::Keys(keys) = shape { keys } else { &[] };
    keys.iter()
        .filter(|key| key.status == Status::Optional && matches!(key.shape, Shape::Text))
        .map(|key| key.name)
}
