//! OpenAI's Codex CLI.

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use wavelock_sandbox::Mount;

use super::codex_settings::Settings;
use super::reader::{number, text};
use super::{Conclusion, HOOK, Invocation, KIT, PATIENCE_SECONDS, Reader};
use crate::accounts::Seat;
use crate::broker::{DUMMY_KEY, URL};
use crate::kit::{Outfit, url_of};

pub(super) fn invocation(outfit: &Outfit, seat: &Seat) -> Result<Invocation> {
    let own = outfit.executor.tuning.codex.as_deref().cloned().unwrap_or_default();
    let settings = Settings::of(&own, outfit.host)?;
    let search = if own.search { "live" } else { "disabled" };
    let home = format!("{KIT}/codex");
    let is_login = seat.upstreams[0].is_login();
    // A JSON string is a TOML string too, but for this one character.
    let instructions =
        json!(format!("{}{}", outfit.system, settings.instructions)).to_string().replace('\u{7f}', "");
    let credential = if is_login { "requires_openai_auth = true" } else { "env_key = \"OPENAI_API_KEY\"" };
    let mut config = format!(
        r#"model_provider = "wavelock"
approval_policy = "never"
web_search = "{search}"
check_for_update_on_startup = false
project_doc_max_bytes = 0
developer_instructions = {instructions}
analytics.enabled = false
feedback.enabled = false
shell_environment_policy.ignore_default_excludes = true
[features]
plugins = false
apps = false
unbounded_connection_retries = false
enable_request_compression = false
[model_providers.wavelock]
name = "wavelock"
base_url = "{URL}/v1"
wire_api = "responses"
{credential}
"#
    );
    for name in &outfit.servers {
        config += &format!(
            "[mcp_servers.{name}]\nurl = \"{}\"\nrequired = true\nstartup_timeout_sec = {PATIENCE_SECONDS}\ntool_timeout_sec = {PATIENCE_SECONDS}\n",
            url_of(name)
        );
    }
    // A hook anywhere else is skipped until someone trusts it, and a project can turn it off.
    let mut hooks = String::new();
    for event in ["PreToolUse", "PostToolUse"].iter().take(1 + usize::from(outfit.hears_results)) {
        hooks += &format!(
            "[[hooks.{event}]]\nmatcher = \".*\"\nhooks = [{{type = \"command\", command = \"{HOOK}\", timeout = {PATIENCE_SECONDS}}}]\n"
        );
    }
    let requirements = format!("allow_managed_hooks_only = true\nfeatures.hooks = true\n{hooks}");
    // Without mounts that file cannot be put in its place, so the command line says the same.
    let mut unmanaged: &[&str] = &[];
    if !outfit.host.sandbox.has_mounts() {
        config += &hooks;
        unmanaged = &["--dangerously-bypass-hook-trust", "--config=features.hooks=true"];
    }
    // Its own sandbox cannot start inside ours, and would add nothing.
    let command = [
        "codex",
        "exec",
        "--json",
        "--sandbox",
        "danger-full-access",
        "--strict-config",
        "--skip-git-repo-check",
        "--ephemeral",
    ];
    let mut invocation = Invocation::new(&command, Reader::of_events(interpret))
        .model(seat)
        .option("--profile", &own.profile_name)
        .option("--config", &settings.overrides)
        .option("--image", &own.images)
        .option("--add-dir", &own.add_dirs)
        .args(unmanaged.iter().copied())
        .args(["--", "-"])
        .env(&[("CODEX_HOME", &home)]);
    invocation.files.push(Mount::Private(home.clone().into()));
    if let Some(name) = &own.profile_name {
        invocation = invocation.file(format!("{home}/{name}.config.toml"), &settings.profile);
    }
    let invocation = if is_login {
        invocation.file(format!("{home}/auth.json"), dummy_login())
    } else {
        invocation.env(&[("OPENAI_API_KEY", DUMMY_KEY)])
    };
    Ok(invocation
        .file(format!("{home}/config.toml"), config)
        .file("/etc/codex/requirements.toml", requirements)
        .hooked(""))
}

/// Unsigned, and good for so long that the CLI never tries to refresh it.
fn dummy_login() -> Value {
    let now = jiff::Timestamp::now();
    let claims = json!({"exp": now.as_second() + 365 * 24 * 3600});
    let token = [json!({"alg": "none"}), claims, json!(DUMMY_KEY)]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let tokens = json!({"id_token": token, "access_token": token, "refresh_token": DUMMY_KEY, "account_id": DUMMY_KEY});
    json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now})
}

fn interpret(event: &Value, so_far: &mut Conclusion) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("item.started", "command_execution") => so_far.called("Bash", item),
        ("item.started", "mcp_tool_call") => {
            so_far.called(&format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"])), item)
        }
        ("item.completed", "command_execution" | "mcp_tool_call") => so_far.tools_run += 1,
        ("item.completed", "file_change") => {
            so_far.tools_run += 1;
            for change in item["changes"].as_array().into_iter().flatten() {
                so_far.called(if change["kind"] == "add" { "Write" } else { "Edit" }, change);
            }
        }
        ("item.completed", "agent_message") => so_far.said(text(&item["text"])),
        ("turn.completed", _) => {
            let usage = &event["usage"];
            so_far.is_final = true;
            so_far.usage.tokens_in =
                number(&usage["input_tokens"]).saturating_sub(number(&usage["cached_input_tokens"]));
            so_far.usage.tokens_out = number(&usage["output_tokens"]);
        }
        ("turn.failed", _) => {
            so_far.is_final = true;
            so_far.failed(text(&event["error"]["message"]));
        }
        _ => {}
    }
}
