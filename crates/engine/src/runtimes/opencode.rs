//! Opencode.

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_core::budget::Usage;
use wavelock_core::tuning::Opencode;

use super::overlay::merge;
use super::reader::{microdollars, number, text};
use super::{Conclusion, HOOK, Invocation, KIT, PATIENCE_SECONDS, Reader, servers};
use crate::accounts::{Protocol, Seat};
use crate::broker::{DUMMY_KEY, URL};
use crate::kit::{Outfit, skills};
use crate::refuse;

const PROMPT: &str = "opencode-agent-prompt.txt";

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

pub(super) fn vet(own: &Opencode) -> Result<()> {
    match own.attach.as_ref().filter(|attach| attach.contains("://")) {
        Some(url) => Err(refuse(
            format!(
                "`opencode.attach` names the server {url:?}, where the agent would work outside the sandbox"
            ),
            "remove it, or name a file to attach",
        )),
        None => Ok(()),
    }
}

pub(super) fn invocation(program: &str, outfit: &Outfit, seat: &Seat) -> Invocation {
    let tuning = &outfit.executor.tuning;
    let own = tuning.opencode.as_deref();
    let [config_file, plugin, system_prompt] =
        ["opencode.json", "hook.js", PROMPT].map(|name| format!("{KIT}/{name}"));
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
    let mut invocation = Invocation::new(&[program, "run", "--format", "json"], Reader::of_events(interpret));
    // Nobody could answer a question, and our hook decides.
    let mut config = json!({"$schema": "https://opencode.ai/config.json", "permission": {"*": "allow", "question": "deny"}});
    let mut plugins = Vec::new();
    if let Some(own) = own {
        let mut base = own.config_json.clone().unwrap_or_default();
        let mut list = |key: &str| {
            base.shift_remove(key).as_ref().and_then(Value::as_array).cloned().unwrap_or_default()
        };
        plugins = [list("plugin"), list("plugins")].concat();
        let written = list("instructions");
        let mut instructions = Vec::new();
        for (number, entry) in
            written.iter().map(text).chain(own.instructions.iter().map(String::as_str)).enumerate()
        {
            if instructions.iter().all(|(known, _)| *known != entry) {
                let (path, content) = instruction(entry, number + 1, own, outfit);
                invocation.files.extend(content.map(|content| wavelock_sandbox::Mount::file(&path, content)));
                instructions.push((entry, path));
            }
        }
        let mut agent =
            json!({"description": own.title, "mode": "primary", "prompt": format!("{{file:./{PROMPT}}}")});
        if outfit.executor.model.is_some() {
            agent["model"] = format!("{provider}/{model}").into();
        }
        tuning.max_turns.inspect(|steps| agent["steps"] = (*steps).into());
        own.permission.as_ref().inspect(|rules| agent["permission"] = json!(rules));
        let generated = json!({
            "instructions": instructions.into_iter().map(|(_, path)| path).collect::<Vec<_>>(),
            "agent": {&own.agent: agent},
            // A rule that says `ask` would otherwise end the run as if its work were done.
            "experimental": {"continue_loop_on_deny": true},
        });
        config = [base.into(), generated].into_iter().fold(config, merge);
        let attached = own.attach.iter().cloned().chain(own.files.iter().map(ToString::to_string));
        invocation = invocation.option("--agent", [&own.agent]).option(
            "--file",
            attached.chain(outfit.skills.iter().flat_map(|skill| skills::reading(skill, program))),
        );
    } else {
        config["instructions"] = json!([system_prompt]);
    }
    for relative in plugins.iter_mut().filter(|plugin| text(plugin).starts_with('.')) {
        *relative = format!("file://{}", outfit.project.join(text(relative)).display()).into();
    }
    plugins.push(format!("file://{plugin}").into());
    let mut config = merge(
        config,
        json!({
            "autoupdate": false,
            "share": "disabled",
            "snapshot": false,
            "model": format!("{provider}/{model}"),
            "provider": {provider: server},
            "plugin": plugins,
        }),
    );
    if !outfit.servers.is_empty() {
        let entry =
            |url| json!({"type": "remote", "url": url, "oauth": false, "timeout": PATIENCE_SECONDS * 1000});
        config = merge(config, json!({"mcp": servers(outfit, entry)}));
    }
    invocation.env.extend(SWITCHED_OFF.map(|name| (format!("OPENCODE_DISABLE_{name}"), "1".into())));
    invocation
        // Without this it waits a minute for a package that no plugin of ours needs.
        .env(&[("OPENCODE_CONFIG", &config_file), ("npm_config_offline", "true")])
        .option("--title", [own.map_or("step", |own| &own.title)])
        .file(&config_file, format!("{config:#}\n"))
        .file(&plugin, plugin_source(outfit))
        .file(&system_prompt, &outfit.system)
        .hooked("")
}

/// Opencode takes only paths for instructions. Returns one, and its content if the file is ours to make.
fn instruction<'a>(
    entry: &'a str,
    number: usize,
    own: &'a Opencode,
    outfit: &Outfit,
) -> (String, Option<&'a str>) {
    let is_prose = entry.contains(char::is_whitespace) || !entry.contains(['/', '.', '*']);
    match own.instruction_files.get(entry).map(String::as_str).or(is_prose.then_some(entry)) {
        Some(content) => (format!("{KIT}/opencode-instructions-{number}.md"), Some(content)),
        None if entry.contains("://") => (entry.into(), None),
        None => (outfit.project.join(entry).display().to_string(), None),
    }
}

/// Opencode has no command hook, so a plugin runs ours. It also makes `steps` a limit where opencode only
/// advises, and gives the agent's shell npm's network back.
fn plugin_source(outfit: &Outfit) -> String {
    let tuning = &outfit.executor.tuning;
    let (agent, limit) = (json!(tuning.opencode.as_ref().map(|own| &own.agent)), json!(tuning.max_turns));
    let hears_results = outfit.hears_results;
    format!(
        r#"import {{ spawnSync }} from "node:child_process";
const ask = (question) => {{
  const answer = spawnSync("{HOOK}", {{ input: JSON.stringify(question), encoding: "utf8" }});
  if (answer.status !== 0) throw new Error(answer.stderr || "Wavelock could not be asked.");
  return answer.stdout;
}};
let steps = 0;
export const Wavelock = async () => ({{
  "tool.execute.before": async (call, {{ args }}) => {{ ask({{ tool_name: call.tool, tool_input: args }}); }},
  "tool.execute.after": async (call, result) => {{
    const said = {hears_results} && ask({{ hook_event_name: "PostToolUse", tool_name: call.tool, tool_input: call.args, tool_response: result?.output }});
    const note = said && JSON.parse(said).hookSpecificOutput.additionalContext;
    if (note && result?.content) result.content.push({{ type: "text", text: note }});
    else if (note && result) result.output += "\n\n" + note;
  }},
  "chat.params": async (call) => {{
    if (call.agent === {agent} && ++steps > ({limit} ?? Infinity)) throw new Error("it has used all of its {limit} steps");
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
