//! What a pipeline makes known: its `pipeline_outputs`, and its steps' `outcomes`.

use wavelock_core::Value;
use wavelock_core::plan::{Artifact, LinkSource};

use super::artifacts::{Output, Outputs};
use super::compiler::Compiler;
use super::templates::Scope;
use super::variables::pointer;
use crate::diagnostics::printable;
use crate::yaml::Node;

impl Compiler<'_> {
    /// The named outputs, then every step's artifacts, the last step's first.
    pub(super) fn routine_outputs(&mut self) -> (Vec<(String, Value)>, Outputs) {
        let (graph, mut found) = (self.graph, Vec::new());
        // One that a called pipeline does not make is simply absent.
        let named = self.pipeline.get("pipeline_outputs").entries().iter().filter(|_| !graph.is_loop);
        for (alias, node) in named {
            let Some(step) = self.errors.keep(graph.resolve(node.get("step"))).flatten() else { continue };
            let (outputs, name) = (&self.outputs[step], node.get("artifact"));
            let artifact = name
                .text()
                .filter(|text| outputs.has_like(text))
                .and_then(|text| self.errors.keep(outputs.named(text, graph.steps[step].id, &name.span))?);
            let field = node.get("field").text().and_then(pointer);
            found.extend(
                alias
                    .text()
                    .zip(artifact)
                    .map(|(alias, artifact)| (alias.to_string(), step, artifact.clone(), field)),
            );
        }
        for &step in graph.order.iter().rev().filter(|step| !graph.is_rework(**step)) {
            found.extend(
                self.outputs[step]
                    .artifacts()
                    .map(|artifact| (artifact.name.clone(), step, artifact.clone(), None)),
            );
        }
        let is_complete =
            !graph.order.is_empty() && graph.order.iter().all(|step| self.outputs[*step].is_complete);
        let (mut values, mut made) = (Vec::new(), Outputs { declared: Vec::new(), is_complete });
        for (alias, step, artifact, pointer) in found {
            let whole = pointer.is_none();
            let (path, kind) =
                (artifact.path.filter(|_| whole), if whole { artifact.kind } else { String::new() });
            let declared = vec![Output::of(Artifact { name: alias.clone(), path, kind, commit: false })];
            made.add_possible(Outputs { declared, is_complete });
            values.push((
                alias,
                Value::Artifact { step: graph.steps[step].id.into(), name: artifact.name, pointer },
            ));
        }
        (values, made)
    }

    pub(super) fn links(&mut self, step: &Node, scope: &Scope) -> Vec<LinkSource> {
        let mut link = |node: &Node| {
            let (kind, (file, _)) = (node.get("type").text()?, self.path(node.get("extract_from"), scope)?);
            let at = |key| node.get(key).text().map(|path| pointer(path).unwrap_or_default());
            if !node.get("json_path").is_set() && !matches!(kind, "file" | "artifact") {
                self.errors.add(&node.span, "this outcome has no `json_path`", "add one, such as `.pr_url`");
            }
            let label = printable(node.get("label").text().unwrap_or(kind));
            Some(LinkSource {
                kind: kind.into(),
                label,
                file,
                target_at: at("json_path"),
                label_at: at("json_path_label"),
            })
        };
        step.get("outcomes").items().iter().filter_map(&mut link).collect()
    }
}
