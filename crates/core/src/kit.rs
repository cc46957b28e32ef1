//! What an agent is equipped with, and what a run needs installed.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;
use crate::{Digest, Pattern, RelPath};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kit {
    pub skills: Vec<Skill>,
    /// Claude gets the skills' whole text in its system prompt, and not only their catalog.
    pub spells_out_skills: bool,
    /// The MCP servers that it may call. One with no definition is the user's own.
    pub servers: BTreeMap<String, Option<McpServer>>,
    pub hooks: Vec<ToolHook>,
    /// The slash command that the prompt starts with.
    pub command: Option<String>,
}

impl Kit {
    /// In order, each once.
    pub fn skills_for<'a>(&'a self, runtime: &'a str) -> impl Iterator<Item = &'a Skill> {
        let mut seen = BTreeSet::new();
        self.skills
            .iter()
            .filter(move |skill| skill.only_for.as_ref().is_none_or(|only| only == runtime))
            .filter(move |skill| seen.insert(&skill.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// In the project.
    pub dir: RelPath,
    /// By their paths in `dir`. `SKILL.md` is always one.
    pub files: BTreeMap<String, Frozen>,
    pub bundle: Option<Bundle>,
    /// The one runtime that gets it, where an agent's fallbacks get other skills.
    pub only_for: Option<String>,
}

impl Skill {
    /// Changes with any of its files.
    pub fn digest(&self) -> Digest {
        let lines = self.files.iter().map(|(path, file)| format!("{} {path}\n", file.digest));
        Digest::of(lines.collect::<String>())
    }

    pub fn is_active(&self, role: &str, runtime: &str, deploy_kind: Option<&str>) -> bool {
        let admits = |list: &[String], value: Option<&str>| {
            list.is_empty()
                || value.is_some_and(|value| list.iter().any(|item| item.eq_ignore_ascii_case(value)))
        };
        self.bundle.as_ref().is_none_or(|bundle| {
            admits(&bundle.roles, Some(role))
                && admits(&bundle.runtimes, Some(runtime))
                && admits(&bundle.deploy_kinds, deploy_kind)
        })
    }
}

/// What a `skill.json` adds. An empty list admits anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub title: String,
    pub when: Option<String>,
    pub until: Option<String>,
    pub roles: Vec<String>,
    pub runtimes: Vec<String>,
    pub deploy_kinds: Vec<String>,
    /// What it expects to use, by kind. They are shown, and grant nothing.
    pub permissions: BTreeMap<String, Vec<String>>,
}

/// A file among the plan's texts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    digest: Digest,
    is_base64: bool,
}

impl Frozen {
    pub fn text(plan: &mut Plan, text: &str) -> Self {
        Self { digest: plan.add_text(text), is_base64: false }
    }

    pub fn binary(plan: &mut Plan, bytes: &[u8]) -> Self {
        Self { digest: plan.add_text(STANDARD.encode(bytes)), is_base64: true }
    }

    pub fn content(&self, plan: &Plan) -> Vec<u8> {
        let text = &plan.texts[&self.digest];
        if self.is_base64 { STANDARD.decode(text).unwrap_or_default() } else { text.as_bytes().into() }
    }
}

/// Any of its texts may hold `${VAR}` or `${VAR:-default}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpServer {
    Program {
        /// The program and its arguments.
        command: Vec<String>,
        env: BTreeMap<String, String>,
        /// The project's scripts that the command names, as they were when the plan was made.
        files: BTreeMap<RelPath, Digest>,
    },
    Remote {
        url: String,
        headers: BTreeMap<String, String>,
        /// It speaks the older transport, with one long stream of events.
        is_sse: bool,
    },
}

/// Shell code that is run in the step, before or after each tool call that `matcher` covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolHook {
    pub is_before: bool,
    pub matcher: String,
    pub command: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    /// Programs that steps must find on `PATH`.
    pub tools: BTreeSet<String>,
    pub installs: BTreeMap<String, Install>,
    pub shared: SharedKit,
}

/// How a skill that comes with a program is found, installed and set up. Each is shell code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Install {
    pub check: Option<String>,
    pub install: Option<String>,
    pub init: Option<String>,
    /// Which of the files that `init` makes are slash commands.
    pub commands: Option<Pattern>,
    pub is_optional: bool,
}

/// What the project keeps for every agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedKit {
    pub skills: Vec<Skill>,
    /// Slash commands and sub-agents, by their paths under `.claude`.
    pub files: BTreeMap<String, Frozen>,
    /// The names in `.mcp.json`.
    pub servers: BTreeSet<String>,
    /// What no agent gets, each with what would bring it in.
    pub left_out: Vec<String>,
}
