//! An agent's settings for one runtime, typed, with the files that they name frozen in.

use std::sync::LazyLock;

use regex::Regex;
use wavelock_core::RelPath;
use wavelock_core::plan::{Executor, Runtime};
use wavelock_core::tuning::{Claude, Codex, CodexSandbox, LogFormat, Object, Opencode, Tuning};

use super::config::path_of;
use super::document::path;
use super::executors::Choice;
use super::json::object;
use super::{Options, Reader, reduced};
use crate::source::{Source, Span};
use crate::yaml::Node;

fn text(node: &Node) -> Option<String> {
    node.text().map(String::from)
}

impl Reader {
    /// For any runtime but `local`.
    pub(super) fn executor(&mut self, choice: &Choice<'_>, id: &str, options: &Options) -> Executor {
        let turns = |key: &str| {
            let limit = choice.own(key).or(choice.own("budget.turns")).or(choice.value(key));
            limit.number().map(|turns| turns as u32)
        };
        let mut tuning =
            Tuning { command: self.command(choice.value(&format!("{id}.command")), id), ..Tuning::default() };
        let runtime = match id {
            "claude" => {
                (tuning.claude, tuning.max_turns) =
                    (Some(Box::new(self.claude(choice))), turns("claude.maxTurns"));
                Runtime::Claude
            }
            "opencode" => {
                (tuning.opencode, tuning.max_turns) =
                    (Some(Box::new(self.opencode(choice))), turns("opencode.steps"));
                Runtime::Opencode { program: id.into() }
            }
            _ => {
                tuning.codex = Some(Box::new(self.codex(choice, options)));
                Runtime::Codex
            }
        };
        tuning.log = match (id, choice.value("claude.outputFormat").text()) {
            ("claude", Some("json")) => LogFormat::Result,
            ("claude", Some("stream-json")) => LogFormat::Events,
            ("codex", _) if choice.value("codex.json").is_true() => LogFormat::Events,
            ("opencode", _) if choice.value("opencode.format").text() == Some("json") => LogFormat::Events,
            _ => LogFormat::Text,
        };
        Executor { runtime, model: self.word(choice.model(id)), account: None, tuning }
    }

    /// A value that follows a flag.
    fn word(&mut self, node: &Node) -> Option<String> {
        if node.text().is_some_and(|text| text.starts_with('-') || text.contains(char::is_control)) {
            self.errors.add(&node.span, "this is not a name", "write one that does not start with `-`");
        }
        text(node)
    }

    fn command(&mut self, node: &Node, id: &str) -> Vec<String> {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|(\S+)"#).expect("valid"));
        let Some(code) = node.text().filter(|code| *code != id) else { return Vec::new() };
        let words: Vec<String> =
            WORD.captures_iter(code).map(|word| word.extract::<1>().1[0].into()).collect();
        if code.contains(['$', '|', '&', ';', '<', '>', '`', '~']) || words[0].contains('=') {
            let suggestion = "name a program and its arguments; put anything more in a script";
            self.errors.add(&node.span, "`command` is not run by a shell", suggestion);
        }
        self.files.protect_executed(code, &Default::default());
        words
    }

    fn object(&mut self, node: &Node) -> Option<Object> {
        node.is_set().then(|| self.errors.keep(object(&node.span))).flatten()
    }

    /// Where the JSON is, for a value that is JSON or names a file of it.
    fn json_at(&mut self, node: &Node) -> Option<Span> {
        match node.text()? {
            text if text.starts_with('{') => Some(Source::new(&node.span.cite("JSON"), text).whole()),
            text => self
                .errors
                .keep(path(text, &node.span))
                .and_then(|path| Some(self.read(&path, &node.span)?.whole())),
        }
    }

    fn claude(&mut self, choice: &Choice<'_>) -> Claude {
        let value = |key: &str| choice.value(&format!("claude.{key}"));
        let configs: Vec<_> =
            choice.list("claude.mcpConfig").into_iter().filter_map(|it| self.json_at(it)).collect();
        Claude {
            agent: self.word(value("agent")),
            permission_mode: self.word(value("permissionMode")),
            permission_prompt_tool: self.word(value("permissionPromptTool")),
            effort: text(value("effort")),
            servers: configs.iter().flat_map(|at| self.loader().servers(at)).collect(),
            settings: self.json_at(value("settings")).and_then(|at| self.errors.keep(object(&at))),
            settings_json: self.object(value("settingsJson")),
            hooks_json: self.object(value("hooksJson")),
            allowed_http_hook_urls: choice.texts("claude.allowedHttpHookUrls"),
            allowed_tools: choice.texts("claude.allowedTools"),
            disallowed_tools: choice.texts("claude.disallowedTools"),
            replaces_system_prompt: value("appendSystemPromptMode").text() == Some("replace"),
        }
    }

    fn codex(&mut self, choice: &Choice<'_>, options: &Options) -> Codex {
        let value = |key: &str| choice.value(&format!("codex.{key}"));
        for entry in
            choice.list("codex.config").into_iter().filter(|it| !it.text().is_some_and(|it| it.contains('=')))
        {
            self.errors.add(&entry.span, "this setting has no value", "write `key=value`");
        }
        let sandbox = choice.own("codex.sandbox").text().or(options.codex_sandbox.as_deref());
        Codex {
            sandbox: match sandbox.or(value("sandbox").text()) {
                Some("read-only") => CodexSandbox::ReadOnly,
                Some("workspace-write") => CodexSandbox::WorkspaceWrite,
                _ => CodexSandbox::DangerFullAccess,
            },
            profile_name: self.word(value("profileName")),
            config: choice.texts("codex.config"),
            search: value("search").is_true(),
            images: paths(choice, "codex.images"),
            add_dirs: choice.texts("codex.addDirs"),
        }
    }

    fn opencode(&mut self, choice: &Choice<'_>) -> Opencode {
        let value = |key: &str| choice.value(&format!("opencode.{key}"));
        let title = format!("wave-{}", choice.member.id);
        let config_json = self.object(value("configJson"));
        let instructions = choice.texts("opencode.instructions");
        let inherited = config_json.iter().filter_map(|base| base.get("instructions")?.as_array()).flatten();
        let named =
            inherited.filter_map(|entry| entry.as_str()).chain(instructions.iter().map(String::as_str));
        let freeze = |entry: &str| {
            let path = RelPath::new(entry).ok().filter(|path| self.files.on_disk(path).is_file())?;
            let source = self.unprotected(|reader| reader.read(&path, &choice.member.at))?;
            Some((entry.into(), source.text.clone()))
        };
        Opencode {
            instruction_files: named.filter_map(freeze).collect(),
            agent: reduced(value("agent").text().unwrap_or(&title)),
            attach: self.word(value("attach")),
            files: paths(choice, "opencode.files"),
            permission: self.object(value("permission")),
            title,
            instructions,
            config_json,
        }
    }
}

fn paths(choice: &Choice<'_>, key: &str) -> Vec<RelPath> {
    choice.texts(key).iter().map(|text| path_of(text)).collect()
}
