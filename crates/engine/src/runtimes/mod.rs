//! One small adapter for each kind of process: how to start it, and how to read what it prints.

mod claude;
mod codex;
mod command;
mod gemini;
mod local;
mod opencode;
mod reader;
mod vocabulary;

use serde_json::{Value, json};
use wavelock_core::plan::Runtime;
use wavelock_sandbox::Mount;

pub(crate) use self::reader::{Conclusion, Reader};
pub(crate) use self::vocabulary::{ToolCall, tool_calls};
use crate::accounts::Seat;
use crate::attempt::Brief;
use crate::broker::hook;

/// Where a step finds the files that we make for it.
const KIT: &str = "/run/wave";
const HOOK: &str = "/run/wave/hook";

/// Where the hook finds our own program.
pub(crate) const OUR_PROGRAM: &str = "/run/wave/wave";

/// The hook adds to this file when it cannot reach the engine.
pub(crate) const UNASKED: &str = "/run/wave/unasked";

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

    fn env(mut self, variables: &[(&str, &str)]) -> Self {
        self.env.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    fn file(mut self, path: impl Into<std::path::PathBuf>, content: impl ToString) -> Self {
        self.files.push(Mount::file(path, content.to_string()));
        self
    }

    fn model(mut self, seat: &Seat) -> Self {
        self.command.extend(seat.model.iter().map(|model| format!("--model={model}")));
        self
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

/// The entry for our hook in the settings that Claude Code and Gemini share the form of.
fn hook_entry(timeout: u32) -> Value {
    json!([{"matcher": "*", "hooks": [{"type": "command", "command": HOOK, "timeout": timeout}]}])
}

pub(crate) fn agent(brief: &Brief, seat: &Seat, attempt: u32) -> Invocation {
    let invocation = match &brief.executor.runtime {
        Runtime::Claude => claude::invocation(brief, seat),
        Runtime::Codex => codex::invocation(brief, seat),
        Runtime::Opencode { program } => opencode::invocation(program, brief, seat),
        Runtime::Gemini => gemini::invocation(brief, seat),
        Runtime::Command { program, args } => return command::invocation(program, args, brief, seat),
        Runtime::Local(scenes) => local::invocation(brief, scenes, attempt),
    };
    Invocation { stdin: brief.prompt.clone(), ..invocation }
}

/// Runs shell code. Its stdout is its final message.
pub(crate) fn shell(code: &str) -> Invocation {
    // From a file, because an argument may not exceed 128 KiB.
    let script = format!("{KIT}/script");
    Invocation::new(&["sh", &script], Reader::default()).file(&script, code)
}
