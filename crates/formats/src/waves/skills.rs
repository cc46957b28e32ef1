//! Which skills an agent gets.

use wavelock_core::kit::Skill;

use super::Reader;
use super::config::{Config, named};
use super::member::Member;
use crate::skills::Loader;
use crate::source::Span;
use crate::yaml::Node;

impl Reader {
    pub(super) fn loader(&mut self) -> Loader<'_> {
        Loader { files: &mut self.files, plan: &mut self.plan, errors: &mut self.errors }
    }

    fn skill(&mut self, config: &Config, name: &str, at: &Span) -> Option<Skill> {
        let name = name.to_lowercase();
        if !self.skills.contains_key(&name) {
            let skill = self.loader().skill(&name, at, &[config.skills_dir().as_str()])?;
            self.skills.insert(name.clone(), skill);
        }
        self.skills.get(&name).cloned()
    }

    /// Those that the configuration selects and that are active, then the agent's own.
    pub(super) fn skills_for(
        &mut self,
        config: &Config,
        member: &Member,
        runtime: &str,
        deploy_kind: Option<&str>,
    ) -> Vec<Skill> {
        let role = member.role.name();
        let selectors = [("byRole", Some(role)), ("byRuntime", Some(runtime)), ("byDeployKind", deploy_kind)];
        let mut lists: Vec<_> = config.all("skills.base").collect();
        for (map, key) in selectors {
            lists.extend(config.all(&format!("skills.{map}")).filter_map(|map| Some(named(map, key?))));
        }
        let selected = lists.into_iter().flat_map(Node::items);
        let mut skills: Vec<_> =
            selected.filter_map(|name| self.skill(config, name.text()?, &name.span)).collect();
        skills.retain(|skill| skill.is_active(role, runtime, deploy_kind));
        skills.extend(member.skills.iter().filter_map(|id| self.skill(config, &id.name, &id.at)));
        skills.into_iter().map(|skill| Skill { only_for: Some(runtime.into()), ..skill }).collect()
    }
}

pub(super) fn check(reader: &mut Reader, config: &Config) {
    for name in reader.loader().names(config.skills_dir().as_str()) {
        reader.skill(config, &name, &Span::NOWHERE);
    }
    for name in config.all("skills.base").flat_map(Node::items) {
        reader.skill(config, name.text().unwrap_or_default(), &name.span);
    }
    for (index, map) in ["byRole", "byRuntime", "byDeployKind"].into_iter().enumerate() {
        for (key, list) in config.all(&format!("skills.{map}")).flat_map(Node::entries) {
            let key = key.text().unwrap_or_default();
            for name in list.items() {
                let skill = reader.skill(config, name.text().unwrap_or_default(), &name.span);
                let Some(bundle) = skill.and_then(|skill| skill.bundle) else { continue };
                let admitted = &[bundle.roles, bundle.runtimes, bundle.deploy_kinds][index];
                if !admitted.is_empty() && !admitted.iter().any(|it| it.eq_ignore_ascii_case(key)) {
                    let message = format!("this skill is never active for `{key}`");
                    reader.errors.add(
                        &name.span,
                        message,
                        "take it off this list, or widen its `activation`",
                    );
                }
            }
        }
    }
}
