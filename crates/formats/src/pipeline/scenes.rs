//! The scripts that the local runtime follows.

use std::collections::HashMap;
use std::path::Path;

use wavelock_core::plan::{Plan, Scene};

use super::keys;
use crate::diagnostics::Diagnostics;
use crate::files::{Files, relative};
use crate::scenario;
use crate::suggestion::suggest;
use crate::yaml::Node;

/// After a step's id, it names the scenes of that step's reviewers.
pub(super) const REVIEW: &str = ".review";

/// By step id.
type Scenes = HashMap<String, Vec<Scene>>;

/// A script chosen for this run.
pub(super) fn chosen(path: &Path, files: &mut Files, errors: &mut Diagnostics) -> Node {
    errors.keep(files.read_chosen(path)).map_or(Node::INVALID, |source| keys::SCENES.read(&source, errors))
}

pub(super) fn refuse_unknown_steps(script: &Node, plan: &Plan, errors: &mut Diagnostics) {
    let ids: Vec<_> = plan.all_steps().into_iter().map(|step| step.id.as_str()).collect();
    for (node, id) in script.get("steps").entries().iter().filter_map(|(node, _)| Some((node, node.text()?)))
    {
        if !ids.contains(&id) && !id.strip_suffix(REVIEW).is_some_and(|id| ids.contains(&id)) {
            errors.add(
                &node.span,
                format!("there is no step `{id}`"),
                suggest(id, ids.iter().copied(), "use the `id` of a step"),
            );
        }
    }
}

/// The script at `adapters.local.script`, which serves all of the project's pipelines.
pub(super) fn of_project(manifest: &Node, files: &mut Files, errors: &mut Diagnostics) -> Scenes {
    let name = manifest.at("adapters.local.script");
    let read = |path| relative(path, &name.span).and_then(|path| files.read(&path, &name.span));
    let source = name.text().map(read).and_then(|source| errors.keep(source));
    source.map(|source| by_step(&keys::SCENES.read(&source, errors))).unwrap_or_default()
}

pub(super) fn by_step(script: &Node) -> Scenes {
    let text = |scene: &Node, key| scene.get(key).verbatim().unwrap_or_default().to_owned();
    let scene = |scene: &Node| Scene { run: text(scene, "run"), say: text(scene, "say"), ..Scene::default() };
    let steps = script.get("steps").entries().iter();
    steps
        .filter_map(|(id, scenes)| Some((id.text()?.into(), scenes.items().iter().map(scene).collect())))
        .collect()
}

/// Gives the plan's simulated agents the script that was chosen for this run, or else the project's.
pub(super) fn cast(
    plan: &mut Plan,
    manifest: &Node,
    chosen: Option<&Path>,
    files: &mut Files,
    errors: &mut Diagnostics,
) {
    let script = match chosen {
        Some(path) => {
            errors.keep(files.read_chosen(path)).map(|source| scenario::read(&source, files, errors))
        }
        None if plan.is_simulated() => project_script(manifest, files, errors),
        None => None,
    };
    if let Some(script) = script.filter(|_| errors.is_empty()) {
        scenario::cast(&script, plan, chosen.is_some(), errors);
    }
}

fn project_script(manifest: &Node, files: &mut Files, errors: &mut Diagnostics) -> Option<Node> {
    let name = manifest.at("adapters.local.script");
    let source = relative(name.text()?, &name.span).and_then(|path| files.read(&path, &name.span));
    errors.keep(source).map(|source| scenario::read(&source, files, errors))
}
