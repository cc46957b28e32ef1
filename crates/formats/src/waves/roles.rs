//! What each agent is for, and which of its files is its report.

use serde::{Deserialize, Serialize};
use wavelock_core::RelPath;

use super::config::{Config, path_of};
use super::member::{Member, Place};

/// In the order in which they run. The four kinds of worker run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Design,
    Implementation,
    Infra,
    Deploy,
    Research,
    ContEval,
    Security,
    Integration,
    Documentation,
    ContQa,
}

use Role::{
    ContEval, ContQa, Deploy, Design, Documentation, Implementation, Infra, Integration, Research, Security,
};

/// The roles that one agent holds, each with the start of its keys and its usual id.
pub(super) const SINGLE: [(Role, &str, &str); 4] = [
    (ContQa, "contQa", "A0"),
    (ContEval, "contEval", "E0"),
    (Integration, "integration", "A8"),
    (Documentation, "documentation", "A9"),
];

impl Role {
    pub(super) const ALL: [Self; 10] = [
        Design,
        Implementation,
        Infra,
        Deploy,
        Research,
        ContEval,
        Security,
        Integration,
        Documentation,
        ContQa,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Design => "design",
            Implementation => "implementation",
            Infra => "infra",
            Deploy => "deploy",
            Research => "research",
            ContEval => "cont-eval",
            Security => "security",
            Integration => "integration",
            Documentation => "documentation",
            ContQa => "cont-qa",
        }
    }

    pub fn closes(self) -> bool {
        self >= ContEval
    }

    pub(super) fn prompt(self, config: &Config) -> RelPath {
        let key = SINGLE.iter().find(|(role, ..)| *role == self).map_or(self.name(), |(_, key, _)| key);
        let usual = format!("docs/agents/wave-{}-role.md", self.name());
        path_of(config.get(&format!("roles.{key}RolePromptPath")).text().unwrap_or(&usual))
    }

    /// What a report's path must hold.
    pub(super) fn report_words(self) -> &'static [&'static str] {
        match self {
            ContQa => &["/review", "cont-qa", "cont_qa", "contqa"],
            ContEval => &["/review", "eval"],
            Security => &["security"],
            Design => &["design", "handoff", "decision-lineage"],
            _ => &[],
        }
    }
}

/// The agent that imports a role's prompt has that role. If none does, the agent with its id has.
pub(super) fn assign(members: &mut [Member], config: &Config) {
    for member in members.iter_mut() {
        member.role = member.own_role(config);
    }
    for (role, key, usual) in SINGLE.into_iter().rev() {
        let (prompt, id) =
            (role.prompt(config), config.get(&format!("roles.{key}AgentId")).text().unwrap_or(usual));
        let fit = |member: &Member| (member.imports(&prompt), member.id.eq_ignore_ascii_case(id));
        let best = members
            .iter_mut()
            .filter(|member| fit(member) != (false, false))
            .max_by_key(|member| fit(member));
        best.into_iter().for_each(|member| member.role = role);
    }
}

impl Member {
    fn own_role(&self, config: &Config) -> Role {
        let has =
            |test: &dyn Fn(&str) -> bool| self.capabilities.iter().any(|capability| test(&capability.name));
        let title = self.title.to_lowercase();
        let is = |role: &Role| match role {
            Design => self.imports(&role.prompt(config)) || has(&|name| name == "design"),
            Security => self.imports_security(config) || has(&|name| name == "security-review"),
            _ => {
                has(&|name| name.starts_with(role.name()))
                    || title.split(|c: char| !c.is_alphanumeric()).any(|word| word == role.name())
            }
        };
        [Design, Security, Infra, Deploy, Research].into_iter().find(is).unwrap_or(Implementation)
    }

    pub(super) fn imports_security(&self, config: &Config) -> bool {
        self.imports(&Security.prompt(config))
            || self.role_prompts.iter().any(|place| place.path.as_str().ends_with("/wave-security-role.md"))
    }

    pub(super) fn is_report(&self, place: &Place) -> bool {
        let path = format!("/{}", place.path).to_lowercase();
        place.is_text() && self.role.report_words().iter().any(|word| path.contains(word))
    }

    pub(super) fn report(&self) -> Option<&Place> {
        let first =
            self.owned.first().filter(|place| matches!(self.role, ContQa | ContEval) && !place.is_dir);
        self.owned.iter().find(|place| self.is_report(place)).or(first)
    }

    pub(super) fn is_worker(&self) -> bool {
        match self.role {
            ContEval | Design => self.owned.iter().any(|place| !self.is_report(place)),
            role => !role.closes(),
        }
    }
}

impl Place {
    pub(super) fn is_text(&self) -> bool {
        let path = self.path.as_str().to_lowercase();
        !self.is_dir && (path.ends_with(".md") || path.ends_with(".txt"))
    }
}
