//! What a wave's steps may write and reach.

use wavelock_core::mode::Mode;
use wavelock_core::plan::Artifact;
use wavelock_core::{Breach, Destination, Pattern, Policy, Reason, RelPath, Template, Topic, WriteRules};

use super::Reader;
use super::config::{CONFIG_FILE, Config, path_of};
use super::executors::Choice;
use super::member::{Member, Place};
use super::plan::Compiler;
use super::roles::Role;
use crate::diagnostics::printable;
use crate::profile::Site;
use crate::protected;
use crate::source::Span;
use crate::yaml::Node;

fn explain(policy: &mut Policy, topic: Topic, rule: &str, at: &Span, owner: &str) {
    policy.reasons.push(Reason { topic, rule: printable(rule), source: at.cite(owner) });
}

/// What every step starts from, checks included.
pub(super) fn shared(config: &Config) -> Policy {
    let mut policy = Policy { state_dir: Some(config.state_root.clone()), ..Policy::default() };
    for host in config.get("sandbox.allowedDomains").items() {
        reach(&mut policy, host.text().unwrap_or_default(), host, "sandbox.allowedDomains");
    }
    for (name, node) in
        config.get("sandbox.envPassthrough").items().iter().filter_map(|it| Some((it.text()?, it)))
    {
        explain(&mut policy, Topic::Environment, name, &node.span, "sandbox.envPassthrough");
        policy.env.push(name.into());
    }
    policy
}

fn reach(policy: &mut Policy, host: &str, node: &Node, owner: &str) -> bool {
    let Ok(destination) = Destination::new(host) else { return false };
    explain(policy, Topic::Network, host, &node.span, owner);
    policy.network.push(destination);
    true
}

pub(super) fn artifact(path: &RelPath) -> Artifact {
    let name = super::dashed(path.as_str(), "._");
    Artifact { name, path: Some(Template::text(path.as_str())), kind: String::new(), commit: false }
}

impl Reader {
    /// An agent's policy, and the files that it may write as artifacts alone.
    pub(super) fn policy(
        &mut self,
        config: &Config,
        choice: &Choice<'_>,
        builds: bool,
    ) -> (Policy, Vec<Artifact>) {
        let (mut policy, member) = (shared(config), choice.member);
        let owner = format!("agent {}", member.id);
        let is_state = |place: &Place| place.path.below(&config.state_root).is_some();
        let is_report = |place: &Place| {
            member.report().is_some_and(|report| report.path == place.path) || member.is_report(place)
        };
        let only_reports = match member.role {
            Role::Documentation => false,
            // A `.txt` file may well be code, as `requirements.txt` is.
            Role::Integration => member
                .owned
                .iter()
                .all(|place| !place.is_dir && (place.path.as_str().ends_with(".md") || is_state(place))),
            _ => !builds,
        };
        let mut artifacts = Vec::new();
        for place in &member.owned {
            let is_note = member.role == Role::Integration || is_report(place) || is_state(place);
            if only_reports && is_note && !place.is_dir {
                artifacts.push(artifact(&place.path));
            } else if !only_reports || is_state(place) {
                explain(&mut policy, Topic::Write, &place.path.to_string(), &place.at, &owner);
                // State is collected by directory, so there a glob stands for the one that it is in.
                let dirs = place.path.as_str().split_once('*').and_then(|(start, _)| start.rsplit_once('/'));
                let dir = dirs.filter(|_| is_state(place)).map(|(dir, _)| Pattern::literal(&path_of(dir)));
                policy.write.push(dir.unwrap_or(place.pattern()));
            } else if !member.is_worker() {
                self.notice(&place.at, &format!("{owner} only reports, and cannot write `{}`", place.path));
            }
        }
        for url in choice
            .list("claude.allowedHttpHookUrls")
            .into_iter()
            .filter(|_| choice.runtimes.contains(&"claude"))
        {
            let host = url.text().and_then(|url| url.split_once("://")?.1.split('/').next());
            if !host.is_some_and(|host| reach(&mut policy, host, url, "allowed_http_hook_urls")) {
                self.errors.add(
                    &url.span,
                    "this URL names no host",
                    "write one such as `https://hooks.example.com/*`",
                );
            }
        }
        (policy, artifacts)
    }

    /// The files that define waves. An agent's prompt hash covers what they mean for it.
    pub(super) fn definitions(&self, config: &Config) -> Vec<Pattern> {
        let below = |dir: &RelPath, glob: &str| {
            let dir = Pattern::literal(dir);
            Pattern::new(format!("{}/{glob}", dir.as_str()).trim_start_matches('/')).expect("an escaped path")
        };
        let waves =
            (1..=6).map(|digits| below(&config.waves_dir, &format!("wave-{}.md", "[0-9]".repeat(digits))));
        let skills = self.skills.values().map(|skill| skill.dir.clone());
        let files =
            [path_of(CONFIG_FILE), config.catalog(), config.context7_index()].into_iter().chain(skills);
        waves
            .chain([below(&config.role_dir(), "*-role.md")])
            .chain(files.map(|path| Pattern::literal(&path)))
            .collect()
    }

    pub(super) fn protected(&self, config: &Config) -> Vec<Pattern> {
        let mut patterns = protected::patterns(&self.files.relied_on);
        // That would cover reports such as `wave-1-review.md` too.
        let in_lane = format!("{}/wave-*.md", config.waves_dir);
        patterns.retain(|pattern| pattern.as_str() != in_lane);
        patterns.extend(self.definitions(config));
        patterns
    }
}

impl Compiler<'_> {
    /// The environment that an agent works on, if it works on any.
    pub(super) fn site_of(&self, member: &Member) -> Option<Site> {
        let named = member.environment.as_ref().or(member.mentioned_environment.as_ref());
        let id = named.or(self.wave.environment_ids.first()).map(|id| id.name.as_str());
        member.deploys().then(|| self.deploys.site(id))
    }

    /// Settles the mode, and refuses what it does not allow.
    pub(super) fn choose_mode(&mut self) {
        let ((mode, at), wave) = (self.deploys.mode(&self.wave.mode), self.wave);
        let is_dark = mode == Mode::DarkFactory;
        self.reader.plan.mode = mode;
        let listed: Vec<_> = wave.environment_ids.iter().map(|id| id.name.as_str()).collect();
        for member in &wave.members {
            let Some(site) = self.site_of(member) else { continue };
            if let Some(id) = member.environment.as_ref().or(member.mentioned_environment.as_ref()) {
                self.deploys.refuse_unknown(&id.name, &id.at, &listed, &mut self.reader.errors);
            }
            let lack = format!("agent {} has no environment in the project profile", member.id);
            match (site.node.is_set(), is_dark) {
                (true, _) => {}
                (false, true) => {
                    self.reader.errors.add(&member.at, lack, "add one with `wave project setup`")
                }
                (false, false) => {
                    self.reader.notice(&member.at, &format!("{lack}, so it gets no secrets or hosts"))
                }
            }
        }
        if is_dark {
            let errors = &mut self.reader.errors;
            self.deploys.require_commands(errors);
            wave.environment_ids
                .iter()
                .for_each(|id| self.deploys.refuse_unknown(&id.name, &id.at, &[], errors));
            if self.config.get("validation.testCommand").text().is_none() {
                let suggestion = "set `validation.testCommand` in wave.config.json, or use oversight mode";
                errors.add(&at, "dark-factory mode needs a test command", suggestion);
            }
        }
    }
}

/// The protected paths that an agent's ownership list names. A change to one is held.
pub(super) fn lifted(member: &Member, protected: &WriteRules) -> Vec<Pattern> {
    // Asking about a file below it leaves out the directories that only hold something protected.
    let is_protected =
        |path: &RelPath| protected.judge(&[path.join(&path_of("-")).as_ref()]) == Some(Breach::Protected);
    let named = member.owned.iter().filter(|place| is_protected(&place.path));
    named.filter(|place| !protected::is_never_lifted(&place.path)).map(Place::pattern).collect()
}
