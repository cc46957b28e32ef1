//! One step: its kind, and all that every kind shares.

use wavelock_core::plan::{Action, Step, Workspace};
use wavelock_core::{Script, Topic};

use super::compiler::Compiler;
use super::owner::{Owner, explain};
use super::permissions::Rules;
use super::templates::{Field, Scope};
use super::{limits, reach, retry};
use crate::yaml::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Gate,
    Aggregate,
    Branch,
    Loop,
    Call,
    Conditional,
    Command,
    Agent,
}

/// Keys that only these kinds use.
const OWN_KEYS: &[(&[Kind], &[&str])] = &[
    (&[Kind::Aggregate], &["aggregate"]),
    (&[Kind::Branch], &["branch"]),
    (&[Kind::Loop], &["loop"]),
    (&[Kind::Loop, Kind::Call], &["pipeline"]),
    (&[Kind::Branch, Kind::Loop, Kind::Call], &["input", "input_ref", "config"]),
    (&[Kind::Command], &["script"]),
    (
        &[Kind::Command, Kind::Agent],
        &["exec", "write", "confine_to", "permissions", "budget", "fallbacks", "mcp", "workspace.mount"],
    ),
];

impl Kind {
    pub(super) fn of(step: &Node) -> Self {
        let is_typed =
            |kind| [step.get("type"), step.at("exec.type")].iter().any(|node| node.text() == Some(kind));
        let has = |path| !step.is_faulty() && step.at(path).is_set();
        match () {
            () if has("gate") || is_typed("gate") => Self::Gate,
            () if has("aggregate") => Self::Aggregate,
            () if has("branch") => Self::Branch,
            () if has("loop") => Self::Loop,
            () if has("pipeline")
                || is_typed("pipeline")
                || !step.get("strategy").is_faulty() && has("strategy.child_pipeline") =>
            {
                Self::Call
            }
            () if is_typed("conditional") => Self::Conditional,
            () if has("script") || is_typed("command") => Self::Command,
            () => Self::Agent,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Gate => "a gate",
            Self::Aggregate => "an `aggregate` step",
            Self::Branch => "a `branch` step",
            Self::Loop => "a `loop` step",
            Self::Call => "a step that runs a pipeline",
            Self::Conditional => "a conditional step",
            Self::Command => "a command step",
            Self::Agent => "an agent's step",
        }
    }

    pub(super) fn runs_steps(self) -> bool {
        matches!(self, Self::Branch | Self::Loop | Self::Call)
    }
}

impl Compiler<'_> {
    /// After a fault the step holds stand-ins, which never leave the compiler.
    pub(super) fn step(&mut self, index: usize) -> Step {
        let vertex = &self.graph.steps[index];
        let (node, kind) = (vertex.node, Kind::of(vertex.node));
        let (inputs, scope) = self.injections(index);
        let workspace = self.workspace(index, &scope);
        let mounts = if let Workspace::Mounts(mounts) = &workspace { mounts.as_slice() } else { &[] };
        let persona = self.persona(node.get("persona"), &scope);
        let own = vertex.needs.iter().filter(|need| !self.graph.steps[**need].is_outside);
        let needs: Vec<String> = own.map(|need| self.graph.steps[*need].id.into()).collect();
        let injected =
            node.at("memory.inject_artifacts").items().iter().filter(|item| !item.get("optional").is_true());
        let named = node
            .get("dependencies")
            .items()
            .iter()
            .chain(injected.map(|item| item.get("step")))
            .chain([node.at("workspace.ref")]);
        let firm: Vec<_> = named
            .filter_map(Node::text)
            .chain(node.at("strategy.items_source").text().and_then(|path| path.split('/').next()))
            .collect();
        let soft_needs = needs.iter().filter(|need| !firm.contains(&need.as_str())).cloned().collect();
        self.tally.steps += 1;
        self.refuse_foreign_keys(node, kind);
        if kind == Kind::Gate {
            let gate = self.gate(node, &scope);
            let retry = if gate.is_gate() { gate.retry.clone() } else { retry::read(node) };
            return Step { needs, soft_needs, workspace, retry, ..gate };
        }
        let mut adapters = Vec::new();
        let action = match kind {
            Kind::Aggregate => self.aggregate(node.get("aggregate"), &scope),
            Kind::Branch | Kind::Call => self.call(&scope),
            Kind::Loop => self.repeat(&scope),
            Kind::Gate | Kind::Conditional => Some(Action::Pass),
            Kind::Command => self.command(node, &scope).map(Action::Command),
            Kind::Agent => {
                let agent;
                (agent, adapters) = self.agent(node, persona.as_ref(), &scope);
                agent.map(Action::Agent)
            }
        };
        self.note_written(index, mounts);
        let owners = [Owner::new(format!("step {}", vertex.id), node), Owner::of(persona.as_ref())];
        let rules = Rules::gather(&owners, persona.as_ref(), &adapters, self.errors);
        self.note_claimed(vertex.id, &owners, mounts);
        let mut policy = rules.policy(mounts, self.files);
        let list = node.get("confine_to");
        policy.confined_to = self.array(list, &scope);
        if let Some(written) = list.text() {
            explain(&mut policy, Topic::Write, &format!("of that, only {written}"), &owners[0].cite(list));
        }
        reach::grant(&mut policy, &owners, self.manifest);
        let timeout = limits::impose(&mut policy, &owners, self.manifest, self.options.timeout);
        if !matches!(kind, Kind::Agent | Kind::Command) {
            policy.write.clear();
        }
        // With a pipeline for each item, a contract on a file reads what they all made.
        if kind.runs_steps() {
            self.note_copies(index);
        }
        let step = Step {
            needs,
            soft_needs,
            policy,
            inputs,
            artifacts: self.outputs[index].artifacts().filter(|_| !kind.runs_steps()).cloned().collect(),
            checks: self.checks(&scope, mounts, timeout),
            retry: retry::read(node),
            forge: self.forge_rights(node, persona.as_ref()),
            links: self.links(node, &scope),
            timeout,
            workspace,
            ..Step::new(vertex.id, action.unwrap_or(Action::Command(Script::default())))
        };
        self.note_copies(index);
        step
    }

    fn refuse_foreign_keys(&mut self, step: &Node, kind: Kind) {
        let foreign = OWN_KEYS.iter().filter(|(users, _)| !users.contains(&kind) && kind != Kind::Gate);
        for key in foreign
            .flat_map(|(_, keys)| *keys)
            .filter(|key| step.at(key).is_set() && !step.at(key).is_faulty())
        {
            let message = format!("{} does not use `{key}`", kind.title());
            self.errors.add(&step.at(key).span, message, "remove it, or move it to a step of its own");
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
        if script.code.contains("pipefail") {
            // Its author's `sh` has that option, and Debian's does not.
            script.code.insert_str(0, r#"(set -o pipefail) 2>/dev/null || exec bash "$0"; "#);
        }
        Some(script)
    }
}
