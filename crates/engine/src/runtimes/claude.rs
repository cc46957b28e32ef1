//! Claude Code, or any program of that name that prints its stream format.

use serde_json::{Value, json};
use wavelock_core::budget::Usage;
use wavelock_core::tuning::Claude;
use wavelock_sandbox::Mount;

use super::overlay::merge;
use super::reader::{microdollars, number, text};
use super::{Conclusion, Invocation, KIT, PATIENCE_SECONDS, Reader, hook_entries, mcp_config};
use crate::accounts::{Protocol, Seat};
use crate::broker::{DUMMY_KEY, URL};
use crate::kit::{Outfit, skills};

const APPROVAL: &str =
    r#"{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}"#;

pub(super) fn invocation(outfit: &Outfit, seat: &Seat) -> Invocation {
    let tuning = &outfit.executor.tuning;
    let own = tuning.claude.as_deref().cloned().unwrap_or_default();
    let [home, system_prompt, servers, overlay_file] =
        ["claude", "claude-system-prompt.txt", "claude-mcp.json", "claude-settings.json"]
            .map(|name| format!("{KIT}/{name}"));
    let mut overlay = overlay(&own);
    // Where the user chooses a mode, the CLI decides what our hook does not refuse.
    let mode = own.permission_mode.as_deref().or(own.permission_prompt_tool.as_ref().map(|_| "default"));
    let mut managed = json!({
        "allowManagedHooksOnly": overlay.as_ref().is_none_or(|overlay| overlay.get("hooks").is_none()),
        // Otherwise WebFetch first asks the vendor about each host, which the step may not reach.
        "skipWebFetchPreflight": true,
        "hooks": hook_entries(outfit, ["PreToolUse", "PostToolUse"], PATIENCE_SECONDS),
    });
    let mut invocation = Invocation::new(
        &["claude", "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"],
        Reader::of_events(interpret),
    )
    // With no allow rules, `dontAsk` runs only what the hook approves.
    .args(["--permission-mode", mode.unwrap_or("dontAsk")])
    // The repository's own settings could run hooks and servers, or send the model's traffic elsewhere.
    // The user's are those that we put in `home`.
    .args(["--setting-sources", "user", "--strict-mcp-config"])
    .args([
        if own.replaces_system_prompt { "--system-prompt-file" } else { "--append-system-prompt-file" },
        &system_prompt,
    ])
    .model(seat)
    .option("--agent", &own.agent)
    .option("--permission-prompt-tool", &own.permission_prompt_tool)
    .option("--effort", &own.effort)
    .option("--max-turns", tuning.max_turns)
    // It has these two only if they are named, and a step without a shell could not search.
    .option("--allowedTools", ["Glob,Grep"])
    .option("--allowedTools", &own.allowed_tools)
    .option("--disallowedTools", &own.disallowed_tools);
    invocation.files.push(Mount::Private(home.clone().into()));
    invocation.files.extend(
        outfit
            .claude_files
            .iter()
            .map(|(path, content)| Mount::file(format!("{home}/{path}"), content.clone())),
    );
    if outfit.has_skills() {
        invocation
            .files
            .push(Mount::Link { target: format!("{home}/skills").into(), to: skills::DIR.into() });
        managed["permissions"] = json!({"allow": [format!("Read(/{}/**)", skills::DIR)]});
    }
    if !outfit.servers.is_empty() {
        let patience = (PATIENCE_SECONDS * 1000).to_string();
        invocation = invocation
            .option("--mcp-config", [&servers])
            .file(&servers, format!("{:#}\n", mcp_config(outfit)))
            .env(&[
                ("MCP_TIMEOUT", &patience),
                ("MCP_TOOL_TIMEOUT", &patience),
                ("MCP_CONNECTION_NONBLOCKING", "false"),
            ]);
    }
    if !outfit.host.sandbox.has_mounts() {
        // The managed settings cannot be put in their place. These rank next.
        overlay = Some(joined(
            overlay.unwrap_or_default(),
            merge(managed.clone(), json!({"disableAllHooks": false})),
        ));
        invocation = invocation.env(&[("CLAUDE_CODE_TMPDIR", "/tmp")]);
    }
    if let Some(overlay) = overlay {
        invocation =
            invocation.option("--settings", [&overlay_file]).file(&overlay_file, format!("{overlay:#}\n"));
    }
    if mode == Some("bypassPermissions") {
        // It refuses this mode to root unless it is told so.
        invocation = invocation.env(&[("IS_SANDBOX", "1")]);
    }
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
    invocation
        .env(&credential)
        .env(&[("CLAUDE_CONFIG_DIR", &home)])
        .env(&[("ANTHROPIC_BASE_URL", URL), ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")])
        // Work left to finish after its final event would be lost. A shell's own `&` still works.
        .env(&[("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"), ("CLAUDE_CODE_DISABLE_CRON", "1")])
        .env(&upstream.cli_settings.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>())
        .env(&[("DISABLE_AUTOUPDATER", "1"), ("DISABLE_TELEMETRY", "1")])
        .file("/etc/claude-code/managed-settings.json", managed)
        .file(&system_prompt, &outfit.system)
        .hooked(if mode.is_some() { "" } else { APPROVAL })
}

/// Like `merge`, but keeps the user's hooks and rules beside ours.
fn joined(theirs: Value, mut ours: Value) -> Value {
    for list in ["/hooks/PreToolUse", "/hooks/PostToolUse", "/permissions/allow"] {
        if let (Some(Value::Array(ours)), Some(Value::Array(theirs))) =
            (ours.pointer_mut(list), theirs.pointer(list))
        {
            ours.extend_from_slice(theirs);
        }
    }
    merge(theirs, ours)
}

/// The user's settings, if they give any.
fn overlay(own: &Claude) -> Option<Value> {
    let urls = &own.allowed_http_hook_urls;
    let layers = [
        own.settings.clone().map(Value::from),
        own.settings_json.clone().map(Value::from),
        own.hooks_json.as_ref().map(|hooks| json!({"hooks": hooks})),
        (!urls.is_empty()).then(|| json!({"allowedHttpHookUrls": urls})),
    ];
    let mut overlay = layers.into_iter().flatten().reduce(merge)?;
    let events = overlay
        .get_mut("hooks")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|hooks| hooks.values_mut());
    // A hook written without its group would never run, and nobody would be told.
    for entry in events.filter_map(Value::as_array_mut).flatten().filter(|entry| entry.get("hooks").is_none())
    {
        let Some(hook) = entry.as_object_mut() else { continue };
        let kind = if hook.contains_key("url") { "http" } else { "command" };
        hook.entry("type").or_insert(kind.into());
        let matcher = hook.shift_remove("matcher").unwrap_or("".into());
        *entry = json!({"matcher": matcher, "hooks": [hook]});
    }
    Some(overlay)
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
