//! What commands ask of a project, short of compiling a pipeline.

use std::collections::{BTreeMap, BTreeSet};

use wavelock_core::plan::{Plan, Runtime};

use super::{PipelineSummary, Project, executors};
use crate::diagnostics::{Diagnostics, printable};
use crate::files::Files;
use crate::skills::{self, Loader};
use crate::source::Span;
use crate::yaml::{self, Data, Node};

impl Project {
    pub fn has_pipeline(&self, pipeline: &str) -> bool {
        self.locate(pipeline).is_ok()
    }

    pub fn max_detached_runs(&self) -> usize {
        self.manifest.at("runtime.max_concurrent_workers").positive().map_or(5, |limit| limit as usize)
    }

    /// Each adapter, with the program that it needs.
    pub fn adapters(&self) -> BTreeMap<String, Option<String>> {
        let with_program = |name: &str| {
            let named = Node { span: Span::NOWHERE, data: Data::Text(name.into()) };
            let runtime = executors::runtime(&self.manifest, &named).ok()?;
            Some((
                printable(name),
                (!matches!(runtime, Runtime::Local(_))).then(|| printable(runtime.name())),
            ))
        };
        let built_in = ["claude", "codex", "gemini", "opencode", "local"];
        self.manifest.get("adapters").keys().chain(built_in).filter_map(with_program).collect()
    }

    /// Each skill's name and description.
    pub fn skills(&self) -> Vec<(String, String)> {
        let (files, plan, errors) =
            (&mut Files::new(&self.root), &mut Plan::default(), &mut Diagnostics::default());
        let mut loader = Loader { files, plan, errors };
        let names: BTreeSet<_> = skills::DIRS.iter().flat_map(|dir| loader.names(dir)).collect();
        let describe = |name: String| {
            let skill = loader.skill(&name, &Span::NOWHERE, &skills::DIRS);
            (printable(&name), printable(&skill.unwrap_or_default().description))
        };
        names.into_iter().map(describe).collect()
    }

    /// The pipelines with a step that runs others, or waits.
    pub fn compositions(&self) -> Vec<PipelineSummary> {
        let composes = |step: &Node| {
            ["pipeline", "iterate", "aggregate", "branch", "loop", "gate"]
                .iter()
                .any(|key| step.get(key).is_set())
        };
        let (mut files, mut pipelines) = (Files::new(&self.root), self.pipelines());
        pipelines.retain(|pipeline| {
            files.read_chosen(&self.root.join(&pipeline.path)).is_ok_and(|source| {
                yaml::parse(&source, &mut Diagnostics::default()).get("steps").items().iter().any(composes)
            })
        });
        pipelines
    }
}
