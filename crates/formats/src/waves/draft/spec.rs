//! What a person or a planner says about a wave, and what its template adds.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavelock_core::claims::SCALES;
use wavelock_core::mode::Mode;

use super::fault;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::profile::{Profile, TEMPLATES};
use crate::source::Source;
use crate::suggestion::suggest;
use crate::waves::config::named;
use crate::waves::roles::SINGLE;
use crate::waves::{Lane, Role};

/// What is empty is left to the template and the project's rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    pub wave: Option<u32>,
    pub template: String,
    pub title: String,
    pub commit_message: String,
    /// The profile's if absent.
    pub oversight_mode: Option<Mode>,
    /// Which of the profile's environments is the wave's default.
    pub deploy_environment: String,
    pub context7: Context7,
    /// The roles beside the workers. Those that the project requires are added.
    pub roles: Option<Vec<Role>>,
    /// Each as a wave file has it.
    pub eval_targets: Vec<String>,
    pub component_promotions: Vec<Promotion>,
    pub agents: Vec<Worker>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context7 {
    pub bundle: String,
    pub query: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Promotion {
    pub component_id: String,
    pub target_level: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Worker {
    pub agent_id: String,
    pub title: String,
    pub role: Option<Role>,
    /// In place of the wave's default.
    pub deploy_environment: String,
    pub executor_profile: String,
    pub goal: String,
    pub owned_paths: Vec<String>,
    pub deliverables: Vec<String>,
    pub components: Vec<String>,
    pub validation_command: String,
    pub exit_contract: BTreeMap<String, String>,
}

pub(super) struct Template {
    role: Role,
    profile: &'static str,
    contract: [&'static str; 4],
    pub level: &'static str,
    /// What a worker is told before its goal.
    pub brief: &'static str,
}

/// In the order of [`TEMPLATES`].
const TEMPLATE: [Template; 4] = [
    Template {
        role: Role::Implementation,
        profile: "implement-fast",
        contract: ["integrated", "none", "unit", "owned"],
        level: "repo-landed",
        brief: "Reach the goal below with the smallest change that does, and test it as far as your paths allow.",
    },
    Template {
        role: Role::Implementation,
        profile: "deep-review",
        contract: ["integrated", "none", "integration", "owned"],
        level: "baseline-proved",
        brief: "Prove the behaviour below with tests that would fail without it. Report each fault that you cannot mend.",
    },
    Template {
        role: Role::Infra,
        profile: "ops-triage",
        contract: ["integrated", "durable", "integration", "owned"],
        level: "repo-landed",
        brief: "Make the change below so that it can be applied twice, and say how it is undone.",
    },
    Template {
        role: Role::Deploy,
        profile: "ops-triage",
        contract: ["live", "durable", "live", "owned"],
        level: "pilot-live",
        brief: "Carry out the release below, and show from the live system that it is healthy.",
    },
];

impl Promotion {
    /// `ID` or `ID:LEVEL`.
    pub fn parse(text: &str) -> Self {
        let (id, level) = text.split_once(':').unwrap_or((text, ""));
        Self { component_id: id.into(), target_level: level.into() }
    }
}

pub(super) fn or(text: &mut String, default: &str) {
    *text = if text.trim().is_empty() { default } else { text.trim() }.into();
}

/// JSON as a `T`, or the place at which it is none.
pub(super) fn parse<T: DeserializeOwned>(source: &std::sync::Arc<Source>) -> Result<T, Diagnostics> {
    serde_json::from_str(&source.text).map_err(|error| {
        let (mut errors, offset) = (Diagnostics::default(), source.line_start(error.line()));
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(start, _)| start);
        errors.add(&source.span(offset..offset), message, "write a spec such as `wave draft` saves");
        errors
    })
}

impl Spec {
    pub fn read(file: &Path) -> Result<Self, Diagnostics> {
        let (name, mut errors) = (file.display().to_string(), Diagnostics::default());
        let source = Source::read(file, &name).map_err(|error| Diagnostic::unreadable(&name, &error));
        parse(&errors.keep(source).ok_or(errors)?)
    }

    pub fn number(&self) -> u32 {
        self.wave.unwrap_or_default()
    }

    pub(super) fn template(&self) -> &'static Template {
        &TEMPLATE[TEMPLATES.iter().position(|name| *name == self.template).unwrap_or_default()]
    }

    /// All but the promotions, which depend on the matrix.
    pub(super) fn complete(&mut self, lane: &Lane, profile: &Profile) -> Result<(), Diagnostics> {
        let config = &lane.config;
        or(&mut self.template, &profile.planner_defaults.template);
        if !TEMPLATES.contains(&&*self.template) {
            let suggestion = suggest(&self.template, TEMPLATES.iter().copied(), "");
            return Err(fault(format!("there is no template `{}`", self.template), suggestion));
        } else if self.title.trim().is_empty() || self.agents.is_empty() {
            return Err(fault("a wave needs a title and a worker", "give `--title`, `--goal` and `--owns`"));
        }
        let ids = || profile.deploy_environments.iter().map(|it| it.id.as_str());
        self.deploy_environment = self.deploy_environment.trim().to_lowercase();
        if !ids().chain([""]).any(|id| id == self.deploy_environment) {
            let suggestion = suggest(&self.deploy_environment, ids(), "add it with `wave project setup`");
            return Err(fault(
                format!("the profile has no environment `{}`", self.deploy_environment),
                suggestion,
            ));
        }
        or(&mut self.commit_message, &self.title);
        if config.requires("Context7Declarations", self.number()) {
            or(&mut self.context7.bundle, "none");
        }

        let requires = |what| config.requires(what, self.number());
        let needed = [
            (Role::ContEval, !self.eval_targets.is_empty()),
            (Role::Integration, requires("IntegrationSteward")),
            (Role::Documentation, requires("DocumentationSteward") || requires("ComponentPromotions")),
            (Role::ContQa, true),
        ];
        let roles = self.roles.get_or_insert(vec![Role::Integration, Role::Documentation]);
        roles.extend(needed.into_iter().filter_map(|(role, is_needed)| is_needed.then_some(role)));
        roles.sort();
        roles.dedup();
        let is_worker = |role: &Role| !role.closes() && *role != Role::Design;
        if roles.iter().any(is_worker) || !self.agents.iter().flat_map(|it| &it.role).all(is_worker) {
            let suggestion =
                "workers are implementation, infra, deploy or research; `roles` lists the others";
            return Err(fault("a role is in the wrong place", suggestion));
        }

        let reserved = SINGLE.map(|(role, ..)| super::cast::id_of(role, config));
        let taken: Vec<_> = self.agents.iter().map(|it| it.agent_id.clone()).chain(reserved).collect();
        let mut free = (1..).map(|number| format!("A{number}")).filter(|id| !taken.contains(id));
        let template = self.template();
        for worker in &mut self.agents {
            if worker.agent_id.trim().is_empty() {
                worker.agent_id = free.next().unwrap_or_default();
            }
            worker.complete(template, lane)?;
        }
        Ok(())
    }
}

impl Worker {
    pub(super) fn role(&self) -> Role {
        self.role.unwrap_or(Role::Implementation)
    }

    fn complete(&mut self, template: &Template, lane: &Lane) -> Result<(), Diagnostics> {
        let role = *self.role.get_or_insert(template.role);
        or(&mut self.agent_id, "");
        or(&mut self.title, &format!("{}{} worker", role.name()[..1].to_uppercase(), &role.name()[1..]));
        self.usual_profile(template.profile, &lane.config);
        for ((key, _), value) in SCALES.iter().zip(template.contract) {
            or(self.exit_contract.entry(key.to_string()).or_default(), value);
        }
        self.owned_paths.retain(|path| !path.trim().is_empty());
        for path in &mut self.owned_paths {
            let slash =
                if lane.root.join(path.trim()).is_dir() && !path.trim().ends_with('/') { "/" } else { "" };
            *path = format!("{}{slash}", path.trim());
        }
        if self.goal.trim().is_empty() || self.owned_paths.is_empty() {
            let message = format!("agent {} needs a goal and a path to own", self.agent_id);
            return Err(fault(message, "give each `--goal` an `--owns`"));
        }
        Ok(())
    }

    /// A usual profile is used only where the project defines it.
    pub(super) fn usual_profile(&mut self, name: &str, config: &crate::waves::config::Config) {
        let is_defined = config.all("executors.profiles").any(|profiles| named(profiles, name).is_set());
        or(&mut self.executor_profile, if is_defined { name } else { "" });
    }
}
