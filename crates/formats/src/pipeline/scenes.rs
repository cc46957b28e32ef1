//! The scripts that the local runtime follows.

use std::path::Path;

use wavelock_core::plan::Plan;

use crate::diagnostics::Diagnostics;
use crate::files::{Files, relative};
use crate::scenario;
use crate::yaml::Node;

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
        None if plan.is_simulated() => of_project(manifest, files, errors),
        None => None,
    };
    if let Some(script) = script.filter(|_| errors.is_empty()) {
        scenario::cast(&script, plan, chosen.is_some(), errors);
    }
}

/// The script at `adapters.local.script`, which serves all of the project's pipelines.
pub(super) fn of_project(manifest: &Node, files: &mut Files, errors: &mut Diagnostics) -> Option<Node> {
    let name = manifest.at("adapters.local.script");
    let source = relative(name.text()?, &name.span).and_then(|path| files.read(&path, &name.span));
    errors.keep(source).map(|source| scenario::read(&source, files, errors))
}
