//! Every agent of a drafted wave: the spec's workers, and one for each of its other roles.

use wavelock_core::RelPath;

use super::spec::{Spec, Worker};
use crate::waves::Role;
use crate::waves::config::{Config, path_of};
use crate::waves::member::rung;
use crate::waves::roles::SINGLE;

/// Each role's title, usual profile and task.
const STANDARD: [(Role, &str, &str, &str); 6] = [
    (Role::Design, "Design steward", "deep-review", "Write the design that the workers will follow."),
    (Role::ContEval, "cont-EVAL", "eval-tuning", "Measure the work against each eval target."),
    (Role::Security, "Security reviewer", "security-review", "Review the work for security."),
    (
        Role::Integration,
        "Integration steward",
        "deep-review",
        "Check that the workers' changes fit together.",
    ),
    (
        Role::Documentation,
        "Documentation steward",
        "docs-pass",
        "Bring the documents that you own up to date.",
    ),
    (Role::ContQa, "cont-QA", "deep-review", "Decide whether the wave has reached its goals."),
];

pub(super) fn id_of(role: Role, config: &Config) -> String {
    match SINGLE.iter().find(|(single, ..)| *single == role) {
        Some((_, key, usual)) => config.get(&format!("roles.{key}AgentId")).text().unwrap_or(usual).into(),
        None => if role == Role::Design { "D1" } else { "S1" }.into(),
    }
}

fn report(spec: &Spec, config: &Config, name: &str) -> String {
    let dir = config.adhoc.as_deref().map_or(config.waves_dir.clone(), super::adhoc::dir);
    dir.join(&path_of(&format!("reviews/wave-{}-{name}.md", spec.number()))).to_string()
}

/// Where a worker whose claim is about a live system shows its evidence.
pub(super) fn proof(spec: &Spec, worker: &Worker, config: &Config) -> Option<String> {
    let mut own = spec.component_promotions.iter().filter(|it| worker.components.contains(&it.component_id));
    let is_live = own.any(|it| rung(&it.target_level) >= rung("pilot-live"));
    is_live.then(|| report(spec, config, &format!("{}-proof", crate::waves::dashed(&worker.agent_id, ""))))
}

/// In the order in which they run.
pub(super) fn of(spec: &Spec, config: &Config) -> Vec<Worker> {
    let mut cast = spec.agents.clone();
    for worker in &mut cast {
        worker.owned_paths.extend(proof(spec, worker, config));
    }
    for (role, title, profile, goal) in STANDARD {
        if !spec.roles.iter().flatten().any(|chosen| *chosen == role) {
            continue;
        }
        let matrix = config.matrix.iter().filter(|_| !spec.component_promotions.is_empty());
        let documents: Vec<_> = config.shared_plans.iter().chain(matrix).map(RelPath::to_string).collect();
        let owned_paths = match role {
            Role::Documentation if !documents.is_empty() => documents,
            Role::Integration => {
                vec![format!("{}/integration/wave-{}.md", config.state_dir(), spec.number())]
            }
            _ => vec![report(spec, config, role.name())],
        };
        let (agent_id, title, goal) = (id_of(role, config), title.into(), goal.into());
        let mut member = Worker { agent_id, title, role: Some(role), goal, owned_paths, ..Worker::default() };
        member.usual_profile(profile, config);
        cast.insert(if role == Role::Design { 0 } else { cast.len() }, member);
    }
    cast
}

impl Worker {
    pub(super) fn builds(&self) -> bool {
        !self.role().closes() && self.role() != Role::Design
    }

    /// Where the starter keeps its role's prompt.
    pub(super) fn usual_prompt(&self) -> Option<String> {
        match self.role() {
            Role::Implementation | Role::Research => None,
            Role::Deploy => Some("docs/agents/wave-deploy-verifier-role.md".into()),
            role => Some(format!("docs/agents/wave-{}-role.md", role.name())),
        }
    }

    pub(super) fn role_prompt(&self, config: &Config) -> Option<RelPath> {
        let usual = self.usual_prompt()?;
        Some(match self.builds() {
            true => config.role_dir().join(&path_of(usual.rsplit('/').next()?)),
            false => self.role().prompt(config),
        })
    }
}
