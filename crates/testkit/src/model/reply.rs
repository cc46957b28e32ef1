//! What a script may answer, and the tool that each CLI has for it.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::Request;
use super::request::Protocol;

#[derive(Clone, Debug)]
pub enum Reply {
    Text(String),
    /// Over Responses, an input that is a string makes a custom tool call, and a name may be `NAMESPACE.NAME`.
    Tool(&'static str, Value),
    /// Runs a command with the shell tool of whichever CLI is asking.
    Bash(String),
    /// Writes a file with the editing tool of whichever CLI is asking.
    Write {
        path: String,
        content: String,
    },
    Error(u16),
    RateLimit {
        seconds: u64,
    },
    Overloaded,
    ContextOverflow,
    Raw(u16, String),
    /// Headers, then nothing until the client hangs up.
    Stall,
    /// The first frame at once, and the rest when the gate opens.
    Held(Box<Reply>, Gate),
}

impl Reply {
    pub fn bash(command: &str) -> Self {
        Self::Bash(command.into())
    }

    pub fn write(path: &str, content: &str) -> Self {
        Self::Write { path: path.into(), content: content.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<OnceLock<()>>);

impl Gate {
    pub fn open(&self) {
        self.0.get_or_init(|| ());
    }

    pub(super) fn wait(&self) {
        self.0.wait();
    }
}

enum Cli {
    Claude,
    Codex,
    Opencode,
    Gemini,
}

fn cli(request: &Request) -> Cli {
    let is_opencode = offers(request, &["bash", "write", "read"]);
    match request.protocol() {
        Protocol::Messages | Protocol::Bedrock if !is_opencode => Cli::Claude,
        Protocol::Responses if !is_opencode => Cli::Codex,
        Protocol::Gemini if !is_opencode => Cli::Gemini,
        _ => Cli::Opencode,
    }
}

fn offers(request: &Request, any_of: &[&str]) -> bool {
    request.tool_names().iter().any(|name| any_of.contains(&name.as_str()))
}

pub(super) fn shell_call(request: &Request, command: &str) -> Reply {
    match cli(request) {
        Cli::Claude => Reply::Tool("Bash", json!({"command": command})),
        // By default it gives a command ten seconds, and then goes on without the result.
        Cli::Codex => Reply::Tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
        Cli::Opencode => Reply::Tool("bash", json!({"command": command, "description": "Run a command"})),
        Cli::Gemini => Reply::Tool("run_shell_command", json!({"command": command})),
    }
}

pub(super) fn write_call(request: &Request, path: &str, content: &str) -> Reply {
    let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
    let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n");
    match cli(request) {
        Cli::Claude => Reply::Tool("Write", json!({"file_path": path, "content": content})),
        // For a model that it does not know, codex takes patches only through the shell.
        Cli::Codex if offers(request, &["exec_command"]) && !offers(request, &["apply_patch", "exec"]) => {
            shell_call(request, &format!("apply_patch <<'EOF'\n{patch}EOF\n"))
        }
        Cli::Codex => Reply::Tool("apply_patch", patch.into()),
        Cli::Opencode if offers(request, &["apply_patch"]) => {
            Reply::Tool("apply_patch", json!({"patchText": patch}))
        }
        Cli::Opencode => Reply::Tool("write", json!({"filePath": path, "content": content})),
        Cli::Gemini => Reply::Tool("write_file", json!({"file_path": path, "content": content})),
    }
}
