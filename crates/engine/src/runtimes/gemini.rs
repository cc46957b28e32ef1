//! Google's Gemini CLI.

use serde_json::{Value, json};
use wavelock_core::event::Activity;
use wavelock_sandbox::Mount;

use super::reader::{number, text};
use super::{Conclusion, Invocation, KIT, PATIENCE_SECONDS, Reader, hook_entries, servers};
use crate::accounts::Seat;
use crate::broker::{DUMMY_KEY, URL};
use crate::kit::{Outfit, skills};

/// Under a name that no project uses, so that it loads ours and not the workspace's.
const INSTRUCTIONS: &str = "WAVELOCK-STEP.md";

pub(super) fn invocation(outfit: &Outfit, seat: &Seat) -> Invocation {
    let home = format!("{KIT}/gemini");
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "context": {"fileName": INSTRUCTIONS, "includeDirectories": Vec::from_iter(outfit.has_skills().then_some(skills::DIR))},
        "hooksConfig": {"enabled": true},
        "hooks": hook_entries(outfit, ["BeforeTool", "AfterTool"], PATIENCE_SECONDS * 1000),
        "mcpServers": servers(outfit, |url| json!({"httpUrl": url, "trust": true, "timeout": PATIENCE_SECONDS * 1000})),
    });
    let command = ["gemini", "--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"];
    // An empty list would allow the project's own.
    let allowed = if outfit.servers.is_empty() { &["none"][..] } else { &outfit.servers };
    let mut invocation = Invocation::new(&command, Reader::of_events(interpret))
        .option("--allowed-mcp-server-names", allowed)
        .model(seat);
    invocation.files.push(Mount::Private(home.clone().into()));
    // The system's settings beat the project's own. It takes them from no place that we can make without mounts.
    let settings_dir =
        if outfit.host.sandbox.has_mounts() { "/etc/gemini-cli".into() } else { format!("{home}/.gemini") };
    invocation
        .env(&[
            ("GEMINI_API_KEY", DUMMY_KEY),
            ("GOOGLE_GEMINI_BASE_URL", URL),
            ("GEMINI_CLI_HOME", &home),
            ("GEMINI_CLI_NO_RELAUNCH", "true"),
        ])
        .file(format!("{settings_dir}/settings.json"), settings)
        .file(format!("{home}/.gemini/{INSTRUCTIONS}"), &outfit.system)
        .hooked("")
}

fn interpret(event: &Value, so_far: &mut Conclusion) {
    let kind = text(&event["type"]);
    // Text comes in pieces, and ends where a tool call or the result begins.
    if matches!(kind, "tool_use" | "result") && !so_far.message.is_empty() {
        so_far.activities.push(Activity::Said(String::from_utf8_lossy(&so_far.message).into()));
    }
    match kind {
        "message" if event["role"] == "assistant" => so_far.message.extend(text(&event["content"]).bytes()),
        "tool_use" => {
            so_far.message.clear();
            so_far.called(text(&event["tool_name"]), &event["parameters"]);
        }
        "tool_result" => so_far.tools_run += usize::from(event["status"] == "success"),
        "result" => {
            so_far.is_final = true;
            (so_far.usage.tokens_in, so_far.usage.tokens_out) =
                (number(&event["stats"]["input"]), number(&event["stats"]["output_tokens"]));
            if event["status"] != "success" {
                so_far.failed(text(&event["error"]["message"]));
            }
        }
        _ => {}
    }
}
