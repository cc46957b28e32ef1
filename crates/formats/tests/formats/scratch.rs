//! Projects in temporary directories.

use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use wavelock_core::plan::Plan;
use wavelock_core::{Part, Template};
use wavelock_formats::waves::{Lane, Wave, starter};
use wavelock_formats::{Diagnostics, Options, Project};

pub(crate) const PIPELINE: &str = ".wave/pipelines/p.yaml";
pub(crate) const WAVE: &str = "docs/plans/waves/wave-0.md";

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With one pipeline, `p`.
    pub(crate) fn new(pipeline: &str) -> Self {
        Self::empty().with(PIPELINE, pipeline)
    }

    pub(crate) fn of_step(mut step: serde_json::Value) -> Self {
        step["id"] = "s".into();
        Self::new(&json!({ "steps": [step] }).to_string())
    }

    /// With the starter's waves.
    pub(crate) fn of_waves() -> Self {
        starter::files(&wavelock_formats::starter::Detected {
            test_command: Some("sh check.sh".into()),
            ..Default::default()
        })
        .into_iter()
        .fold(Self::empty(), |all, (path, text)| all.with(path, text))
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.root().join(path)).unwrap()
    }

    pub(crate) fn wave(&self) -> Result<Wave, Diagnostics> {
        Lane::open(self.root(), None, None)?.compile(0, &Default::default())
    }

    pub(crate) fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.root().join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
        self
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn project(&self) -> Project {
        Project::load(self.root())
    }

    pub(crate) fn compile(&self, options: &Options) -> Result<Plan, Diagnostics> {
        self.project().compile("p", options)
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> Plan {
        self.compile(&Options::default()).unwrap_or_else(|errors| panic!("{errors}"))
    }

    #[track_caller]
    pub(crate) fn errors(&self) -> Diagnostics {
        self.compile(&Options::default()).expect_err("it should not compile")
    }
}

/// One line for each error, read from its JSON form.
pub(crate) fn brief(errors: &Diagnostics) -> String {
    let line = |error: &serde_json::Value| {
        let [file, text, message, suggestion] =
            ["file", "text", "message", "suggestion"].map(|key| error[key].as_str().unwrap_or_default());
        let file = file.rsplit('/').next().unwrap();
        format!("{file}:{} <{text}> {message} / {suggestion}\n", error["line"])
    };
    serde_json::to_value(errors).unwrap().as_array().unwrap().iter().map(line).collect()
}

pub(crate) fn shown(template: &Template) -> String {
    let show = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::Value(value) => format!("<{value:?}>"),
    };
    template.0.iter().map(show).collect()
}
