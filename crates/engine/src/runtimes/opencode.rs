//! Opencode.

use serde_json::{Value, json};
use wavelock_core::budget::Usage;

use super::reader::{microdollars, number, text};
use super::{Conclusion, HOOK, Invocation, KIT, Reader};
use crate::accounts::{Protocol, Seat};
use crate::attempt::Brief;
use crate::broker::{DUMMY_KEY, URL};

/// Each would load something from the project or the network.
const SWITCHED_OFF: [&str; 7] = [
    "PROJECT_CONFIG",
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
    "EXTERNAL_SKILLS",
    "CLAUDE_CODE",
];

pub(super) fn invocation(program: &str, brief: &Brief, seat: &Seat) -> Invocation {
    let [config_file, plugin, system_prompt] =
        ["opencode.json", "hook.js", "system.md"].map(|name| format!("{KIT}/{name}"));
    let (upstream, model) = (&seat.upstreams[0], seat.model.as_deref().unwrap_or_default());
    let (provider, version) = match upstream.protocol {
        Protocol::Gemini => ("google", "v1beta"),
        // Servers other than OpenAI's own mostly speak chat completions only.
        Protocol::OpenAi if upstream.is_custom => ("wavelock", "v1"),
        Protocol::OpenAi => ("openai", "v1"),
        Protocol::Anthropic | Protocol::Bedrock { .. } => ("anthropic", "v1"),
    };
    let mut server = json!({"options": {"baseURL": format!("{URL}/{version}"), "apiKey": DUMMY_KEY}, "models": {model: {}}});
    if provider == "wavelock" {
        server["npm"] = "@ai-sdk/openai-compatible".into();
    }
    let config = json!({
        "autoupdate": false,
        "share": "disabled",
        "snapshot": false,
        "model": format!("{provider}/{model}"),
        "provider": {provider: server},
        "instructions": [system_prompt],
        "plugin": [format!("file://{plugin}")],
        // Nobody could answer a question, and our hook decides.
        "permission": {"*": "allow", "question": "deny"},
    });
    let mut invocation = Invocation::new(
        &[program, "run", "--format", "json", "--title", "step"],
        Reader::of_events(interpret),
    );
    invocation.env.extend(SWITCHED_OFF.map(|name| (format!("OPENCODE_DISABLE_{name}"), "1".into())));
    invocation
        // Without this it waits a minute for a package that no plugin of ours needs.
        .env(&[("OPENCODE_CONFIG", &config_file), ("npm_config_offline", "true")])
        .file(&config_file, config)
        .file(&plugin, plugin_source())
        .file(&system_prompt, &brief.system)
        .hooked("")
}

/// Opencode has no command hook, so a plugin runs ours. It also gives the agent's shell npm's network back.
fn plugin_source() -> String {
    format!(
        r#"import {{ spawnSync }} from "node:child_process";
export const Wavelock = async () => ({{
  "tool.execute.before": async (call, {{ args }}) => {{
    const answer = spawnSync("{HOOK}", {{ input: JSON.stringify({{ tool_name: call.tool, tool_input: args }}), encoding: "utf8" }});
    if (answer.status !== 0) throw new Error(answer.stderr || "Wavelock could not be asked.");
  }},
  "shell.env": async (_, {{ env }}) => {{ env.npm_config_offline = "false"; }},
}});
"#
    )
}

fn interpret(event: &Value, so_far: &mut Conclusion) {
    let part = &event["part"];
    match text(&event["type"]) {
        "step_start" => so_far.is_final = false,
        "text" if part["synthetic"] != true => so_far.said(text(&part["text"])),
        "tool_use" => {
            so_far.called(text(&part["tool"]), &part["state"]["input"]);
            so_far.tools_run += usize::from(part["state"]["status"] == "completed");
        }
        "step_finish" => {
            let (tokens_in, tokens_out) =
                (number(&part["tokens"]["input"]), number(&part["tokens"]["output"]));
            so_far.usage += Usage {
                tokens_in,
                tokens_out,
                microdollars: microdollars(&part["cost"]),
                turns: 1,
                millis: 0,
            };
            so_far.is_final = part["reason"] == "stop";
        }
        // It compacts and goes on, and its stream then says whether it finished.
        "error" if event["error"]["name"] == "ContextOverflowError" => {
            (so_far.has_recovered, so_far.is_final) = (true, false)
        }
        "error" => {
            so_far.failed(event["error"]["data"]["message"].as_str().unwrap_or(text(&event["error"]["name"])))
        }
        _ => {}
    }
}
