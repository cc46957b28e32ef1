//! JSON Schemas and reference pages, made from the tables of keys.

mod json_schema;
mod page;

use wavelock_core::RelPath;

use crate::shape::Shape;
use crate::{pipeline, user_config};

/// A kind of file that users write.
pub struct FileKind {
    pub name: &'static str,
    title: &'static str,
    /// Where such a file is kept, as Markdown.
    place: &'static str,
    shape: Shape,
}

pub const KINDS: [FileKind; 4] = [
    FileKind {
        name: "manifest",
        title: "The manifest",
        place: "`wave.yaml`, at the top of the repository",
        shape: pipeline::MANIFEST,
    },
    FileKind {
        name: "pipeline",
        title: "A pipeline",
        place: "a file in `.wave/pipelines/` or `.agents/pipelines/`",
        shape: pipeline::PIPELINE,
    },
    FileKind {
        name: "scenario",
        title: "A scenario",
        place: "a file under `.wave/tests/`, or the one that `--script` or `adapters.local.script` names",
        shape: crate::scenario::FILE,
    },
    FileKind {
        name: "config",
        title: "Your own settings",
        place: "`~/.config/wavelock/config.yaml`",
        shape: user_config::FILE,
    },
];

impl FileKind {
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }
}

pub const SCHEMA_DIR: &str = ".wave/schemas/";

/// Adds the schemas to a new project's files, and to each YAML file the line by which an editor finds its own.
pub fn for_editors(mut files: Vec<(RelPath, String)>, manifest: &RelPath) -> Vec<(RelPath, String)> {
    let place = |kind: &str| format!("{SCHEMA_DIR}{kind}.json");
    for (path, text) in
        files.iter_mut().filter(|(path, _)| path == manifest || path.as_str().ends_with(".yaml"))
    {
        let to_root = "../".repeat(path.as_str().matches('/').count());
        let schema = place(if path == manifest { "manifest" } else { "pipeline" });
        text.insert_str(0, &format!("# yaml-language-server: $schema={to_root}{schema}\n"));
    }
    let schemas = ["manifest", "pipeline"].into_iter().filter_map(|name| {
        Some((RelPath::new(&place(name)).ok()?, format!("{:#}\n", FileKind::named(name)?.schema())))
    });
    files.extend(schemas);
    files
}
