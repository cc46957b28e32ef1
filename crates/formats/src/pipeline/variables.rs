//! What the name inside `{{ }}` stands for.

use wavelock_core::Value;

use super::compiler::Compiler;
use super::keys;
use super::templates::Scope;
use crate::diagnostics::{Diagnostic, Fallible};
use crate::shape::{Shape, Status};
use crate::source::Span;
use crate::suggestion::suggest;

const SIMPLE: [&str; 7] =
    ["input", "pipeline_id", "run.id", "pipeline_name", "run.name", "step_id", "branch_name"];
const LATER_FAMILIES: [&str; 2] = ["env", "gate"];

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
        let later =
            || Diagnostic::unsupported(at, &format!("the variable `{name}`"), "write its value in its place");
        match name.strip_prefix("pipeline_context.").unwrap_or(name) {
            "input" => return Ok(Meaning::Value(Value::Input)),
            "pipeline_id" | "run.id" => return Ok(Meaning::Value(Value::RunId)),
            "branch_name" => return Ok(Meaning::Value(Value::LaunchBranch)),
            "pipeline_name" | "run.name" => return Ok(Meaning::Text(self.plan.name.clone())),
            "step_id" => return Ok(Meaning::Text(vertex.id.into())),
            "feature_num" => return Err(later()),
            _ if !name.chars().all(|c| c.is_alphanumeric() || "._-[]".contains(c)) => {
                return Ok(Meaning::Unknown);
            }
            _ => {}
        }
        if let Some(path) = scope.paths.get(name) {
            return Ok(Meaning::Text(path.clone()));
        }
        if let Some((producer, reference)) = self.split_reference(name) {
            return self.content(producer, reference, at, scope);
        }
        let is_obscured =
            vertex.is_adrift || vertex.dependencies.iter().any(|step| !self.outputs[*step].is_complete);
        match name.split_once('.') {
            Some(("project", key)) => Ok(self.project_value(key)),
            Some(("forge", key)) => Ok(self.forge_variable(key).map_or(Meaning::Unknown, Meaning::Text)),
            Some(("artifacts" | "deps", _)) if is_obscured => Ok(Meaning::Obscured),
            Some(("artifacts" | "deps", _)) => {
                let injected = scope.paths.keys().map(String::as_str);
                let suggestion = suggest(name, injected, "add the step that makes it to `dependencies`");
                Err(Diagnostic::new(
                    at,
                    format!("`{name}` names no artifact that this step is given"),
                    suggestion,
                ))
            }
            Some((family, _)) if LATER_FAMILIES.contains(&family) => Err(later()),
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
    fn split_reference<'n>(&self, name: &'n str) -> Option<(usize, Reference<'n>)> {
        let split = |name: &'n str, marker: &str| {
            name.match_indices('.').find_map(|(dot, _)| {
                let (producer, rest) = (self.graph.find(&name[..dot])?, &name[dot + 1..]);
                let sole = rest
                    .strip_prefix("output")
                    .filter(|path| path.is_empty() || path.starts_with(['.', '[']));
                Some((
                    producer,
                    rest.strip_prefix(marker).map(Reference::Named).or(sole.map(Reference::Sole))?,
                ))
            })
        };
        split(name, "out.").or_else(|| split(name.strip_prefix("steps.")?, "artifacts."))
    }

    fn content(
        &self,
        producer: usize,
        reference: Reference<'_>,
        at: &Span,
        scope: &Scope,
    ) -> Fallible<Meaning> {
        let (step, outputs) = (self.graph.steps[producer].id, &self.outputs[producer]);
        if !self.graph.is_ancestor(producer, scope.step) && !self.graph.steps[scope.step].is_adrift {
            let message = format!("the step `{step}` does not come before this one");
            return Err(Diagnostic::new(at, message, format!("add `{step}` to `dependencies`")));
        }
        let (name, path) = match (reference, outputs.declared.as_slice()) {
            (Reference::Named(rest), _) => {
                // Names may hold dots too, so the longest that is declared wins.
                let ends = || rest.match_indices(['.', '[']).map(|(end, _)| end).chain([rest.len()]);
                let is_declared =
                    |end: &usize| outputs.artifacts().any(|artifact| artifact.name == rest[..*end]);
                rest.split_at(ends().rfind(is_declared).or(ends().next()).unwrap_or_default())
            }
            (Reference::Sole(path), [only]) => (only.artifact.name.as_str(), path),
            (Reference::Sole(_), _) if !outputs.is_complete => return Ok(Meaning::Obscured),
            (Reference::Sole(_), all) => {
                let message =
                    format!("`output` means a step's only artifact, and `{step}` has {}", all.len());
                return Err(Diagnostic::new(at, message, format!("name one, as in `{step}.out.NAME`")));
            }
        };
        if outputs.named(name, step, at)?.is_none() {
            return Ok(Meaning::Obscured);
        }
        let keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
        let pointer =
            Some(keys.flat_map(|key| ["/", key]).collect::<String>()).filter(|pointer| !pointer.is_empty());
        Ok(Meaning::Value(Value::Artifact { step: step.into(), name: name.into(), pointer }))
    }
}

/// What follows the step's id in a reference to an artifact's content.
enum Reference<'a> {
    /// The artifact's name, then a JSON path.
    Named(&'a str),
    /// A JSON path into the step's only artifact.
    Sole(&'a str),
}

fn text_keys(shape: Shape) -> impl Iterator<Item = &'static str> {
    let keys = if let Shape::Keys(keys) = shape { keys } else { &[] };
    keys.iter()
        .filter(|key| key.status == Status::Optional && matches!(key.shape, Shape::Text))
        .map(|key| key.name)
}
