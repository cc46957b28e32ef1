//! Earlier steps' artifacts, placed in a step's workspace.

use std::collections::HashSet;

use wavelock_core::plan::{Artifact, Injection};
use wavelock_core::{Part, RelPath};

use super::compiler::Compiler;
use super::gates;
use super::templates::Scope;
use crate::yaml::Node;

impl Compiler<'_> {
    /// Those asked for by name, then those of every dependency; and the variables for their paths.
    pub(super) fn injections(&mut self, step: usize) -> (Vec<Injection>, Scope) {
        let vertex = &self.graph.steps[step];
        let (mut injections, mut scope) = (Vec::new(), Scope::of(step));
        let mut taken = HashSet::new();
        for node in vertex.node.at("memory.inject_artifacts").items() {
            let name = node.get("as").or(node.get("artifact"));
            let alias = name.text().unwrap_or_default();
            let path = self.in_layout(&format!("artifacts/{alias}"));
            if !taken.insert(path.clone()) && !alias.is_empty() {
                let message = format!("an earlier artifact is injected as `{alias}` too");
                self.errors.add(&name.span, message, "tell them apart with `as`");
            }
            scope.paths.insert(format!("artifacts.{alias}"), path.to_string());
            injections.extend(self.explicit(node, path));
        }
        for dependency in gates::producers(self.graph, step) {
            let producer = self.graph.steps[dependency].id;
            let dir = self.in_layout(&format!("artifacts/{producer}"));
            for output in &self.outputs[dependency].declared {
                let (name, file) = (&output.artifact.name, file_name(&output.artifact));
                // An artifact injected under the producer's id has taken the directory's place.
                let dir = if taken.contains(&dir) { format!("{producer}.d") } else { producer.into() };
                let mut own = self.in_layout(&format!("artifacts/{dir}/{file}"));
                if !taken.insert(own.clone()) {
                    own = self.in_layout(&format!("artifacts/{dir}/{name}-{file}"));
                }
                for family in ["artifacts", "deps"] {
                    scope.paths.insert(format!("{family}.{producer}.{name}"), own.to_string());
                }
                let variable = format!("WAVE_DEP_{producer}_{name}").replace(['-', '.'], "_");
                injections.push(Injection {
                    step: producer.into(),
                    artifact: name.clone(),
                    paths: vec![own, self.in_layout(&format!("output/{file}"))],
                    variable: Some(variable.to_ascii_uppercase()),
                    required: output.required,
                    schema: None,
                });
            }
        }
        (injections, scope)
    }

    fn explicit(&mut self, node: &Node, path: RelPath) -> Option<Injection> {
        let schema = self.schema_at(node.get("schema_path"));
        if !node.get("step").or(node.get("pipeline")).is_set() {
            self.errors.add(&node.span, "this injection has no `step`", "add `step`: the step that makes it");
        }
        let producer = self.graph.find(node.get("step").text()?)?;
        let (step, name) = (self.graph.steps[producer].id, node.get("artifact"));
        let artifact = self.errors.keep(self.outputs[producer].named(name.text()?, step, &name.span))??;
        let kind = &artifact.kind;
        if let Some(expected) =
            node.get("type").text().filter(|expected| !kind.is_empty() && expected != kind)
        {
            let message = format!("the step `{step}` declares this artifact as `{kind}`, not `{expected}`");
            self.errors.add(&node.get("type").span, message, "make the two types agree");
        }
        Some(Injection {
            step: step.into(),
            artifact: artifact.name.clone(),
            paths: vec![path],
            variable: None,
            required: !node.get("optional").is_true(),
            schema,
        })
    }
}

/// The last part of the artifact's path, or its name if only a run can tell that part.
fn file_name(artifact: &Artifact) -> &str {
    match artifact.path.as_ref().map(|path| path.0.as_slice()) {
        Some([Part::Text(path)]) => path.rsplit('/').next(),
        Some([.., Part::Text(tail)]) => tail.rsplit_once('/').map(|(_, file)| file),
        _ => None,
    }
    .unwrap_or(&artifact.name)
}
