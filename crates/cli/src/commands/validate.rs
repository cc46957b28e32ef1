use std::panic::resume_unwind;
use std::thread;

use anyhow::Result;
use serde_json::json;
use wavelock_core::plan::{Course, Rigor};
use wavelock_engine::refuse_as;
use wavelock_formats::{Diagnostics, Options, Project};

use crate::context::Context;
use crate::exit::{Exit, about_files};
use crate::terminal::count;

/// The main thread's, for which the limits on nesting are set.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pipelines to check as well as wave.yaml
    pipelines: Vec<String>,
    /// Check every pipeline
    #[arg(long)]
    all: bool,
    #[arg(long, hide = true)]
    pipeline: Vec<String>,
    /// Accepted for scripts; a prompt may name any tool
    #[arg(long, hide = true)]
    prompt_tools_warn: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let project = context.project(&engine)?;
        let mut pipelines = [self.pipelines, self.pipeline].concat();
        let is_named = !pipelines.is_empty();
        if let Some(waves) = crate::lanes::validate(context, &engine, &mut pipelines)? {
            if pipelines.is_empty() && (is_named || !project.has_manifest() && project.pipelines().is_empty())
            {
                return context.answer(json!({"valid": true, "pipelines": pipelines}), || waves);
            }
            context.tell(waves);
        }
        if self.all || pipelines.is_empty() && !project.has_manifest() {
            pipelines.extend(project.pipelines().into_iter().map(|pipeline| pipeline.path));
        }
        if pipelines.is_empty() && !project.has_manifest() {
            return Err(refuse_as(
                "manifest_missing",
                "there is no wave.yaml here",
                "`wave init` writes one",
            ));
        }
        let mut problems = project.check();
        faults_of_all(&project, &pipelines)?.into_iter().for_each(|found| problems.extend(found));
        if !problems.is_empty() {
            return Err(about_files(problems, &project, &pipelines));
        }
        context.answer(json!({"valid": true, "pipelines": pipelines}), || match pipelines.len() {
            0 if !self.all => "wave.yaml is valid. `wave validate --all` checks the pipelines too.".into(),
            number => format!("No errors in the project's settings or its {}.", count(number, "pipeline")),
        })
    }
}

/// In the order of the pipelines, which are shared out among the cores.
fn faults_of_all(project: &Project, pipelines: &[String]) -> Result<Vec<Diagnostics>> {
    let share = pipelines.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
        let workers = pipelines.chunks(share.max(1)).map(|some| {
            let work = || Vec::from_iter(some.iter().filter_map(|pipeline| faults(project, pipeline)));
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)
        });
        let workers = workers.collect::<Result<Vec<_>, _>>()?.into_iter();
        Ok(workers.flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect())
    })
}

/// Also those in the stages and checks that a run leaves out by default.
fn faults(project: &Project, pipeline: &str) -> Option<Diagnostics> {
    let course = Course { stage: None, with: vec![Course::ALL.into()], rigor: Some(Rigor::Exhaustive) };
    match project.compile(pipeline, &Options::default()) {
        Ok(plan) if plan.left_out.is_empty() && plan.course.rigor.is_none() => None,
        Ok(_) => project.compile(pipeline, &Options { course, ..Options::default() }).err(),
        Err(found) => Some(found),
    }
}
