//! What a step hands on.

use wavelock_core::plan::{Artifact, Mount};
use wavelock_core::{Breach, Policy, RelPath, Template, WriteRules, flows};

use super::compiler::Compiler;
use super::contracts;
use super::step::Kind;
use super::templates::Scope;
use super::workspace::through_mounts;
use crate::diagnostics::{Diagnostic, Fallible, printable};
use crate::source::Span;
use crate::suggestion::{closest, suggest};
use crate::yaml::Node;

#[derive(Clone, Default)]
pub(super) struct Outputs {
    pub declared: Vec<Output>,
    /// If not, a fault that has been reported may hide further artifacts.
    pub is_complete: bool,
}

#[derive(Clone)]
pub(super) struct Output {
    pub artifact: Artifact,
    pub required: bool,
    /// Its path, with a stand-in for each value that only a run knows, and where that was written.
    pub place: Option<(RelPath, Span)>,
}

impl Output {
    /// One that the engine makes.
    pub(super) fn of(artifact: Artifact) -> Self {
        Self { artifact, required: false, place: None }
    }
}

impl Outputs {
    pub(super) fn has_like(&self, name: &str) -> bool {
        closest(name, self.artifacts().map(|artifact| artifact.name.as_str())).is_some()
    }

    /// Adds those whose names are new.
    pub(super) fn add_possible(&mut self, more: Self) {
        self.is_complete &= more.is_complete;
        for output in more.declared {
            if !self.artifacts().any(|known| known.name == output.artifact.name) {
                self.declared.push(output);
            }
        }
    }
    pub(super) fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.declared.iter().map(|output| &output.artifact)
    }

    /// Nothing if a fault that has been reported may hide it.
    pub(super) fn named(&self, name: &str, step: &str, at: &Span) -> Fallible<Option<&Artifact>> {
        let found = self.artifacts().find(|artifact| artifact.name == name);
        if found.is_some() || !self.is_complete {
            return Ok(found);
        }
        let names = self.artifacts().map(|artifact| artifact.name.as_str());
        let suggestion = suggest(name, names, &format!("declare it in the `output_artifacts` of `{step}`"));
        Err(Diagnostic::new(at, format!("the step `{step}` has no artifact `{name}`"), suggestion))
    }
}

impl Compiler<'_> {
    pub(super) fn artifacts(&mut self, scope: &Scope) -> Outputs {
        let step = self.graph.steps[scope.step].node;
        // Theirs are known once they are compiled.
        if !matches!(Kind::of(step), Kind::Agent | Kind::Command | Kind::Gate | Kind::Conditional) {
            return Outputs::default();
        }
        let is_complete = !step.is_faulty() && !step.entries().iter().any(|(_, value)| value.is_faulty());
        let mut outputs = Outputs { declared: Vec::new(), is_complete };
        for node in step.get("output_artifacts").items() {
            let Some(output) = self.output(node, scope) else {
                outputs.is_complete = false;
                continue;
            };
            let Artifact { name, path, .. } = &output.artifact;
            let twin = outputs
                .artifacts()
                .find(|other| other.name == *name || path.is_some() && other.path == *path);
            if let Some(twin) = twin {
                let key = if twin.name == *name { "name" } else { "path" };
                let message = format!("an earlier artifact of this step has the same `{key}`");
                self.errors.add(&node.get(key).span, message, format!("give each artifact its own {key}"));
            }
            outputs.declared.push(output);
        }
        let wants_json = |contract: &Node| {
            contract.get("type").text() == Some("json_schema") && !contract.get("source").is_set()
        };
        if outputs.declared.is_empty() && contracts::of(step).iter().any(wants_json) {
            let path = self.in_layout("artifact.json");
            let template = Some(Template::text(path.as_str()));
            let artifact =
                Artifact { name: "artifact".into(), path: template, kind: "json".into(), commit: false };
            outputs.declared.push(Output {
                artifact,
                required: false,
                place: Some((path, step.span.clone())),
            });
        }
        for report in contracts::of(step).iter().map(|contract| contract.get("report")) {
            let Some(name) = report.text().map(String::from) else { continue };
            if outputs.artifacts().any(|artifact| artifact.name == name) {
                self.errors.add(
                    &report.span,
                    "the step has an artifact of this name already",
                    "choose another; the engine makes this one",
                );
            }
            outputs.declared.push(Output::of(Artifact {
                name,
                path: None,
                kind: "markdown".into(),
                commit: false,
            }));
        }
        outputs
    }

    /// A name that a step does not declare, and that is no slip for one that it does, means its final message.
    pub(super) fn declare_final_messages(&mut self) {
        let graph = self.graph;
        let injected = graph.steps.iter().flat_map(|step| step.node.at("memory.inject_artifacts").items());
        let named = self
            .pipeline
            .get("pipeline_outputs")
            .entries()
            .iter()
            .filter(|_| !graph.is_loop)
            .map(|(_, output)| output);
        for asker in injected.chain(named) {
            let producer = asker
                .get("step")
                .text()
                .and_then(|id| graph.find(id))
                .filter(|found| !graph.steps[*found].is_outside);
            let Some((producer, name)) = producer.zip(asker.get("artifact").text()) else { continue };
            let outputs = &mut self.outputs[producer];
            if matches!(Kind::of(graph.steps[producer].node), Kind::Agent | Kind::Command)
                && !outputs.has_like(name)
            {
                outputs.declared.push(Output::of(Artifact {
                    name: printable(name),
                    path: None,
                    kind: String::new(),
                    commit: false,
                }));
            }
        }
    }

    fn output(&mut self, node: &Node, scope: &Scope) -> Option<Output> {
        let (source, written) = (node.get("source"), node.get("path"));
        let is_message = source.text() == Some("stdout");
        if !is_message && !written.is_set() && !source.is_faulty() {
            let suggestion =
                format!("add one such as `{}/output/result.md`, or `source: stdout`", self.layout);
            self.errors.add(&node.span, "this artifact has no `path`", suggestion);
        }
        let (path, sample) = if is_message { None } else { self.path(written, scope) }.unzip();
        if sample
            .as_ref()
            .is_some_and(|path| path.is_root() || written.text().is_some_and(|text| text.ends_with('/')))
        {
            self.errors.add(&written.span, "an artifact is one file, not a directory", "add the file's name");
        }
        let artifact = Artifact {
            name: node.get("name").text()?.into(),
            path,
            kind: printable(node.get("type").text().unwrap_or_default()),
            commit: node.get("commit").is_true(),
        };
        let place = sample.map(|sample| (sample, written.span.clone()));
        Some(Output { artifact, required: node.get("required").is_true(), place })
    }

    pub(super) fn note_written(&mut self, step: usize, mounts: &[Mount]) {
        for (path, at) in self.outputs[step].declared.iter().filter_map(|output| output.place.as_ref()) {
            if mounts.iter().any(|mount| !mount.writable && path.below(&mount.target).is_some()) {
                let suggestion = format!("write it under `{}/output/`", self.layout);
                self.errors.add(at, format!("`{path}` is inside a read-only mount"), suggestion);
            }
            self.tally
                .written
                .push((through_mounts(path, mounts).unwrap_or_else(|| path.clone()), at.clone()));
        }
    }

    pub(super) fn refuse_protected_artifacts(&mut self) {
        // Most artifacts flow, and then the globs need not be compiled.
        self.tally.written.retain(|(path, _)| !flows(path.as_ref()) || self.files.relied_on.contains(path));
        if self.tally.written.is_empty() {
            return;
        }
        let rules = match WriteRules::new(&Policy::default(), &self.plan.protected, Vec::new()) {
            Ok(rules) => rules,
            Err(error) => {
                let message = format!("cannot protect the files that this pipeline uses: {error}");
                return self.errors.add(&Span::NOWHERE, message, "use fewer files");
            }
        };
        for (path, at) in &self.tally.written {
            if rules.judge(&[path.as_ref()]) == Some(Breach::Protected) {
                let message = format!("`{path}` is protected, so no step may write it");
                self.errors.add(at, message, format!("write the artifact under `{}/output/`", self.layout));
            }
        }
    }
}
