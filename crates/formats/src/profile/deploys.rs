//! What the profile makes of a plan, in either language.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use wavelock_core::approval::Gate;
use wavelock_core::mode::{Mode, Validation, gate_before};
use wavelock_core::plan::{Action, Check, CheckKind, OnCheckFailure, Step, Workspace};
use wavelock_core::{Destination, Reason, RelPath, Template, Topic};

use super::{check, find, id_of, keys};
use crate::diagnostics::{Diagnostics, printable};
use crate::files::Files;
use crate::source::Span;
use crate::suggestion::suggest;
use crate::yaml::{ABSENT, Node};

/// The profile, with the place of each value.
pub(crate) struct Deploys(Node);

/// One environment. The profile need not know it, and then grants it nothing.
#[derive(Clone)]
pub(crate) struct Site {
    /// Empty if the project has none.
    pub id: String,
    pub node: Node,
}

impl Deploys {
    pub(crate) fn read(
        files: &mut Files,
        project: Option<&str>,
        errors: &mut Diagnostics,
        notices: &mut BTreeSet<String>,
    ) -> Self {
        Self(find(files, project, errors).map_or(ABSENT.clone(), |source| check(&source, errors, notices)))
    }

    /// The mode, and where it is written. `own` is what a wave or a pipeline says.
    pub(crate) fn mode(&self, own: &Node) -> (Mode, Span) {
        let written = own.or(self.0.get(keys::MODE));
        (written.text().and_then(Mode::named).unwrap_or_default(), written.span.clone())
    }

    fn environments(&self) -> &[Node] {
        self.0.get("deployEnvironments").items()
    }

    /// The one with this id, or the default one.
    pub(crate) fn site(&self, id: Option<&str>) -> Site {
        let all = self.environments();
        let default = all.iter().find(|it| it.get("isDefault").is_true()).or(all.first());
        let id = id.map(str::to_lowercase).or(default.map(id_of)).unwrap_or_default();
        Site { node: all.iter().find(|it| id_of(it) == id).unwrap_or(&ABSENT).clone(), id }
    }

    /// `more` are the ids that are known beside the profile's.
    pub(crate) fn refuse_unknown(&self, id: &str, at: &Span, more: &[&str], errors: &mut Diagnostics) {
        let ids: Vec<_> = self.environments().iter().map(id_of).collect();
        let known = || ids.iter().map(String::as_str).chain(more.iter().copied());
        if !self.0.is_faulty() && !known().any(|known| known.eq_ignore_ascii_case(id)) {
            let otherwise = "add it to `deployEnvironments` in .wave/project-profile.json";
            let message = format!("the project profile has no deploy environment `{id}`");
            errors.add(at, message, suggest(id, known(), otherwise));
        }
    }

    /// For dark-factory mode.
    pub(crate) fn require_commands(&self, errors: &mut Diagnostics) {
        for environment in self.environments() {
            for key in ["validationCommand", "rollbackCommand"] {
                if !environment.get(key).is_set() {
                    let message = format!("dark-factory mode needs a `{key}` for `{}`", id_of(environment));
                    errors.add(&environment.get("id").span, message, "add one, or use oversight mode");
                }
            }
        }
    }
}

impl Site {
    fn list(&self, key: &str) -> impl Iterator<Item = (&str, &Span)> {
        self.node.get(key).items().iter().filter_map(|item| Some((item.text()?, &item.span)))
    }

    fn validation(&self) -> Option<Validation> {
        let seconds = self.node.get("timeoutSeconds").positive();
        Some(Validation {
            environment: self.id.clone(),
            command: self.node.get("validationCommand").text()?.into(),
            rollback: self.node.get("rollbackCommand").text().map(String::from),
            timeout: seconds.map_or(Step::DEFAULT_TIMEOUT, Duration::from_secs_f64),
        })
    }

    /// For the agent, and for the person who lets it start.
    pub(crate) fn terms(&self) -> String {
        let listed = |key| match self.list(key).map(|(text, _)| text).collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => "none".into(),
            list => list,
        };
        let command = |key| self.node.get(key).text().map_or("none".into(), printable);
        format!(
            "Deploy environment: {}\nSecrets: {}\nHosts: {}\nValidation, which Wavelock runs afterwards: {}\n\
             Rollback, which it runs if that fails: {}",
            if self.id.is_empty() { "none" } else { &self.id },
            listed("secrets"),
            listed("hosts"),
            command("validationCommand"),
            command("rollbackCommand"),
        )
    }

    /// Gives a step this environment's secrets and hosts in place of any others, and its validation.
    pub(crate) fn bind(&self, step: &mut Step, files: &mut Files) {
        let policy = &mut step.policy;
        policy.clear_reach();
        policy.environment = Some(self.id.clone());
        policy.env.extend(self.list("secrets").map(|(name, _)| name.into()));
        policy.network.extend(self.list("hosts").filter_map(|(host, _)| Destination::new(host).ok()));
        for (topic, key) in [(Topic::Environment, "secrets"), (Topic::Network, "hosts")] {
            let owner = format!("environment {}", self.id);
            let reason =
                |(rule, at): (&str, &Span)| Reason { topic, rule: rule.into(), source: at.cite(&owner) };
            policy.reasons.extend(self.list(key).map(reason));
        }
        let Some(validation) = self.validation() else { return };
        for code in validation.rollback.iter().chain([&validation.command]) {
            files.protect_executed(code, &RelPath::default());
        }
        // First, so that no other check's failure leaves the environment unexamined.
        step.checks
            .insert(0, Check { kind: CheckKind::Validation(validation), on_failure: OnCheckFailure::Fail });
    }

    /// Puts a gate before the step `id`.
    pub(crate) fn guard(&self, id: &str, steps: &mut Vec<Arc<Step>>) {
        let Some(index) = steps.iter().position(|step| step.id == id) else { return };
        let (step, name) = (Arc::make_mut(&mut steps[index]), gate_before(id));
        let retries = match step.retry.max_attempts {
            ..=1 => String::new(),
            most => format!(" If it fails, it is tried again without asking, {most} times in all."),
        };
        let question = Template::text(format!("May {id} start?{retries}\n{}", self.terms()));
        let gate = Step {
            needs: step.needs.clone(),
            soft_needs: step.soft_needs.clone(),
            workspace: match &step.workspace {
                Workspace::Mounts(_) => Workspace::default(),
                project => project.clone(),
            },
            max_visits: step.max_visits,
            is_on_demand: step.is_on_demand,
            ..Step::new(&name, Action::Gate(Gate { question, ..Gate::default() }))
        };
        step.needs.push(name.clone());
        steps.insert(index, Arc::new(gate));
    }
}
