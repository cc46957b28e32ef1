//! What a wave must declare before it may run.

use super::Reader;
use super::config::Config;
use super::document::Document;
use super::member::{Member, rung};
use super::roles::{Role, SINGLE};
use crate::source::Span;

pub(super) struct Rules<'a> {
    pub reader: &'a mut Reader,
    pub config: &'a Config,
    pub wave: &'a Document,
    pub number: u32,
}

impl Member {
    /// The highest standard level that it must take a component to.
    pub(super) fn highest_target(&self, wave: &Document) -> Option<usize> {
        let own =
            wave.promotions.iter().filter(|(id, _)| self.components.iter().any(|own| own.name == id.name));
        own.filter_map(|(_, level)| rung(&level.name)).max()
    }

    /// Its claim is about a live system.
    pub(super) fn needs_proof(&self, wave: &Document) -> bool {
        let live = rung("pilot-live");
        self.highest_target(wave) >= live
            || self
                .proof_artifacts
                .iter()
                .any(|(_, levels)| levels.is_empty() || levels.iter().max().copied() >= live)
    }
}

impl Rules<'_> {
    pub(super) fn check(&mut self) {
        let wave = self.wave;
        self.stewards();
        self.components();
        if self.requires("Context7Declarations") && !wave.context7.is_set() {
            self.fault(
                &wave.at,
                "this wave has no `## Context7 defaults`",
                "add that section, with `- bundle: none`",
            );
        }
        let has_evaluator = wave.members.iter().find(|member| member.role == Role::ContEval);
        match (has_evaluator, wave.eval_targets.first()) {
            (Some(member), None) => {
                self.fault(&member.at, "cont-EVAL has nothing to evaluate", "add `## Eval targets`")
            }
            (None, Some(target)) => {
                self.fault(&target.span, "no agent evaluates these targets", &self.hire(Role::ContEval))
            }
            _ => {}
        }
        for (index, member) in wave.members.iter().enumerate() {
            self.role(member);
            self.files(member);
            self.overlaps(member, &wave.members[..index]);
            let lacks = [
                (
                    member.is_worker() && member.contract.is_none() && self.requires("ExitContracts"),
                    "Exit contract",
                ),
                (
                    member.is_worker() && member.components.is_empty() && self.requires("AgentComponents"),
                    "Components",
                ),
                (
                    member.is_worker() && member.proof_artifacts.is_empty() && member.needs_proof(wave),
                    "Proof artifacts",
                ),
                (!member.context7.is_set() && self.requires("Context7Declarations"), "Context7"),
            ];
            for (_, section) in lacks.into_iter().filter(|(is_lacking, _)| *is_lacking) {
                self.fault(
                    &member.at,
                    &format!("agent {} needs `### {section}`", member.id),
                    "add that section",
                );
            }
        }
    }

    fn requires(&self, what: &str) -> bool {
        self.config.requires(what, self.number)
    }

    fn fault(&mut self, at: &Span, message: &str, suggestion: &str) {
        self.reader.errors.add(at, message, suggestion);
    }

    fn hire(&self, role: Role) -> String {
        format!("add an agent with `- {}` under `### Role prompts`", role.prompt(self.config))
    }

    fn stewards(&mut self) {
        let (wave, config) = (self.wave, self.config);
        let promotes = self.requires("ComponentPromotions");
        let is_documented = promotes || self.requires("DocumentationSteward");
        let needed = [
            (Role::ContQa, true),
            (Role::Integration, self.requires("IntegrationSteward")),
            (Role::Documentation, is_documented),
        ];
        for (role, _) in needed.into_iter().filter(|(_, is_needed)| *is_needed) {
            if !wave.members.iter().any(|member| member.imports(&role.prompt(config))) {
                let holder = wave.members.iter().find(|member| member.role == role);
                let message = format!("no agent imports the {} role", role.name());
                self.fault(holder.map_or(&wave.at, |member| &member.at), &message, &self.hire(role));
            }
        }
        let shared = config.shared_plans.iter().chain(config.matrix.iter().filter(|_| promotes));
        for path in shared.filter(|_| is_documented) {
            for member in &wave.members {
                match (
                    member.owned.iter().find(|place| place.path == *path),
                    member.role == Role::Documentation,
                ) {
                    (None, true) => self.fault(
                        &member.at,
                        &format!("the documentation steward must own `{path}`"),
                        "add it under `File ownership`",
                    ),
                    (Some(place), false) => self.fault(
                        &place.at,
                        "only the documentation steward may own this file",
                        "remove this line",
                    ),
                    _ => {}
                }
            }
        }
    }

    fn components(&mut self) {
        let wave = self.wave;
        if self.requires("ComponentPromotions")
            && wave.promotions.is_empty()
            && wave.members.iter().any(Member::is_worker)
        {
            let suggestion = "add `## Component promotions`, or set `validation.requireComponentPromotionsFromWave` to null";
            self.fault(&wave.at, "this wave promotes no component", suggestion);
        }
        for (id, _) in &wave.promotions {
            if !wave.members.iter().flat_map(|member| &member.components).any(|own| own.name == id.name) {
                self.fault(
                    &id.at,
                    &format!("no worker owns `{}`", id.name),
                    "list it under a worker's `### Components`",
                );
            }
        }
        for member in &wave.members {
            for own in &member.components {
                if !member.is_worker() {
                    self.fault(
                        &own.at,
                        &format!("agent {} builds nothing", member.id),
                        "give the component to a worker",
                    );
                } else if !wave.promotions.iter().any(|(id, _)| id.name == own.name) {
                    self.fault(
                        &own.at,
                        &format!("this wave does not promote `{}`", own.name),
                        "add it under `## Component promotions`",
                    );
                }
            }
        }
    }

    fn role(&mut self, member: &Member) {
        let (config, Member { id, role, at, .. }) = (self.config, member);
        let imports = |role: Role| {
            member.imports(&role.prompt(config)) || role == Role::Security && member.imports_security(config)
        };
        for other in SINGLE.map(|(role, ..)| role).into_iter().chain([Role::Security, Role::Design]) {
            if other != *role && imports(other) {
                let message = format!("agent {id} cannot also have the {} role", other.name());
                self.fault(at, &message, "give each closure role to one agent, and each agent one such role");
            }
        }
        if matches!(role, Role::ContEval | Role::Security | Role::Design) && !imports(*role) {
            let suggestion = format!("add `- {}` under `### Role prompts`", role.prompt(config));
            self.fault(
                at,
                &format!("agent {id} has the {} role without its prompt", role.name()),
                &suggestion,
            );
        }
        if let (Some(word), None) =
            (role.report_words().iter().find(|word| !word.starts_with('/')), member.report())
        {
            let suggestion = format!("under `File ownership`, list a `.md` file with `{word}` in its path");
            self.fault(at, &format!("agent {id} owns no report"), &suggestion);
        }
        for place in &member.role_prompts {
            if place.path.as_str().ends_with("wave-evaluator-role.md")
                && place.path != Role::ContQa.prompt(config)
            {
                let suggestion = format!("rename the file to `{}`", Role::ContQa.prompt(config));
                self.fault(&place.at, "the evaluator is now called cont-QA", &suggestion);
            }
        }
    }

    fn files(&mut self, member: &Member) {
        if member.owned.is_empty() {
            let suggestion =
                "in its prompt, add a line `File ownership:` and below it a `- path` for each file";
            self.fault(&member.at, &format!("agent {} owns no path", member.id), suggestion);
        }

        for file in member.deliverables.iter().chain(member.proof_artifacts.iter().map(|(file, _)| file)) {
            if file.is_dir {
                self.fault(&file.at, "this is a directory", "name a file");
            } else if !member.owned.iter().any(|place| place.covers(&file.path)) {
                let suggestion = "add it, or its directory with a final `/`, under `File ownership`";
                self.fault(
                    &file.at,
                    &format!("agent {} does not own `{}`", member.id, file.path),
                    suggestion,
                );
            }
        }
    }

    fn overlaps(&mut self, member: &Member, earlier: &[Member]) {
        let in_parallel = |member: &Member| member.is_worker() && !member.role.closes();
        for other in earlier.iter().filter(|other| in_parallel(member) && in_parallel(other)) {
            let pairs =
                member.owned.iter().flat_map(|own| other.owned.iter().map(move |theirs| (own, theirs)));
            let mut shared =
                pairs.filter(|(own, theirs)| own.covers(&theirs.path) || theirs.covers(&own.path));
            if let Some((place, theirs)) = shared.next() {
                let narrower = if place.covers(&theirs.path) { theirs } else { place };
                let text = format!(
                    "agents {} and {} both own `{}`; their changes will be merged",
                    other.id, member.id, narrower.path
                );
                self.reader.notice(&place.at, &text);
            }
        }
    }
}
