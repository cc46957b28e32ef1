//! Turns one pipeline file into a plan. It goes on after a fault, so that one pass finds them all.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use wavelock_core::plan::{Action, Plan, Scene, Step, Workspace};
use wavelock_core::{Digest, RelPath, Script};

use super::artifacts::Outputs;
use super::claims::Claim;
use super::graph::Graph;
use super::owner::Owner;
use super::permissions::Rules;
use super::templates::{Field, Scope};
use super::{Options, Project, forge, gates, keys, limits, reach, retry, scenes};
use crate::diagnostics::{Diagnostics, printable};
use crate::files::Files;
use crate::source::{Source, Span};
use crate::yaml::Node;
use crate::{budget, path_glob, protected};

const DEFAULT_MAX_PARALLEL: usize = 10;

pub(super) struct Compiler<'a> {
    pub manifest: &'a Node,
    /// The file that is being compiled.
    pub pipeline: &'a Node,
    /// It is the one that is run, not one that is called.
    pub is_top: bool,
    /// `.wave` or `.agents`.
    pub layout: &'static str,
    pub options: &'a Options,
    pub graph: &'a Graph<'a>,
    /// For each step of the graph.
    pub outputs: Vec<Outputs>,
    pub scenes: Option<HashMap<String, Vec<Scene>>>,
    /// By path; nothing for a schema whose faults have been reported.
    pub schemas: HashMap<RelPath, Option<Digest>>,
    /// By persona.
    pub system_prompts: HashMap<String, Digest>,
    /// Where artifacts land in the project, to be tested once all protected paths are known.
    pub written: Vec<(RelPath, Span)>,
    /// The entries of `write` lists, likewise.
    pub claimed: Vec<Claim>,
    pub files: Files,
    pub plan: Plan,
    pub errors: Diagnostics,
}

pub(super) fn compile(
    project: &Project,
    source: &Arc<Source>,
    layout: &'static str,
    options: &Options,
    mut files: Files,
    mut errors: Diagnostics,
) -> Result<Plan, Diagnostics> {
    let manifest = &project.manifest;
    let pipeline = keys::PIPELINE.read(source, &mut errors);
    pipeline.refuse_unsupported(&mut errors);
    let graph = Graph::new(pipeline.get("steps"), &mut errors);
    let stem = Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy();
    let max_parallel = manifest.at("runtime.max_concurrency").positive();
    let fixtures = manifest.at("runtime.secrets.allowed_files").items().iter().filter_map(Node::text);
    let plan = Plan {
        name: printable(pipeline.at("metadata.name").text().unwrap_or(&stem)),
        description: printable(pipeline.at("metadata.description").text().unwrap_or_default()),
        max_parallel: max_parallel.map_or(DEFAULT_MAX_PARALLEL, |count| count as usize),
        limits: limits::of_project(manifest),
        warn_at: manifest.at("runtime.cost.warn_at").positive().map(budget::microdollars),
        allowed_secrets: fixtures.filter_map(path_glob::pattern).collect(),
        forge: forge::of_project(manifest, project.remote.as_ref()),
        max_checks: manifest.at("runtime.max_checks").positive().map(|count| count as usize),
        ..Plan::default()
    };
    let compiler = Compiler {
        manifest,
        pipeline: &pipeline,
        is_top: true,
        layout,
        options,
        graph: &graph,
        outputs: graph.steps.iter().map(|_| Outputs::default()).collect(),
        scenes: options.script.as_ref().map(|path| scenes::chosen(path, &graph, &mut files, &mut errors)),
        schemas: HashMap::new(),
        system_prompts: HashMap::new(),
        written: Vec::new(),
        claimed: Vec::new(),
        files,
        plan,
        errors,
    };
    compiler.run()
}

impl Compiler<'_> {
    fn run(mut self) -> Result<Plan, Diagnostics> {
        for &index in &self.graph.order {
            self.outputs[index] = self.artifacts(&Scope::of(index));
        }
        let mut steps: Vec<_> = self.graph.order.iter().map(|&index| self.step(index)).collect();
        if !steps.is_empty() {
            self.note_requirements(&Scope::of(0));
        }
        self.attach_hooks(&mut steps);
        self.plan.steps = steps.into_iter().map(Arc::new).collect();
        self.plan.setup = self.setup();
        self.plan.services = self.services();
        self.plan_final_checks();
        self.plan.protected = protected::patterns(&self.files.relied_on);
        self.refuse_protected_artifacts();
        self.lift_protected_claims();
        if self.errors.is_empty() { Ok(self.plan) } else { Err(self.errors) }
    }

    /// After a fault the step holds stand-ins, which never leave the compiler.
    fn step(&mut self, index: usize) -> Step {
        let vertex = &self.graph.steps[index];
        let node = vertex.node;
        let (inputs, scope) = self.injections(index);
        let workspace = self.workspace(node.get("workspace"), &scope);
        let mounts = if let Workspace::Mounts(mounts) = &workspace { mounts.as_slice() } else { &[] };
        let persona = self.persona(node.get("persona"), &scope);
        let needs = vertex.needs.iter().map(|need| self.graph.steps[*need].id.into()).collect();
        if gates::is_gate(node) {
            return Step { needs, workspace, ..Step::new(vertex.id, Action::Gate(self.gate(node, &scope))) };
        }
        let is_command = node.get("script").is_set()
            || [node.get("type"), node.at("exec.type")].iter().any(|kind| kind.text() == Some("command"));
        let (action, adapters) = if is_command {
            (self.command(node, &scope).map(Action::Command), Vec::new())
        } else {
            let (agent, adapters) = self.agent(node, persona.as_ref(), &scope);
            (agent.map(Action::Agent), adapters)
        };
        self.note_written(index, mounts);
        let owners = [Owner::new(format!("step {}", vertex.id), node), Owner::of(persona.as_ref())];
        let rules = Rules::gather(&owners, persona.as_ref(), &adapters, &mut self.errors);
        self.note_claimed(vertex.id, &owners, mounts);
        let mut policy = rules.policy(mounts, &self.files);
        reach::grant(&mut policy, &owners, self.manifest);
        let timeout = limits::impose(&mut policy, &owners, self.manifest, self.options.timeout);
        Step {
            needs,
            policy,
            inputs,
            artifacts: self.outputs[index].artifacts().cloned().collect(),
            checks: self.checks(&scope, mounts, timeout),
            retry: retry::read(node),
            forge: self.forge_rights(node, persona.as_ref()),
            timeout,
            workspace,
            ..Step::new(vertex.id, action.unwrap_or(Action::Command(Script::default())))
        }
    }

    fn command(&mut self, step: &Node, scope: &Scope) -> Option<Script> {
        let (script, exec) = (step.get("script"), step.get("exec"));
        let in_exec = exec.get("source_path").or(exec.get("source"));
        if script.is_set() && in_exec.text().is_some() {
            self.errors.add(&in_exec.span, "this step has both `script` and `exec`", "keep one of them");
        } else if !script.or(in_exec).is_set() {
            self.errors.add(&step.span, "this command step has nothing to run", "add `script`: shell code");
        }
        let code = match script.is_set() {
            true => self.expand(script, Field::Script, scope),
            false => self.exec_source(exec, Field::Script, scope),
        };
        let mut script = self.script(&code?)?;
        if script.code.contains("WAVE_DEPS_DIR") {
            // On the same line, so that the shell's messages give the author's line numbers.
            script.code.insert_str(0, &format!("export WAVE_DEPS_DIR=\"$PWD/{}/artifacts\"; ", self.layout));
        }
        Some(script)
    }

    /// A path under the layout directory, made of names that have been checked.
    pub(super) fn in_layout(&self, path: &str) -> RelPath {
        RelPath::new(&format!("{}/{path}", self.layout)).unwrap_or_default()
    }
}
