//! Earlier steps' artifacts, placed in a step's workspace.

use std::collections::HashSet;

use wavelock_core::plan::{Artifact, Injection};
use wavelock_core::{Part, RelPath};

use super::compiler::Compiler;
use super::gates;
use super::step::Kind;
use super::templates::Scope;
use crate::suggestion::suggest;
use crate::yaml::Node;

impl Compiler<'_> {
    /// Those asked for by name, then those of every dependency; and the variables for their paths.
    pub(super) fn injections(&mut self, step: usize) -> (Vec<Injection>, Scope) {
        let vertex = &self.graph.steps[step];
        let (mut injections, mut scope) = (Vec::new(), Scope::of(step));
        scope.paths.clone_from(&self.around.paths);
        let (mut taken, kind) = (HashSet::new(), Kind::of(vertex.node));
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
        if kind.runs_steps() {
            for (name, producer) in self.offered_names(step) {
                let path = self.in_layout(&format!("artifacts/{name}"));
                if taken.insert(path.clone()) {
                    scope.paths.insert(format!("artifacts.{name}"), path.to_string());
                    injections.push(Injection {
                        step: producer,
                        artifact: name,
                        paths: vec![path],
                        variable: None,
                        required: false,
                        schema: None,
                    });
                }
            }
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
                let call = self.graph.steps[dependency].node;
                let is_extracted =
                    call.at("config.extract").items().iter().any(|wanted| wanted.text() == Some(name));
                let extracted = call
                    .get("pipeline")
                    .text()
                    .filter(|_| is_extracted)
                    .map(|child| self.in_layout(&format!("artifacts/{child}.{name}")));
                injections.push(Injection {
                    step: producer.into(),
                    artifact: name.clone(),
                    paths: [own, self.in_layout(&format!("output/{file}"))]
                        .into_iter()
                        .chain(extracted)
                        .filter(|path| !path.is_root())
                        .collect(),
                    variable: Some(variable.to_ascii_uppercase()),
                    required: output.required,
                    schema: None,
                });
            }
        }
        (injections, scope)
    }

    /// What a step offers the steps that it runs, with the producers: its dependencies' artifacts, and `config.inject`.
    fn offered_names(&mut self, step: usize) -> Vec<(String, String)> {
        let graph = self.graph;
        let made_by = |producers: Vec<usize>| -> Vec<(String, String)> {
            let of = |index: usize| {
                self.outputs[index]
                    .artifacts()
                    .map(move |made| (made.name.clone(), graph.steps[index].id.into()))
            };
            producers.into_iter().rev().flat_map(of).collect()
        };
        let (mut names, earlier) = (made_by(gates::producers(graph, step)), made_by(graph.ancestors(step)));
        for (node, name) in graph.steps[step]
            .node
            .at("config.inject")
            .items()
            .iter()
            .filter_map(|node| Some((node, node.text()?)))
        {
            match earlier.iter().find(|(known, _)| known == name) {
                Some(found) => names.push(found.clone()),
                None if !self.errors.is_empty()
                    || self.around.paths.contains_key(&format!("artifacts.{name}")) => {}
                None => {
                    let suggestion = suggest(
                        name,
                        earlier.iter().map(|(known, _)| known.as_str()),
                        "depend on the step that makes it",
                    );
                    self.errors.add(
                        &node.span,
                        format!("no earlier step makes an artifact `{name}`"),
                        suggestion,
                    );
                }
            }
        }
        names
    }

    fn explicit(&mut self, node: &Node, path: RelPath) -> Option<Injection> {
        let schema = self.schema_at(node.get("schema_path"));
        if !node.get("step").or(node.get("pipeline")).is_set() {
            self.errors.add(&node.span, "this injection has no `step`", "add `step`: the step that makes it");
        }
        let required = !node.get("optional").is_true();
        let given = |step: &str, artifact: &str| Injection {
            step: step.into(),
            artifact: artifact.into(),
            paths: vec![path],
            variable: None,
            required,
            schema,
        };
        if let Some(pipeline) = node.get("pipeline").text().filter(|_| !node.get("step").is_set()) {
            // Run by itself, a pipeline that is meant to be called lacks it.
            let name = node.get("artifact").text()?;
            let (step, name) =
                self.around.offered.get(name).cloned().unwrap_or((format!("../{pipeline}"), name.into()));
            return Some(given(&step, &name));
        }
        let producer = self.errors.keep(self.graph.resolve(node.get("step")))??;
        let (step, name) = (self.graph.steps[producer].id, node.get("artifact"));
        let artifact = self.errors.keep(self.outputs[producer].named(name.text()?, step, &name.span))?;
        let kind = artifact.map_or("", |artifact| &artifact.kind);
        if let Some(expected) =
            node.get("type").text().filter(|expected| !kind.is_empty() && *expected != kind)
        {
            let message = format!("the step `{step}` declares this artifact as `{kind}`, not `{expected}`");
            self.errors.add(&node.get("type").span, message, "make the two types agree");
        }
        Some(given(step, name.text()?))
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
