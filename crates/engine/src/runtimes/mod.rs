//! One small adapter for each kind of process: how to start it, and how to read what it prints.

mod claude;
mod codex;
mod codex_settings;
mod command;
mod gemini;
mod local;
mod opencode;
mod overlay;
mod preview;
mod reader;
mod vocabulary;

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_core::plan::{Executor, Runtime};
use wavelock_sandbox::Mount;

pub(crate) use self::local::{Turns, times_played};
pub(crate) use self::preview::preview;
pub(crate) use self::reader::{Conclusion, Reader};
pub(crate) use self::vocabulary::{ToolCall, mcp_tool, tool_calls};
use crate::Host;
use crate::accounts::Seat;
use crate::attempt::Brief;
use crate::broker::hook;
use crate::kit::Outfit;

/// Where a step finds the files that we make for it.
const KIT: &str = "/run/wave";
const HOOK: &str = "/run/wave/hook";

/// Where the hook finds our own program.
pub(crate) const OUR_PROGRAM: &str = "/run/wave/wave";

/// The hook adds to this file when it cannot reach the engine.
pub(crate) const UNASKED: &str = "/run/wave/unasked";

/// A CLI runs the tool when its hook times out, and gives up on a slow server. The step's own limits bound both.
const PATIENCE_SECONDS: u32 = 24 * 3600;

/// An agent CLI, the version that the tests drive, and its package on npm.
pub struct Tested {
    pub program: &'static str,
    pub version: &'static str,
    pub package: &'static str,
}

pub const TESTED: [Tested; 4] = [
    Tested { program: "claude", version: "2.1.358", package: "@anthropic-ai/claude-code" },
    Tested { program: "codex", version: "0.177.4", package: "@openai/codex" },
    Tested { program: "opencode", version: "1.19.5", package: "opencode-ai" },
    Tested { program: "gemini", version: "0.72.0", package: "@google/gemini-cli" },
];

#[derive(Default)]
pub(crate) struct Invocation {
    pub(crate) command: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) files: Vec<Mount>,
    pub(crate) stdin: String,
    pub(crate) reader: Reader,
    /// Set if the CLI asks our hook about each tool call: what the hook prints to let one go ahead.
    pub(crate) approval: Option<&'static str>,
}

impl Invocation {
    fn new(command: &[&str], reader: Reader) -> Self {
        Self { command: command.iter().map(|word| word.to_string()).collect(), reader, ..Self::default() }
    }

    fn args<Word: Into<String>>(mut self, words: impl IntoIterator<Item = Word>) -> Self {
        self.command.extend(words.into_iter().map(Into::into));
        self
    }

    /// Once for each value. Joined to its name, a value cannot pass for another option.
    fn option(self, name: &str, values: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        self.args(values.into_iter().map(|value| format!("{name}={value}")))
    }

    fn env(mut self, variables: &[(&str, &str)]) -> Self {
        self.env.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    fn file(mut self, path: impl Into<std::path::PathBuf>, content: impl ToString) -> Self {
        self.files.push(Mount::file(path, content.to_string()));
        self
    }

    fn model(self, seat: &Seat) -> Self {
        self.option("--model", &seat.model)
    }

    /// Every CLI takes exit code 2 with a message as a refusal, and lets the call run on any other failure.
    fn hooked(self, approval: &'static str) -> Self {
        let script = format!(
            "#!/bin/sh\n{OUR_PROGRAM} {}\ncase $? in\n0) exit 0 ;;\n{}) ;;\n*) echo >> {UNASKED}; echo 'Wavelock could not be asked.' >&2 ;;\nesac\nexit 2\n",
            hook::ARGUMENT,
            hook::REFUSED
        );
        Self { approval: Some(approval), ..self.file(HOOK, script) }
    }
}

/// Our hook, in the form that the settings of Claude Code and Gemini share. `events` come before and after a call.
fn hook_entries(outfit: &Outfit, events: [&str; 2], timeout: u32) -> Value {
    let entry =
        json!([{"matcher": "*", "hooks": [{"type": "command", "command": HOOK, "timeout": timeout}]}]);
    events
        .into_iter()
        .take(1 + usize::from(outfit.hears_results))
        .map(|event| (event, entry.clone()))
        .collect()
}

/// Refuses settings that cannot be honoured, and returns those that are left out.
pub(crate) fn vet(executor: &Executor, host: &Host) -> Result<Vec<String>> {
    executor.tuning.opencode.as_deref().map_or(Ok(()), opencode::vet)?;
    let settings = executor.tuning.codex.as_deref().map(|codex| codex_settings::Settings::of(codex, host));
    Ok(settings.transpose()?.map(|settings| settings.left_out).unwrap_or_default())
}

pub(crate) fn agent(outfit: &Outfit, brief: &Brief, seat: &Seat, turns: &Turns) -> Result<Invocation> {
    match &outfit.executor.runtime {
        Runtime::Local(scenes) => {
            let mut invocation = local::invocation(brief, scenes, turns)?;
            invocation.files.extend_from_slice(&outfit.mounts);
            Ok(Invocation { stdin: outfit.prompt.clone(), ..invocation })
        }
        _ => real_agent(outfit, seat),
    }
}

fn real_agent(outfit: &Outfit, seat: &Seat) -> Result<Invocation> {
    let Executor { runtime, tuning, .. } = outfit.executor;
    let mut invocation = match runtime {
        Runtime::Claude => claude::invocation(outfit, seat),
        Runtime::Codex => codex::invocation(outfit, seat)?,
        Runtime::Opencode { program } => opencode::invocation(program, outfit, seat),
        Runtime::Gemini => gemini::invocation(outfit, seat),
        Runtime::Command { program, args } => command::invocation(program, args, outfit, seat),
        Runtime::Local(_) => return Ok(Invocation::default()),
    };
    if !tuning.command.is_empty() {
        invocation.command.splice(..1, tuning.command.clone());
    }
    invocation.stdin += &outfit.prompt;
    invocation.files.extend_from_slice(&outfit.mounts);
    if invocation.approval.is_some() && !outfit.kit.hooks.is_empty() {
        let [file, root] = hook::Guards::VARIABLES;
        invocation = invocation
            .file(hook::Guards::FILE, json!(hook::Guards::of(outfit)))
            .env(&[(file, hook::Guards::FILE), (root, &outfit.project.to_string_lossy())]);
    }
    Ok(invocation)
}

/// The agent's servers, in the form of `.mcp.json`.
fn mcp_config(outfit: &Outfit) -> Value {
    json!({"mcpServers": servers(outfit, |url| json!({"type": "http", "url": url}))})
}

/// An object with an entry for each of the agent's servers.
fn servers(outfit: &Outfit, entry: impl Fn(String) -> Value) -> Value {
    outfit.servers.iter().map(|name| (*name, entry(crate::kit::url_of(name)))).collect()
}

/// Runs shell code. Its stdout is its final message.
pub(crate) fn shell(code: &str) -> Invocation {
    // From a file, because an argument may not exceed 128 KiB.
    let script = format!("{KIT}/script");
    Invocation::new(&["sh", &script], Reader::default()).file(&script, code)
}
