//! Turns a pipeline, and all that it calls, into a plan. It goes on after a fault, so that one pass finds them all.

pub(super) mod course;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use wavelock_core::plan::{Course, Plan, Rigor, Routine, Step};
use wavelock_core::{Digest, RelPath};

use super::artifacts::Outputs;
use super::calls::Surroundings;
use super::claims::Claim;
use super::graph::Graph;
use super::templates::Scope;
use super::{Options, Project, executors, forge, keys, limits, retry, scenes, validation};
use crate::diagnostics::{Diagnostics, printable};
use crate::files::Files;
use crate::source::{Source, Span};
use crate::yaml::Node;
use crate::{budget, path_glob, protected};

const DEFAULT_MAX_PARALLEL: usize = 10;

/// Compiles one list of steps: a pipeline's, or a loop's.
pub(super) struct Compiler<'a> {
    pub project: &'a Project,
    pub manifest: &'a Node,
    /// The file that is being compiled.
    pub pipeline: &'a Node,
    /// It is the one that is run, not one that is called.
    pub is_top: bool,
    /// `.wave` or `.agents`.
    pub layout: &'static str,
    pub options: &'a Options,
    pub graph: &'a Graph<'a>,
    pub around: Surroundings,
    /// For each step of the graph.
    pub outputs: Vec<Outputs>,
    /// The entries of `write` lists, to be tested once the protected paths are known.
    pub claimed: Vec<Claim>,
    pub tally: &'a mut Tally,
    /// By path; nothing for a schema whose faults have been reported.
    pub schemas: &'a mut HashMap<RelPath, Option<Digest>>,
    pub files: &'a mut Files,
    pub plan: &'a mut Plan,
    pub errors: &'a mut Diagnostics,
}

/// What else the compilers of one plan share.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub steps: usize,
    /// By persona.
    pub system_prompts: HashMap<String, Digest>,
    /// Where artifacts land in the project, to be tested once all protected paths are known.
    pub written: Vec<(RelPath, Span)>,
}

pub(super) fn compile(
    project: &Project,
    source: &Arc<Source>,
    layout: &'static str,
    options: &Options,
    mut files: Files,
    mut errors: Diagnostics,
) -> Result<Plan, Diagnostics> {
    let (manifest, mut pipeline) = (&project.manifest, read(source, &mut errors));
    let left_out = course::follow(&mut pipeline, &options.course, manifest, &mut errors);
    let max_parallel = manifest.at("runtime.max_concurrency").positive();
    let fixtures = manifest.at("runtime.secrets.allowed_files").items().iter().filter_map(Node::text);
    let not_tests = manifest.at("project.not_tests").items().iter().filter_map(Node::text);
    let mut plan = Plan {
        name: name_of(&pipeline, source),
        description: printable(pipeline.at("metadata.description").text().unwrap_or_default()),
        max_parallel: max_parallel.map_or(DEFAULT_MAX_PARALLEL, |count| count as usize),
        limits: limits::of_project(manifest),
        warn_at: manifest.at("runtime.cost.warn_at").positive().map(budget::microdollars),
        allowed_secrets: fixtures.filter_map(path_glob::pattern).collect(),
        forge: forge::of_project(manifest, project.remote.as_ref()),
        max_checks: manifest.at("runtime.max_checks").positive().map(|count| count as usize),
        breaker: retry::breaker(manifest),
        course: Course {
            rigor: course::rigor(&options.course, manifest, &pipeline),
            ..options.course.clone()
        },
        left_out,
        not_tests: not_tests.filter_map(path_glob::pattern).collect(),
        needs_request: pipeline.get("needs_request").is_true(),
        ..Plan::default()
    };
    errors.keep(executors::check_model(&Node::of_text(options.model.as_deref())));

    let graph = Graph::of_pipeline(pipeline.get("steps"), &mut errors);
    let mut compiler = Compiler {
        project,
        manifest,
        pipeline: &pipeline,
        is_top: true,
        layout,
        options,
        graph: &graph,
        around: Surroundings {
            name: plan.name.clone(),
            trail: vec![source.name.clone()],
            ..Surroundings::default()
        },
        outputs: Vec::new(),
        claimed: Vec::new(),
        tally: &mut Tally::default(),
        schemas: &mut HashMap::new(),
        files: &mut files,
        plan: &mut plan,
        errors: &mut errors,
    };
    compiler.choose_mode();
    compiler.plan.setup = compiler.setup();
    compiler.plan.services = compiler.services();
    let (routine, _) = compiler.routine();
    let named = |alias| routine.outputs.iter().find(|(name, _)| name == alias).cloned();
    compiler.plan.outputs = pipeline.get("pipeline_outputs").keys().filter_map(named).collect();
    compiler.plan.steps = routine.steps;
    compiler.plan_final_checks();
    compiler.plan_mode();
    compiler.plan_board();
    scenes::cast(compiler.plan, manifest, options.script.as_deref(), compiler.files, compiler.errors);
    compiler.plan.protected = protected::patterns(&compiler.files.relied_on);
    compiler.refuse_protected_artifacts();

    if errors.is_empty() { Ok(plan) } else { Err(errors) }
}

pub(super) fn read(source: &Arc<Source>, errors: &mut Diagnostics) -> Node {
    let mut pipeline = keys::PIPELINE.read(source, errors);
    validation::into_contracts(&mut pipeline);
    pipeline
}

pub(super) fn name_of(pipeline: &Node, source: &Source) -> String {
    let stem = Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy();
    printable(pipeline.at("metadata.name").text().unwrap_or(&stem))
}

impl Compiler<'_> {
    /// The graph's steps, and what they make.
    pub(super) fn routine(&mut self) -> (Routine, Outputs) {
        let (order, is_pipeline) = (&self.graph.order, !self.graph.is_loop);
        self.outputs.resize_with(self.graph.steps.len(), Outputs::default);
        for &index in order {
            self.outputs[index] = self.artifacts(&Scope::of(index));
        }
        self.declare_final_messages();
        let mut steps: Vec<_> = order.iter().map(|&index| self.step(index)).collect();
        if is_pipeline && !steps.is_empty() {
            self.note_requirements(&Scope::of(0));
        }
        self.lift_protected_claims(&mut steps);
        // A rework is a part of its step, and has that step's hooks.
        let is_rework = |(index, _): &(usize, Step)| self.graph.is_rework(*index);
        let (reworks, steps): (Vec<_>, Vec<_>) = order.iter().copied().zip(steps).partition(is_rework);
        let (order, mut steps): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        self.attach_hooks(&mut steps);
        let mut finished = Vec::new();
        for (index, mut step) in order.into_iter().zip(steps) {
            self.add_reworks(index, &mut step, &reworks);
            let mut step = self.copied(index, step);
            self.add_routes(index, &mut step);
            finished.push(Arc::new(step));
        }
        let finished = self.bind_environments(finished);
        let (outputs, made) = self.routine_outputs();
        (Routine { name: self.around.name.clone(), steps: finished, outputs }, made)
    }

    /// A compiler for steps that one of this one's steps runs.
    pub(super) fn inner<'b>(
        &'b mut self,
        pipeline: &'b Node,
        graph: &'b Graph<'b>,
        around: Surroundings,
    ) -> Compiler<'b> {
        Compiler {
            project: self.project,
            manifest: self.manifest,
            pipeline,
            is_top: false,
            layout: self.layout,
            options: self.options,
            graph,
            around,
            outputs: Vec::new(),
            claimed: Vec::new(),
            tally: self.tally,
            schemas: self.schemas,
            files: self.files,
            plan: self.plan,
            errors: self.errors,
        }
    }

    pub(super) fn rigor(&self) -> Option<Rigor> {
        course::rigor(&self.plan.course, self.manifest, self.pipeline)
    }

    /// A path under the layout directory, made of names that have been checked.
    pub(super) fn in_layout(&self, path: &str) -> RelPath {
        RelPath::new(&format!("{}/{path}", self.layout)).unwrap_or_default()
    }
}
