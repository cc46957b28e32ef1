//! One agent of a wave file.

use std::sync::LazyLock;

use regex::Regex;
use wavelock_core::claims::{ExitContract, SCALES};
use wavelock_core::{Pattern, RelPath};

use super::Reader;
use super::document::{Id, path};
use super::markdown::{Section, Text, bare};
use super::roles::Role;
use crate::diagnostics::{Diagnostic, Fallible};
use crate::source::Span;
use crate::suggestion::suggest;
use crate::yaml::Node;

/// The standard levels, lowest first. From `pilot-live` on, a claim needs live proof.
const LADDER: [&str; 9] = [
    "inventoried",
    "contract-frozen",
    "repo-landed",
    "baseline-proved",
    "pilot-live",
    "qa-proved",
    "fleet-ready",
    "cutover-ready",
    "deprecation-ready",
];

pub(super) fn rung(level: &str) -> Option<usize> {
    LADDER.iter().position(|known| *known == level)
}

pub(super) struct Member {
    pub id: String,
    pub title: String,
    pub at: Span,
    /// Settled once the whole wave has been read.
    pub role: Role,
    pub role_prompts: Vec<Place>,
    pub prompt: String,
    pub owned: Vec<Place>,
    /// By the keys' paths in a profile.
    pub executor: Node,
    pub context7: Node,
    pub skills: Vec<Id>,
    pub components: Vec<Id>,
    pub capabilities: Vec<Id>,
    pub deliverables: Vec<Place>,
    /// Each with the levels that need it, or none if it is always needed.
    pub proof_artifacts: Vec<(Place, Vec<usize>)>,
    pub contract: Option<ExitContract>,
    /// What `### Deploy environment` names.
    pub environment: Option<Id>,
    /// The one that its prompt names, in the words that drafts use.
    pub mentioned_environment: Option<Id>,
}

pub(super) struct Place {
    pub path: RelPath,
    /// A directory or a glob, and so not one file.
    pub is_dir: bool,
    pub at: Span,
}

impl Place {
    fn new(text: &str, at: Span) -> Fallible<Self> {
        let path = path(text, &at)?;
        let is_dir = text.trim_end_matches(['`', '"', '\'']).ends_with(['/', '\\'])
            || path.is_root()
            || text.contains('*');
        Ok(Self { path, is_dir, at })
    }

    fn of(text: Text<'_>) -> Fallible<Self> {
        Self::new(text.text, text.span())
    }

    /// Only `*` is special, since brackets and braces are common in the names of files.
    pub(super) fn pattern(&self) -> Pattern {
        let literal = Pattern::literal(&self.path);
        match self.path.is_root() {
            true => Pattern::everything(),
            false => Pattern::new(&literal.as_str().replace("[*]", "*")).unwrap_or(literal),
        }
    }

    pub(super) fn covers(&self, path: &RelPath) -> bool {
        let (own, path) = (self.path.as_str(), path.as_str());
        // Compiling a pattern is slow, and most paths differ before the first `*`.
        own == path
            || self.is_dir
                && path.starts_with(own.split('*').next().unwrap_or_default())
                && Pattern::matcher(&[self.pattern()]).is_ok_and(|covers| covers(path.as_ref()))
    }
}

impl Member {
    pub(super) fn deploys(&self) -> bool {
        matches!(self.role, Role::Infra | Role::Deploy) || self.environment.is_some()
    }

    pub(super) fn imports(&self, prompt: &RelPath) -> bool {
        self.role_prompts.iter().any(|place| place.path == *prompt)
    }
}

impl Reader {
    pub(super) fn member(
        &mut self,
        id: Text<'_>,
        title: Text<'_>,
        sections: &[Section<'_>],
    ) -> Option<Member> {
        let at = sections[0].heading.span();
        if id.text.is_empty() || title.text.is_empty() {
            self.errors.add(&at, "an agent needs an id and a title", "write `## Agent A1: Title`");
        }
        let names = [
            "Prompt",
            "Role prompts",
            "Executor",
            "Context7",
            "Skills",
            "Components",
            "Capabilities",
            "Deliverables",
            "Proof artifacts",
            "Exit contract",
            "Deploy environment",
        ];
        let [
            prompt,
            roles,
            executor,
            context7,
            skills,
            components,
            capabilities,
            deliverables,
            proofs,
            contract,
            environment,
        ] = self.pick(sections, 3, names);
        let Some(prompt) = prompt.and_then(Text::fenced).filter(|prompt| !prompt.text.is_empty()) else {
            let suggestion = "add `### Prompt`, and below it the task between lines of three backticks";
            self.errors.add(&at, format!("agent {} has no prompt", id.text), suggestion);
            return None;
        };
        let [skills, components, capabilities] = [skills, components, capabilities].map(|body| {
            let ids = self.list(body, Id::of);
            self.refuse_repeats(ids.iter().map(|id| (id.name.as_str(), &id.at)));
            ids
        });
        let deliverables = self.list(deliverables, Place::of);
        self.refuse_repeats(deliverables.iter().map(|file| (file.path.as_str(), &file.at)));
        let proofs = self.list(proofs, Ok);
        let proof_artifacts: Vec<_> =
            proofs.into_iter().filter_map(|line| self.proof_artifact(line)).collect();
        self.refuse_repeats(proof_artifacts.iter().map(|(file, _)| (file.path.as_str(), &file.at)));
        let owned = ownership(prompt).filter_map(|line| self.errors.keep(Place::of(line))).collect();
        let mut environments = self.list(environment, Id::of).into_iter();
        let environment = environments.next();
        if let Some(second) = environments.next() {
            self.errors.add(
                &second.at,
                "an agent works on one environment",
                "give this one to another agent",
            );
        }
        Some(Member {
            environment,
            mentioned_environment: mentioned_environment(prompt),
            id: id.text.into(),
            title: title.text.into(),
            role: Role::Implementation,
            role_prompts: distinct(self.list(roles, Place::of)),
            prompt: prompt.text.into(),
            owned: distinct(owned),
            executor: self.executor_block(executor),
            context7: self.settings(context7, &["bundle", "query"]),
            contract: self.contract(contract),
            at,
            skills,
            components,
            capabilities,
            deliverables,
            proof_artifacts,
        })
    }

    fn proof_artifact(&mut self, line: Text<'_>) -> Option<(Place, Vec<usize>)> {
        if !line.text.contains('|') && !line.text.to_lowercase().starts_with("path:") {
            return Some((self.errors.keep(Place::of(line))?, Vec::new()));
        }
        let fields = self.fields(line, &["path", "kind", "required-for"]);
        let (file, levels) = (fields.get("path"), fields.get("required-for"));
        let missing =
            || Diagnostic::new(&line.span(), "this proof artifact has no `path`", "add `path: FILE`");
        let place = file.text().ok_or_else(missing).and_then(|text| Place::new(text, file.span.clone()));
        let rank = |level: &str| {
            let level = level.trim().to_lowercase();
            let unknown = || {
                Diagnostic::new(
                    &levels.span,
                    format!("there is no level `{level}`"),
                    suggest(&level, LADDER, ""),
                )
            };
            self.errors.keep(rung(&level).ok_or_else(unknown))
        };
        let ranks = levels.text().into_iter().flat_map(|list| list.split(',')).filter_map(rank).collect();
        Some((self.errors.keep(place)?, ranks))
    }

    fn contract(&mut self, body: Option<Text<'_>>) -> Option<ExitContract> {
        let given = self.settings(Some(body?), &SCALES.map(|(key, _)| key));
        Some(SCALES.map(|(key, scale)| {
            let value = given.get(key).text().unwrap_or_default().to_lowercase();
            if !scale.contains(&&*value) {
                let suggestion = suggest(&value, scale.iter().copied(), "");
                self.errors.add(
                    &given.get(key).or(&given).span,
                    format!("the exit contract needs a valid `{key}`"),
                    suggestion,
                );
            }
            value
        }))
    }
}

fn mentioned_environment(prompt: Text<'_>) -> Option<Id> {
    let (_, rest) = prompt.text.split_once("deploy environment for this role is `")?;
    Id::of(prompt.part(rest.split('`').next()?)).ok()
}

/// The bullets after a line that starts `File ownership`, up to a heading or a line that ends with a colon.
fn ownership(prompt: Text<'_>) -> impl Iterator<Item = Text<'_>> {
    let mut is_open = false;
    prompt.lines().filter_map(move |line| {
        if line.as_bullet().is_none() && !line.text.starts_with('>') {
            let is_label =
                line.text.trim_end_matches(['*', '_']).ends_with([':', '：']) || line.text.starts_with("##");
            is_open = bare(line.text).starts_with("fileownership") || is_open && !is_label;
        }
        line.as_bullet().filter(|_| is_open).map(without_remark)
    })
}

/// The path in a line such as `src/a.rs (new)` or `docs/ - the guide only`.
fn without_remark(line: Text<'_>) -> Text<'_> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(`[^`]+`|\S*(?:[/*]|\.\w+))(?::\s|\s+\(.*\)\.?$|\s+[-–—#]+\s)").expect("valid")
    });
    PATH.captures(line.text).and_then(|found| found.get(1)).map_or(line, |path| line.part(path.as_str()))
}

fn distinct(mut places: Vec<Place>) -> Vec<Place> {
    let mut seen = std::collections::HashSet::new();
    places.retain(|place| seen.insert(place.path.clone()));
    places
}
