//! A pipeline's mode and deploy environments.

use std::collections::BTreeSet;
use std::sync::Arc;

use wavelock_core::evidence::{TestPhase, TestRules};
use wavelock_core::mode::{Mode, gate_before};
use wavelock_core::plan::{Action, Check, CheckKind, OnCheckFailure, Step};
use wavelock_core::{Part, RelPath, Script};

use super::compiler::Compiler;
use super::step::Kind;
use crate::profile::Deploys;
use crate::shell::runs_nothing;
use crate::yaml::Node;

impl Compiler<'_> {
    fn deploys(&mut self) -> Deploys {
        Deploys::read(self.files, None, self.errors, &mut BTreeSet::new())
    }

    /// Called before any step is compiled.
    pub(super) fn choose_mode(&mut self) {
        self.plan.mode = self.deploys().mode(self.pipeline.get("mode")).0;
    }

    /// Called on the finished steps of each routine.
    pub(super) fn bind_environments(&mut self, mut steps: Vec<Arc<Step>>) -> Vec<Arc<Step>> {
        let (graph, is_dark) = (self.graph, self.plan.mode == Mode::DarkFactory);
        let own_mode = self.pipeline.get("mode");
        if is_dark && own_mode.text() == Some(Mode::Oversight.name()) {
            let message = "this pipeline needs oversight, and its caller runs in dark-factory mode";
            self.errors.add(&own_mode.span, message, "give the caller `mode: oversight`");
        }
        for (index, vertex) in graph.steps.iter().enumerate().filter(|(_, vertex)| !vertex.is_outside) {
            let step = steps.iter_mut().find(|step| step.id == vertex.id);
            if is_dark && step.as_ref().is_some_and(|step| step.is_gate()) {
                let message = "dark-factory mode has nobody to open this gate";
                self.errors.add(&vertex.node.get("id").span, message, "remove it, or use `mode: oversight`");
            }
            let named = vertex.node.get("environment");
            let Some(id) = named.text() else { continue };
            let deploys = self.deploys();
            deploys.refuse_unknown(id, &named.span, &[], self.errors);
            self.refuse_misplaced(vertex.node, graph.is_rework(index));
            let (site, Some(step)) = (deploys.site(Some(id)), step) else { continue };
            Arc::make_mut(step).throughout(&mut |form| {
                if let Action::Agent(agent) = &mut form.action {
                    agent.prompt.0.push(Part::Text(format!("\n\n{}", site.terms())));
                }
                if form.is_process() {
                    site.bind(form, self.files);
                }
            });
            let gate = gate_before(vertex.id);
            if steps.iter().any(|step| step.id == gate) {
                let message = format!("`{gate}` is the name of the gate before this step");
                self.errors.add(&named.span, message, "rename the step that has that id");
            } else if !is_dark {
                site.guard(vertex.id, &mut steps);
            }
        }
        steps
    }

    fn refuse_misplaced(&mut self, step: &Node, is_rework: bool) {
        let (named, hosts) = (&step.get("environment").span, step.at("sandbox.allowed_domains"));
        if is_rework {
            let message = "a rework has the environment of the step that it reworks";
            self.errors.add(named, message, "move `environment` to that step");
        } else if !matches!(Kind::of(step), Kind::Agent | Kind::Command) {
            let message = "only an agent's or a command's step can work on an environment";
            self.errors.add(named, message, "move `environment` to the step that deploys");
        } else if hosts.is_set() {
            let message = "a step with an `environment` reaches that environment's hosts alone";
            self.errors.add(&hosts.span, message, "move these to its `hosts` in the project profile");
        }
    }

    /// Called once the plan has its steps and final checks.
    pub(super) fn plan_mode(&mut self) {
        if self.plan.mode == Mode::DarkFactory {
            self.deploys().require_commands(self.errors);
            self.require_tests();
        }
        if self.plan.is_simulated() {
            self.plan.withhold_environments();
        }
    }

    /// Where no step is bound by tests, the project's own are run on the result.
    fn require_tests(&mut self) {
        let binds = |check: &Check| {
            matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.phase != Some(TestPhase::Red))
                && !matches!(check.on_failure, OnCheckFailure::Warn | OnCheckFailure::SkipRest)
        };
        if self.plan.all_steps().iter().flat_map(|step| &step.checks).any(binds) {
            return;
        }
        let Some(code) = self.manifest.at("project.test_command").text().filter(|code| !runs_nothing(code))
        else {
            let (_, at) = self.deploys().mode(self.pipeline.get("mode"));
            let suggestion = "set `project.test_command` in wave.yaml, or use oversight mode";
            return self.errors.add(&at, "dark-factory mode needs a test command", suggestion);
        };
        self.files.protect_executed(code, &RelPath::default());
        let kind = CheckKind::TestSuite {
            script: Script { code: code.into(), values: Vec::new() },
            dir: RelPath::default(),
            timeout: Step::DEFAULT_TIMEOUT,
            rules: TestRules::default(),
        };
        self.plan.final_checks.push(Check { kind, on_failure: OnCheckFailure::Fail });
    }
}
