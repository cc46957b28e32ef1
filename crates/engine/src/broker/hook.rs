//! The program that an agent CLI runs, inside the step, around each tool call.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wavelock_core::kit::ToolHook;
use wavelock_formats::tools;

use super::post;
use crate::kit::Outfit;
use crate::runtimes::{ToolCall, mcp_tool, tool_calls};
use crate::text::tail;

pub const ARGUMENT: &str = "__ask-permission";

/// Holds the broker's address in a step.
pub const ADDRESS_VARIABLE: &str = "WAVE_BROKER";

pub(super) const PATH: &str = "/wave/permission";

/// Any other code but 0 means that the engine could not be asked.
pub(crate) const REFUSED: u8 = 3;

/// Shorter than the time that the CLIs give a hook, after which they would run the tool.
const TIMEOUT: Duration = Duration::from_secs(20);

/// The key under which a question says that one of the persona's hooks has refused the call.
pub(super) const REFUSAL: &str = "refused_by_hook";

pub(super) fn is_after_the_call(question: &Value) -> bool {
    matches!(question["hook_event_name"].as_str(), Some("PostToolUse" | "AfterTool"))
}

/// Runs the persona's hooks, passes stdin to the broker and its answer on, and returns the exit code.
pub fn ask(address: &str) -> io::Result<u8> {
    let mut call = Vec::new();
    io::stdin().read_to_end(&mut call)?;
    let mut question: Value = serde_json::Value::Object(serde_json::from_slice(&call)?);
    let complaint = Guards::read()?.map(|guards| guards.complaint(&question)).transpose()?.flatten();
    question[REFUSAL] = complaint.clone().into();
    question["tool_response"].take();
    match put(address, question.to_string().as_bytes())? {
        Ok(news) if is_after_the_call(&question) => {
            let note = format!("{}\n\n{news}", complaint.unwrap_or_default());
            if !note.trim().is_empty() {
                let output =
                    json!({"hookEventName": question["hook_event_name"], "additionalContext": note.trim()});
                write!(io::stdout(), "{}", json!({"hookSpecificOutput": output}))?;
            }
            Ok(0)
        }
        Ok(approval) => io::stdout().write_all(approval.as_bytes()).map(|()| 0),
        Err(reason) => io::stderr().write_all(reason.as_bytes()).map(|()| REFUSED),
    }
}

/// The broker's answer, or its refusal.
fn put(address: &str, call: &[u8]) -> io::Result<Result<String, String>> {
    let (status, answer) = post(address, PATH, call, Some(TIMEOUT))?;
    let answer = String::from_utf8_lossy(&answer).into();
    match status {
        200 => Ok(Ok(answer)),
        403 => Ok(Err(answer)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// A persona's own hooks, as a step is given them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Guards {
    hooks: Vec<ToolHook>,
    servers: Vec<String>,
    /// Where the step sees the project's root. In the file, that is from the top of its workspace.
    dir: PathBuf,
}

impl Guards {
    pub(crate) const FILE: &str = "/run/wave/tool-hooks.json";

    /// Without mounts, neither path is where we name it, so the step is told.
    pub(crate) const VARIABLES: [&str; 2] = ["WAVE_TOOL_HOOKS", "WAVE_TOOL_HOOKS_ROOT"];

    pub(crate) fn of(outfit: &Outfit) -> Self {
        let servers = outfit.servers.iter().map(ToString::to_string).collect();
        Self {
            hooks: outfit.kit.hooks.clone(),
            servers,
            dir: outfit.hooks_dir.components().skip(outfit.project.components().count()).collect(),
        }
    }

    fn read() -> io::Result<Option<Self>> {
        let [Some(file), Some(root)] = Self::VARIABLES.map(std::env::var_os) else { return Ok(None) };
        let guards: Self = serde_json::from_slice(&std::fs::read(file)?)?;
        Ok(Some(Self { dir: PathBuf::from(root).iter().chain(&guards.dir).collect(), ..guards }))
    }

    /// What the first hook that fails has to say.
    fn complaint(&self, question: &Value) -> io::Result<Option<String>> {
        let name = question["tool_name"].as_str().unwrap_or_default();
        let name = mcp_tool(name, &self.servers).unwrap_or(name.into());
        let is_before = !is_after_the_call(question);
        for ToolCall { tool, argument } in tool_calls(&name, &question["tool_input"]) {
            // As Claude Code would put it, so that one hook serves every runtime.
            let mut input = question.clone();
            input["hook_event_name"] = if is_before { "PreToolUse" } else { "PostToolUse" }.into();
            input["tool_name"] = tool.as_str().into();
            let cwd = question["cwd"].as_str().map_or_else(std::env::current_dir, |cwd| Ok(cwd.into()))?;
            let (path, mut argument) = (super::gate::normalised(&cwd.join(&argument)), argument);
            if let Some(fields) = input["tool_input"].as_object_mut() {
                if tool == "Bash" {
                    fields.insert("command".into(), argument.as_str().into());
                } else if matches!(&*tool, "Read" | "Write" | "Edit") {
                    fields.insert("file_path".into(), json!(path));
                    argument = path.strip_prefix(&self.dir).unwrap_or(&path).display().to_string();
                }
            }
            let applies = |hook: &&ToolHook| {
                hook.is_before == is_before && tools::matches(&hook.matcher, &tool, &argument)
            };
            for hook in self.hooks.iter().filter(applies) {
                if let Some(said) = self.run(&hook.command, &input)? {
                    return Ok(Some(format!("the hook `{}` objects: {}", hook.command, tail(&said, 4000))));
                }
            }
        }
        Ok(None)
    }

    /// Its objection: it fails, or prints a refusal in Claude Code's form.
    fn run(&self, code: &str, input: &Value) -> io::Result<Option<String>> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", code]).current_dir(&self.dir).env("CLAUDE_PROJECT_DIR", &self.dir);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (stdin, input) = (child.stdin.take(), input.to_string());
        // A hook need not read it.
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        let output = child.wait_with_output()?;
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let specific = &printed["hookSpecificOutput"];
        let objects = !output.status.success()
            || printed["decision"] == "block"
            || printed["continue"] == false
            || matches!(specific["permissionDecision"].as_str(), Some("deny" | "ask"));
        let reason =
            specific["permissionDecisionReason"].as_str().or(printed["reason"].as_str()).map(String::from);
        let all = || String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        Ok(objects.then(|| reason.unwrap_or_else(all)))
    }
}
