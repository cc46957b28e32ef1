//! Claude Code, or any program of that name that prints its stream format.

use serde_json::{Value, json};
use wavelock_core::budget::Usage;

use super::reader::{microdollars, number, text};
use super::{Conclusion, Invocation, KIT, Reader, hook_entry};
use crate::accounts::{Protocol, Seat};
use crate::attempt::Brief;
use crate::broker::{DUMMY_KEY, URL};

const APPROVAL: &str =
    r#"{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}"#;

pub(super) fn invocation(brief: &Brief, seat: &Seat) -> Invocation {
    let system_prompt = format!("{KIT}/system.md");
    let command = [
        &["claude", "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"][..],
        // With no allow rules, this mode runs only what the hook approves.
        &["--permission-mode", "dontAsk"],
        // The repository's own settings could run hooks and servers, or send the model's traffic elsewhere.
        &["--setting-sources", "", "--strict-mcp-config"],
        &["--append-system-prompt-file", &system_prompt],
    ];
    // Otherwise WebFetch first asks the vendor about each host, which the step may not reach.
    let settings = json!({"allowManagedHooksOnly": true, "skipWebFetchPreflight": true, "hooks": {"PreToolUse": hook_entry(60)}});
    let upstream = &seat.upstreams[0];
    let credential = match &upstream.protocol {
        Protocol::Bedrock { region } => vec![
            ("CLAUDE_CODE_USE_BEDROCK", "1"),
            ("ANTHROPIC_BEDROCK_BASE_URL", URL),
            ("AWS_BEARER_TOKEN_BEDROCK", DUMMY_KEY),
            ("AWS_REGION", region),
        ],
        _ if upstream.is_login() => vec![("CLAUDE_CODE_OAUTH_TOKEN", DUMMY_KEY)],
        _ => vec![("ANTHROPIC_API_KEY", DUMMY_KEY)],
    };
    Invocation::new(&command.concat(), Reader::of_events(interpret))
        .model(seat)
        .env(&credential)
        .env(&[("ANTHROPIC_BASE_URL", URL), ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")])
        // Work left to finish after its final event would be lost. A shell's own `&` still works.
        .env(&[("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"), ("CLAUDE_CODE_DISABLE_CRON", "1")])
        .env(&upstream.cli_settings.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>())
        .env(&[("DISABLE_AUTOUPDATER", "1"), ("DISABLE_TELEMETRY", "1")])
        .file("/etc/claude-code/managed-settings.json", settings)
        .file(&system_prompt, &brief.system)
        .hooked(APPROVAL)
}

fn interpret(event: &Value, so_far: &mut Conclusion) {
    let blocks = event["message"]["content"].as_array().into_iter().flatten();
    match text(&event["type"]) {
        "assistant" => {
            so_far.is_final = false;
            for block in blocks {
                match text(&block["type"]) {
                    "text" => so_far.said(text(&block["text"])),
                    "tool_use" => so_far.called(text(&block["name"]), &block["input"]),
                    _ => {}
                }
            }
        }
        "user" => {
            so_far.tools_run +=
                blocks.filter(|block| block["type"] == "tool_result" && block["is_error"] != true).count()
        }
        "result" => {
            let (message, subtype, usage) =
                (text(&event["result"]), text(&event["subtype"]), &event["usage"]);
            (so_far.is_final, so_far.message, so_far.error) = (true, message.into(), None);
            // A failed call to the model ends with the subtype `success` too.
            if event["is_error"] == true || subtype.starts_with("error") {
                so_far.failed(
                    [message, text(&event["errors"][0])]
                        .into_iter()
                        .find(|reason| !reason.is_empty())
                        .unwrap_or(subtype),
                );
            }
            so_far.usage = Usage {
                tokens_in: number(&usage["input_tokens"])
                    .saturating_add(number(&usage["cache_creation_input_tokens"])),
                tokens_out: number(&usage["output_tokens"]),
                microdollars: microdollars(&event["total_cost_usd"]),
                turns: number(&event["num_turns"]),
                millis: 0,
            };
        }
        _ => {}
    }
}
