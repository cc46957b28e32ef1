//! Claude Code, or any program of that name that prints its stream format.

use serde_json::{Value, json};
use wavelock_core::Policy;
use wavelock_core::event::{Activity, Usage};
use wavelock_sandbox::Mount;

use super::{Conclusion, Invocation, KIT, Reader};
use crate::attempt::Brief;
use crate::broker::{DUMMY_KEY, PORT};
use crate::text::head;

pub(crate) const PROGRAM: &str = "claude";

/// A longer line is not an event that we need, and is passed over.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) fn invocation(brief: &Brief, policy: &Policy) -> Invocation {
    let (settings, system_prompt) = (format!("{KIT}/settings.json"), format!("{KIT}/system.md"));
    let unrestricted = policy.allowed_tools.is_empty() || policy.allowed_tools.iter().any(|rule| rule == "*");
    let mut command =
        vec![PROGRAM, "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"];
    command.extend(["--permission-mode", if unrestricted { "bypassPermissions" } else { "dontAsk" }]);
    // The repository's own settings could run hooks and servers, or send the model's traffic elsewhere.
    command.extend(["--setting-sources", "", "--strict-mcp-config", "--settings", &settings]);
    command.extend(["--append-system-prompt-file", &system_prompt]);
    let model = brief.model.as_ref().map(|model| format!("--model={model}"));
    command.extend(model.as_deref());

    let env = [
        ("ANTHROPIC_BASE_URL", &*format!("http://127.0.0.1:{PORT}")),
        ("ANTHROPIC_API_KEY", DUMMY_KEY),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
        // Without this it refuses to work unasked as root.
        ("IS_SANDBOX", "1"),
    ];
    Invocation {
        command: command.into_iter().map(String::from).collect(),
        env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        files: vec![
            Mount::file(&settings, permissions(policy).to_string()),
            Mount::file(&system_prompt, &*brief.system),
        ],
        stdin: brief.prompt.clone(),
        uses_model: true,
        reader: Box::new(StreamReader::default()),
    }
}

/// The file tools stay available to every step, for its artifacts. The diff test decides what they may change.
fn permissions(policy: &Policy) -> Value {
    let is_for_files = |rule: &&str| matches!(rule.split('(').next(), Some("Write" | "Edit"));
    let others = |rules: &[String]| -> Vec<String> {
        let bare = rules.iter().map(|rule| rule.trim_end_matches("(*)").trim_end_matches("()"));
        bare.filter(|rule| !is_for_files(rule)).map(String::from).collect()
    };
    let mut allow = others(&policy.allowed_tools);
    allow.retain(|rule| rule != "*");
    allow.extend(["Write".into(), "Edit".into()]);
    json!({"permissions": {"allow": allow, "deny": others(&policy.denied_tools)}})
}

#[derive(Default)]
struct StreamReader {
    line: Vec<u8>,
    result: Option<Conclusion>,
}

impl Reader for StreamReader {
    fn feed(&mut self, bytes: &[u8], report: &mut dyn FnMut(Activity)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() <= MAX_LINE_BYTES {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line(report);
            }
        }
    }

    fn finish(mut self: Box<Self>, report: &mut dyn FnMut(Activity)) -> Conclusion {
        self.end_line(report);
        let error = Some("the agent ended without its final event".into());
        self.result.unwrap_or(Conclusion { message: Some(Vec::new()), error, usage: Usage::default() })
    }
}

impl StreamReader {
    fn end_line(&mut self, report: &mut dyn FnMut(Activity)) {
        let event =
            self.line.starts_with(b"{").then(|| serde_json::from_slice::<Value>(&self.line).ok()).flatten();
        self.line.clear();
        let Some(event) = event else { return };
        match (text(&event["type"]), text(&event["subtype"])) {
            ("assistant", _) => blocks(&event).filter_map(activity).for_each(report),
            ("system", "api_retry") => {
                report(Activity::Notice(format!(
                    "the model failed ({}); trying again",
                    head(text(&event["error"]), 200)
                )));
            }
            ("system", "permission_denied") => {
                report(Activity::Notice(format!(
                    "a tool rule refused {}",
                    head(text(&event["tool_name"]), 200)
                )));
            }
            ("result", _) => self.result = Some(conclusion(&event)),
            _ => {}
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn blocks(event: &Value) -> impl Iterator<Item = &Value> {
    event["message"]["content"].as_array().into_iter().flatten()
}

fn activity(block: &Value) -> Option<Activity> {
    match text(&block["type"]) {
        "text" => Some(Activity::Said(head(text(&block["text"]), 2000))),
        "tool_use" => {
            let keys = ["command", "file_path", "pattern", "url", "query", "description"];
            let target = keys.iter().find_map(|key| block["input"][key].as_str()).unwrap_or_default();
            Some(Activity::Tool { name: head(text(&block["name"]), 200), target: head(target, 2000) })
        }
        _ => None,
    }
}

fn conclusion(event: &Value) -> Conclusion {
    let (message, subtype) = (text(&event["result"]), text(&event["subtype"]));
    // A failed call to the model ends with the subtype `success` too.
    let error = (event["is_error"] == true || subtype.starts_with("error")).then(|| {
        let reason =
            [message, text(&event["errors"][0]), subtype].into_iter().find(|reason| !reason.is_empty());
        format!("the agent reported an error: {}", head(reason.unwrap_or_default(), 2000))
    });
    let tokens = |name: &str| event["usage"][name].as_u64().unwrap_or_default();
    let usage = Usage {
        tokens_in: tokens("input_tokens").saturating_add(tokens("cache_creation_input_tokens")),
        tokens_out: tokens("output_tokens"),
        microdollars: (event["total_cost_usd"].as_f64().unwrap_or_default() * 1e6).round() as u64,
    };
    Conclusion { message: Some(message.into()), error, usage }
}
