//! Compiles a wave: designers, then workers in parallel, then the tests, then deploys, then each closure role in turn.

use std::sync::Arc;
use std::time::Duration;

use wavelock_core::claims::Target as EvalTarget;
use wavelock_core::evidence::TestRules;
use wavelock_core::mode::{Mode, gate_before};
use wavelock_core::plan::{
    Action, Agent, Check, CheckKind, Injection, OnCheckFailure, Route, Step, Target, When,
};
use wavelock_core::{Policy, RelPath, Script, WriteRules};

use super::config::{Config, path_of};
use super::document::Document;
use super::executors::{Choice, Mix};
use super::matrix::Matrix;
use super::member::Member;
use super::rules::Rules;
use super::{AgentLabel, Label, Options, Reader, Role, Wave, catalog, policy, roles};
use crate::diagnostics::{Diagnostics, printable};
use crate::profile::Deploys;
use crate::source::Span;
use crate::yaml::Node;

/// The artifact that holds an agent's final message, for the closure roles.
pub(super) const MESSAGE: &str = "message";

pub(super) struct Compiler<'a> {
    pub reader: Reader,
    pub config: &'a Config,
    pub options: &'a Options,
    pub wave: &'a Document,
    pub number: u32,
    pub matrix: Matrix,
    pub deploys: Deploys,
    pub targets: Vec<EvalTarget>,
    pub context7: Node,
    /// Each with its agent, if it has one.
    pub steps: Vec<(Step, Option<&'a Member>)>,
    pub labels: Vec<AgentLabel>,
}

pub(super) fn compile(
    mut reader: Reader,
    config: &Config,
    number: u32,
    file: &RelPath,
    options: &Options,
) -> Result<Wave, Diagnostics> {
    let source = reader.read(file, &Span::NOWHERE);
    let wave = source.as_ref().and_then(|source| reader.document(source));
    // The rules would only echo a fault in the text.
    let (Some(source), Some(mut wave), true) = (source, wave, reader.errors.is_empty()) else {
        return Err(reader.errors);
    };
    roles::assign(&mut wave.members, config);
    wave.members.sort_by_key(|member| member.role);
    Rules { reader: &mut reader, config, wave: &wave, number }.check();
    let matrix = Matrix::read(&mut reader, config, &wave);
    matrix.check(&mut reader, &wave, number, options.is_due);
    let mut compiler = Compiler {
        targets: catalog::targets(&mut reader, config, &wave),
        context7: reader.context7_index(&config.context7_index()),
        deploys: Deploys::read(
            &mut reader.files,
            config.project.as_deref(),
            &mut reader.errors,
            &mut reader.notices,
        ),
        steps: Vec::new(),
        labels: Vec::new(),
        wave: &wave,
        reader,
        config,
        options,
        number,
        matrix,
    };
    compiler.choose_mode();
    compiler.add_steps();
    compiler.plan_board();
    compiler.finish(file, &source.text)
}

fn send_back(when: When, owners: &[String]) -> Vec<Route> {
    vec![Route { when, to: if owners.is_empty() { Target::Nowhere } else { Target::Owners(owners.into()) } }]
}

impl<'a> Compiler<'a> {
    fn choices(&mut self) -> Vec<Choice<'a>> {
        let Self { reader, config, options, wave, .. } = self;
        let mut choices: Vec<_> =
            wave.members.iter().map(|member| Choice::new(reader, config, member, options)).collect();
        let mut mix = Mix { targets: config.policy("runtimeMixTargets"), counts: Default::default() };
        for Choice { member, runtimes, selected_by, .. } in &choices {
            let (id, runtime) = (&member.id, runtimes[0]);
            if !mix.admit(runtime, true) {
                let message =
                    format!("agent {id} is one more on `{runtime}` than `runtimeMixTargets` allows");
                reader.errors.add(&member.at, message, "give it another executor, or raise that target");
            }
            if runtime == "local"
                && member.needs_proof(wave)
                && (options.is_due || *selected_by != "cli-default")
            {
                let message = format!("agent {id} must prove something live, which `local` cannot");
                reader.errors.add(&member.at, message, "give it a real executor");
            }
        }
        for choice in &mut choices {
            choice.add_fallbacks(reader, &mut mix, choice.member.needs_proof(wave), options.retries);
        }
        choices
    }

    fn add_steps(&mut self) {
        let (choices, suite) = (self.choices(), self.suite());
        let designers = choices.iter().filter(|choice| choice.member.role == Role::Design);
        let designs: Vec<_> = designers
            .map(|choice| {
                let step = self.agent_step(choice, false);
                self.add(step, Some(choice.member), &[])
            })
            .collect();

        let workers =
            choices.iter().filter(|choice| choice.member.is_worker() && !choice.member.role.closes());
        // Workspaces are separate, so a deploy beside the other workers would ship none of their work.
        let (deployers, workers): (Vec<_>, Vec<_>) =
            workers.partition(|choice| choice.member.role == Role::Deploy);
        let (mut last, mut owners) = (designs, Vec::new());
        for (group, tests) in [(workers, "tests"), (deployers, "tests.after-deploy")] {
            let ids = self.add_workers(&group, &last);
            if !ids.is_empty() {
                owners.extend(ids.clone());
                last = ids;
            } else if tests != "tests" {
                break;
            }
            if let Some(suite) = &suite {
                let (checks, policy, routes) =
                    (vec![suite.clone()], policy::shared(self.config), send_back(When::Failure, &owners));
                last = vec![self.add(
                    Step { checks, policy, routes, ..Step::new(tests, Action::Pass) },
                    None,
                    &last,
                )];
            }
        }
        for choice in choices.iter().filter(|choice| choice.member.role.closes()) {
            let mut step = self.agent_step(choice, choice.member.is_worker());
            step.routes = send_back(When::Refusal, &owners);
            if !step.policy.write.is_empty() {
                step.checks.extend(suite.clone());
                owners.push(step.id.clone());
            }
            step.inputs = self.messages();
            last = vec![self.add(step, Some(choice.member), &last)];
        }
    }

    fn add_workers(&mut self, choices: &[&Choice<'a>], needs: &[String]) -> Vec<String> {
        let mut ids = Vec::new();
        for choice in choices {
            let (step, delay) = (self.agent_step(choice, true), self.options.stagger * ids.len() as u32);
            let mut own = needs.to_vec();
            if !delay.is_zero() {
                let script = Script { code: format!("sleep {}", delay.as_secs_f64()), values: Vec::new() };
                let pause = Step {
                    timeout: delay + Step::DEFAULT_TIMEOUT,
                    ..Step::new(format!("{}.pause", step.id), Action::Command(script))
                };
                own = vec![self.add(pause, None, needs)];
            }
            ids.push(self.add(step, Some(choice.member), &own));
        }
        ids
    }

    fn add(&mut self, step: Step, member: Option<&'a Member>, needs: &[String]) -> String {
        let id = step.id.clone();
        self.steps.push((Step { needs: needs.into(), max_visits: self.options.retries + 1, ..step }, member));
        id
    }

    /// What each agent so far said last.
    fn messages(&self) -> Vec<Injection> {
        let speakers =
            self.steps.iter().filter(|(step, _)| step.artifacts.iter().any(|it| it.name == MESSAGE));
        let injection = |(step, _): &(Step, _)| Injection {
            step: step.id.clone(),
            artifact: MESSAGE.into(),
            paths: vec![path_of(&format!(".wave/artifacts/{}.md", step.id))],
            variable: None,
            required: false,
            schema: None,
        };
        speakers.map(injection).collect()
    }

    fn suite(&mut self) -> Option<Check> {
        let command = self.config.get("validation.testCommand");
        let code = command.text()?;
        if crate::shell::runs_nothing(code) {
            let message = "this test command runs nothing, so it would always pass";
            self.reader.errors.add(&command.span, message, "write the command that runs the tests");
        }
        self.reader.files.protect_executed(code, &RelPath::default());
        let seconds = self.config.get("validation.testCommandTimeout").positive();
        let kind = CheckKind::TestSuite {
            script: Script { code: code.into(), values: Vec::new() },
            dir: RelPath::default(),
            timeout: seconds.map_or(Step::DEFAULT_TIMEOUT, Duration::from_secs_f64),
            rules: TestRules::default(),
        };
        Some(Check { kind, on_failure: OnCheckFailure::Fail })
    }

    fn finish(self, file: &RelPath, text: &str) -> Result<Wave, Diagnostics> {
        // The local runtime only writes placeholders, so nobody need let it start.
        let is_real = |agent: &Agent| agent.executors.iter().any(|it| !it.is_local());
        let is_watched = |step: &Step| {
            step.policy.environment.is_some()
                && self.reader.plan.mode == Mode::Oversight
                && step.agent().is_some_and(is_real)
        };
        let watched = self.steps.iter().filter(|(step, _)| is_watched(step));
        let watched: Vec<_> =
            watched.filter_map(|(step, member)| Some((step.id.clone(), self.site_of((*member)?)?))).collect();
        let Self { mut reader, config, wave, number, steps, labels, .. } = self;
        let ids = watched
            .iter()
            .map(|(id, _)| gate_before(id))
            .chain(steps.iter().map(|(step, _)| step.id.clone()));
        let names: Vec<_> = ids.map(|id| super::dashed(&id, "")).collect();
        let places = watched
            .iter()
            .map(|_| &wave.at)
            .chain(steps.iter().map(|(_, member)| member.map_or(&wave.at, |member| &member.at)));
        reader.refuse_repeats(names.iter().map(String::as_str).zip(places));
        reader.loader().share();
        let (protected, definitions) = (reader.protected(config), reader.definitions(config));
        let Reader { mut plan, errors, notices, .. } = reader;
        if !errors.is_empty() {
            return Err(errors);
        }
        let guarded = WriteRules::new(&Policy::default(), &protected, Vec::new()).expect("valid patterns");
        for (mut step, member) in steps {
            step.policy.lifted.extend(member.into_iter().flat_map(|member| policy::lifted(member, &guarded)));
            plan.steps.push(Arc::new(step));
        }
        watched.iter().for_each(|(id, site)| site.guard(id, &mut plan.steps));
        if plan.is_simulated() {
            plan.withhold_environments();
        }
        let title = text
            .lines()
            .find_map(|line| line.strip_prefix('#')?.strip_prefix(char::is_whitespace))
            .map(|title| printable(title.trim()));
        let project = config.project.as_ref().map(|id| format!("{id}-")).unwrap_or_default();
        plan.name = format!("{project}{}-wave-{number}", config.lane);
        plan.description = title.unwrap_or(format!("Wave {number}"));
        plan.setup.network =
            policy::shared(config).network.into_iter().filter(|it| it.local_port().is_none()).collect();
        plan.setup.command = config.get("sandbox.setupCommand").text().map(String::from);
        (plan.max_parallel, plan.protected) = (plan.steps.len(), protected);
        let label = Label {
            lane: config.lane.clone(),
            wave: number,
            file: file.clone(),
            commit_message: wave.commit_message.as_deref().map_or(plan.description.clone(), printable),
            commits: false,
            state_root: config.state_root.clone(),
            state_dir: config.state_dir(),
            state_file: None,
            deploy_kind: wave.deploy_kind.clone(),
            definitions,
            agents: labels,
        };
        Ok(Wave { plan, label, request: text.into(), notices })
    }
}
