//! Skills, MCP servers and tool hooks, and a pipeline's `requires`.

use wavelock_core::RelPath;
use wavelock_core::kit::{Install, Kit, ToolHook};

use super::compiler::Compiler;
use super::personas::Persona;
use super::templates::{Field, Scope};
use crate::shape::Shape::{self, Flag, List, Named, OneOrList, Text, Valid};
use crate::shape::keys;
use crate::skills::{self, Loader};
use crate::yaml::Node;
use crate::{path_glob, shell, tools};

pub(super) const SERVERS: Shape = OneOrList(&Valid("a server's name", skills::check_server_name));

pub(super) const TOOL_HOOKS: Shape = keys! {
    Optional "PreToolUse": List(&TOOL_HOOK), "run before a call; one that fails refuses it";
    Optional "PostToolUse": List(&TOOL_HOOK), "run after a call; the agent is told if one fails";
};

const TOOL_HOOK: Shape = keys! {
    Required "command": Text, "shell code, which gets the call as JSON on stdin";
    Optional "matcher": Valid("a matcher", tools::check_matcher), "such as `Write|Edit` or `Bash(git commit*)`; any call by default";
};

pub(super) const REQUIRES: Shape = keys! {
    Optional "tools": List(&Text), "programs that must be on `PATH`";
    Optional "skills": Named(&INSTALL), "skills that come with a program";
};

const INSTALL: Shape = keys! {
    Optional "check": Text, "shell code that succeeds if it is installed";
    Optional "install": Text, "shell code that installs it, run unconfined with the user's consent";
    Optional "init": Text, "shell code that adds its files to a workspace";
    Optional "commands_glob": Valid("a path or a glob", path_glob::check), "which of those files are slash commands";
    Optional "optional": Flag, "go on without it";
};

impl Compiler<'_> {
    /// `owner` is a step, or a review.
    pub(super) fn kit(&mut self, owner: &Node, persona: &Persona<'_>, scope: &Scope) -> Kit {
        let mut kit = Kit::default();
        for item in
            [self.manifest, persona.node, self.pipeline, owner].iter().flat_map(|it| it.get("skills").items())
        {
            let name = self.name_unless_empty(item, scope);
            if let Some(name) = name.filter(|name| kit.skills.iter().all(|skill| skill.name != *name)) {
                kit.skills.extend(self.loader().skill(&name, &item.span, &skills::DIRS));
            }
        }
        for item in [persona.node, owner].iter().flat_map(|it| it.get("mcp").items()) {
            if let Some(name) = item.text() {
                kit.servers.insert(name.into(), self.loader().server(name, &item.span));
            }
        }
        for (key, is_before) in [("hooks.PreToolUse", true), ("hooks.PostToolUse", false)] {
            for hook in persona.node.at(key).items() {
                let Some(command) = self.constant(hook.get("command"), scope) else { continue };
                let from_root =
                    command.replace("${CLAUDE_PROJECT_DIR}", ".").replace("$CLAUDE_PROJECT_DIR", ".");
                for path in shell::executed_files(&from_root, &RelPath::default()) {
                    self.files.rely_on(&path);
                }
                let matcher = hook.get("matcher").text().unwrap_or("*").into();
                kit.hooks.push(ToolHook { is_before, matcher, command });
            }
        }
        if owner.at("exec.type").text() == Some("slash_command") {
            kit.command = owner.at("exec.command").text().map(|name| name.trim_start_matches('/').into());
        }
        kit
    }

    /// Adds this pipeline's to the plan's.
    pub(super) fn note_requirements(&mut self, scope: &Scope) {
        let requires = self.pipeline.get("requires");
        for item in requires.get("tools").items() {
            let tool = self.name_unless_empty(item, scope);
            self.plan.requirements.tools.extend(tool);
        }
        for (name, skill) in requires.get("skills").entries() {
            let [check, install, init] =
                ["check", "install", "init"].map(|key| skill.get(key).text().map(String::from));
            if install.is_some() && !skill.get("check").is_set() {
                let suggestion = "add `check`: shell code that succeeds once it is installed";
                self.errors.add(&name.span, "this skill has `install` but no `check`", suggestion);
            }
            let commands = skill.get("commands_glob").text().and_then(path_glob::pattern);
            let install =
                Install { check, install, init, commands, is_optional: skill.get("optional").is_true() };
            self.plan.requirements.installs.extend(name.text().map(|name| (name.into(), install)));
        }
        if self.is_top {
            self.loader().share();
        }
    }

    /// A `project.*` value that is not set counts as empty.
    fn name_unless_empty(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        let text = self.expand(node, Field::Prompt, scope)?.template.as_literal();
        let text = text.or_else(|| self.constant(node, scope))?;
        Some(text.trim().to_string()).filter(|text| !text.is_empty())
    }

    fn loader(&mut self) -> Loader<'_> {
        Loader { files: self.files, plan: self.plan, errors: self.errors }
    }
}
