use anyhow::Result;
use serde_json::json;
use wavelock_core::RelPath;
use wavelock_formats::{reference, starter};

use crate::context::Context;
use crate::exit::Exit;
use crate::files::{create, report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One of the built-in pipelines that `wave list` shows
    pipeline: String,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let (root, project) = (engine.root(), context.project(&engine)?);
        let (mut files, mut kept) = (Vec::new(), Vec::new());
        for (path, text, is_there) in project.copy_of(&self.pipeline)? {
            if is_there { kept.push(path) } else { files.push((path, text.to_owned())) }
        }
        // The copy is not lent the commands that the built-in pipeline was.
        let (detected, mut advice) = (starter::detect(root), String::new());
        let (manifest, is_new) =
            (RelPath::new("wave.yaml")?, |path: &RelPath| root.join(path).symlink_metadata().is_err());
        if context.manifest.is_none() && is_new(&manifest) {
            files.push((manifest.clone(), starter::manifest(root, &detected)));
        } else if !project.names_its_tests() && detected.test_command.is_some() {
            advice =
                format!("To run the tests, it needs this in wave.yaml:\n{}", starter::settings(&detected));
        }
        let (edited, mut files): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|(path, _)| *path == manifest || path.as_str().starts_with(".wave/pipelines/"));
        files.extend(reference::for_editors(edited, &manifest).into_iter().filter(|(path, _)| is_new(path)));
        let created = create(root, files)?;
        let lines = report(&created, &kept);
        context.answer(json!({"created": created, "kept": kept}), || {
            format!(
                "{lines}{advice}`wave run {0}` now runs your copy, and `wave test {0}` tests it.",
                self.pipeline
            )
        })
    }
}
