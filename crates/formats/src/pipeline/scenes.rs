//! The scripts that the local runtime follows.

use std::collections::HashMap;
use std::path::Path;

use wavelock_core::plan::Scene;

use super::graph::Graph;
use super::keys;
use crate::diagnostics::Diagnostics;
use crate::files::{Files, relative};
use crate::yaml::Node;

/// After a step's id, it names the scenes of that step's reviewers.
pub(super) const REVIEW: &str = ".review";

/// By step id.
type Scenes = HashMap<String, Vec<Scene>>;

/// A script chosen for this run, so every step that it names must exist.
pub(super) fn chosen(path: &Path, graph: &Graph<'_>, files: &mut Files, errors: &mut Diagnostics) -> Scenes {
    let Some(source) = errors.keep(files.read_chosen(path)) else { return Scenes::new() };
    let script = keys::SCENES.read(&source, errors);
    for (id, _) in script.get("steps").entries() {
        if id.text().and_then(|id| graph.find(id.strip_suffix(REVIEW)?)).is_none() {
            errors.keep(graph.resolve(id));
        }
    }
    by_step(&script)
}

/// The script at `adapters.local.script`, which serves all of the project's pipelines.
pub(super) fn of_project(manifest: &Node, files: &mut Files, errors: &mut Diagnostics) -> Scenes {
    let name = manifest.at("adapters.local.script");
    let read = |path| relative(path, &name.span).and_then(|path| files.read(&path, &name.span));
    let source = name.text().map(read).and_then(|source| errors.keep(source));
    source.map(|source| by_step(&keys::SCENES.read(&source, errors))).unwrap_or_default()
}

fn by_step(script: &Node) -> Scenes {
    let text = |scene: &Node, key| scene.get(key).verbatim().unwrap_or_default().to_owned();
    let scene = |scene: &Node| Scene { run: text(scene, "run"), say: text(scene, "say") };
    let steps = script.get("steps").entries().iter();
    steps
        .filter_map(|(id, scenes)| Some((id.text()?.into(), scenes.items().iter().map(scene).collect())))
        .collect()
}
