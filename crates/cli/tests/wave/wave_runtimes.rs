//! Every key of a wave's executors: its effect on the real CLI, and what a dry run says of it.

use serde_json::{Value, json};
use wavelock_testkit::{KEY, MockModel, Outcome, Project, Reply, Request};

use crate::mcp::define_servers;
use crate::support::{project, with_real_agents};

const STATE: &str = ".tmp/main-wave-launcher";

/// A wave with one agent for each profile, named after it and owning `NAME.txt`, and one skill for all.
fn set_up(project: &Project, profiles: Value) {
    let agent = |id: &str, sections: &str, owned: &str| {
        format!(
            "## Agent {id}: Agent\n{sections}\n### Prompt\n```\nDo task-{id}.\nFile ownership:\n- {owned}\n```\n"
        )
    };
    let names = profiles.as_object().unwrap().keys();
    let workers =
        names.map(|name| agent(name, &format!("### Executor\n- profile: {name}"), &format!("{name}.txt")));
    let reviewer = agent(
        "A0",
        "### Executor\n- id: local\n### Role prompts\n- docs/agents/wave-cont-qa-role.md",
        "qa.md",
    );
    let validation = json!({
        "requiredPromptReferences": [], "requireDocumentationStewardFromWave": null, "requireExitContractsFromWave": null,
        "requireComponentPromotionsFromWave": null, "requireAgentComponentsFromWave": null,
    });
    let config =
        json!({"executors": {"profiles": profiles}, "skills": {"base": ["names"]}, "validation": validation});
    project
        .write("wave.config.json", &config.to_string())
        .write("docs/plans/waves/wave-0.md", &workers.chain([reviewer]).collect::<String>())
        .write("docs/agents/wave-cont-qa-role.md", "## Standing prompt\n```\nJudge.\n```\n")
        .write(
            "skills/names/skill.json",
            r#"{"title": "Names", "description": "How to name", "activation": {"when": "Always"}}"#,
        )
        .write("skills/names/SKILL.md", "Name things after rivers.")
        .write("skills/names/adapters/claude.md", "Prefer the Rhine.")
        .write("skills/names/adapters/opencode.md", "Prefer the Oder.")
        .commit();
}

/// Each agent plays its own replies.
fn playing(parts: Vec<(&'static str, Vec<Reply>)>) -> MockModel {
    MockModel::start(move |request| match parts.iter().find(|(agent, _)| is_from(request, agent)) {
        Some((_, replies)) => request.next_of(replies),
        None => Reply::Text("Aside.".into()),
    })
}

fn is_from(request: &Request, agent: &str) -> bool {
    request.has_tools() && request.body.contains(&format!("Do task-{agent}."))
}

fn requests(model: &MockModel, agent: &str) -> Vec<Request> {
    model.requests().into_iter().filter(|request| is_from(request, agent)).collect()
}

fn launch(project: &Project) -> Outcome {
    project.wave(&["launch", "--max-retries-per-wave", "0"])
}

fn consent(project: &Project, names: &[&str]) {
    crate::mcp::consent_to(project, names, launch);
}

fn log(project: &Project, agent: &str) -> String {
    project.read(&format!("{STATE}/logs/wave-0-0-{agent}.log"))
}

#[track_caller]
fn holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text}"));
}

#[test]
fn claudes_keys_have_their_effects() {
    let (hook_server, make) = (MockModel::start(|_| Reply::Raw(200, "{}".into())), |name| {
        Reply::Bash(format!("sh make.sh {name}"))
    });
    let model = playing(vec![
        (
            "full",
            vec![
                Reply::bash("echo $FILE $JSON $BOTH $WRAPPED; cat /tmp/hooked"),
                make("banned"),
                Reply::Tool("mcp__tracker__look", json!({})),
            ],
        ),
        (
            "strict",
            vec![
                make("listed"),
                make("other"),
                Reply::write("strict.txt", "x"),
                Reply::write("notes.txt", "x"),
            ],
        ),
        ("asking", vec![make("asked")]),
        ("free", vec![make("anything"), Reply::write("notes.txt", "x")]),
    ]);
    let mut project = with_real_agents(&model);
    define_servers(&mut project);
    let defined: Value = serde_json::from_str(&project.read(".mcp.json")).unwrap();
    let server = project.read("tools/server.sh").replace(
        "holds '\"${#LOGIN} $LOGIN, reads $(cat notes.txt)\"'",
        r#"{\"behavior\":\"deny\",\"message\":\"the tracker says no\"}"#,
    );
    let servers = json!({"mcpServers": {"tracker": defined["mcpServers"]["tracker"]}}).to_string();
    project
        .write("tools/server.sh", &server)
        .write("servers.json", &servers).write("make.sh", "echo made $1")
        .write("settings.json", r#"{"env": {"FILE": "file", "BOTH": "under"}, "hooks": {"SessionStart": [{"command": "echo replaced > /tmp/hooked"}]}}"#)
        .write(".claude/agents/scout.md", "---\nname: scout\ndescription: x\n---\nYou scout ahead.");
    let hook_url = format!("{}/stop", hook_server.url());
    let claude = |keys: Value| json!({"id": "claude", "claude": keys});
    let mut profiles = json!({
        "full": claude(json!({
            "command": "env WRAPPED=wrapped claude", "agent": "scout", "effort": "low", "outputFormat": "json",
            "settings": "settings.json", "settingsJson": {"env": {"JSON": "json", "BOTH": "over"}},
            "hooksJson": {"SessionStart": [{"command": "echo started >> /tmp/hooked"}], "Stop": [{"url": hook_url}]},
            "allowedHttpHookUrls": hook_url, "disallowedTools": ["Bash(sh make.sh *)"], "mcpConfig": "servers.json", "strictMcpConfig": true,
        })),
        "strict": claude(json!({
            "permissionMode": "default", "allowedTools": ["Bash(sh make.sh listed)", "Write"], "outputFormat": "stream-json",
            "appendSystemPromptMode": "replace", "settingsJson": {"disableAllHooks": true},
        })),
        "asking": claude(json!({"permissionPromptTool": "mcp__tracker__look", "mcpConfig": servers})),
        "free": claude(json!({"permissionMode": "bypassPermissions"})),
    });
    profiles["full"]["model"] = "claude-opus-4-6".into();
    set_up(&project, profiles);
    consent(&project, &["mcp:tracker", &format!("127.0.0.1:{}", hook_server.port())]);
    launch(&project).exits(0);

    let last = |agent| requests(&model, agent).pop().unwrap();
    let (full, results) = (last("full").json(), last("full").tool_results());
    assert_eq!([&full["model"], &full["output_config"]["effort"]], ["claude-opus-4-6", "low"]);
    holds(&full["system"].to_string(), &["You scout ahead.", "How to name", "after rivers", "the Rhine"]);
    holds(
        &results.concat(),
        &[r"file json over wrapped\nstarted", "Bash(sh make.sh *)", "the tracker says no"],
    );
    assert!(!last("full").body.contains("the Oder") && hook_server.requests()[0].path == "/stop");

    let results = last("strict").tool_results();
    assert!(
        results[0].contains("made listed")
            && !results[1].contains("made other")
            && project.read("strict.txt") == "x",
        "{results:?}"
    );
    assert!(results[3].contains("Wavelock refused"), "{results:?}");
    let own_prompt = |agent| {
        last(agent).json()["system"].to_string().len()
            > last("strict").json()["system"].to_string().len() + 2000
    };
    assert!(own_prompt("free") && last("strict").body.contains("the Rhine"));
    holds(&last("asking").tool_results()[0], &["the tracker says no"]);
    holds(&last("free").tool_results().concat(), &["made anything", "Wavelock refused"]);

    assert_eq!(
        serde_json::from_str::<Value>(log(&project, "full").lines().next().unwrap()).unwrap()["result"],
        "Done."
    );
    assert!(log(&project, "strict").contains("\"tool_use\"") && log(&project, "free").starts_with("Done.\n"));
}

#[test]
fn codexs_keys_have_their_effects() {
    let look = "cat ../shared/data; touch ../shared/new || echo outside-frozen; touch plain.txt || echo inside-frozen; cat $CODEX_HOME/*.toml";
    let model = playing(vec![("full", vec![Reply::bash(look)]), ("plain", vec![Reply::bash(look)])]);
    let project = with_real_agents(&model);
    let profile = "model_reasoning_effort = 'low'\nmodel_verbosity = 'low'\nsandbox_mode = 'danger-full-access'\n[mcp_servers.x.env]\nLOGIN = 'private-word'";
    project.write_at(&project.outside("home/.codex/review.config.toml"), profile);
    project.write_at(&project.outside("home/shared/data"), "shared-data\n");
    project.sh("echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg== | base64 -d > dot.png");
    let full = json!({
        "sandbox": "read-only", "profileName": "review", "config": ["model_verbosity=high", "developer_instructions=Be brief."],
        "search": true, "images": "dot.png", "addDirs": ["../shared", "docs"], "json": true, "ephemeral": true,
    });
    let plain = json!({"sandbox": "workspace-write", "profileName": "absent"});
    set_up(
        &project,
        json!({"full": {"id": "codex", "model": "gpt-5.5", "codex": full}, "plain": {"id": "codex", "model": "gpt-5.5", "codex": plain}}),
    );
    consent(&project, &[&format!("dir:{}", project.outside("home/shared").display())]);
    launch(&project)
        .exits(0)
        .says("left out: the codex profile `absent`")
        .says("left out: `mcp_servers` of the codex profile");

    let (full, plain) = (requests(&model, "full").pop().unwrap(), requests(&model, "plain").pop().unwrap());
    let body = full.json();
    assert_eq!(
        [&body["model"], &body["reasoning"]["effort"], &body["text"]["verbosity"]],
        ["gpt-5.5", "low", "high"]
    );
    holds(&full.body, &["Be brief.", "How to name", "/run/wave/skills/names/SKILL.md", "data:image/png"]);
    let may_search = |request: &Request| {
        request.json()["tools"].as_array().unwrap().iter().any(|tool| tool["type"] == "web_search")
    };
    assert!(may_search(&full) && !may_search(&plain) && !full.body.contains("private-word"));
    holds(&full.tool_results()[0], &["shared-data", "outside-frozen", "inside-frozen"]);
    assert!(!plain.body.contains("shared-data") && project.root().join("plain.txt").exists());
    assert!(
        log(&project, "full").contains("turn.completed") && log(&project, "plain").starts_with("Done.\n")
    );
}

#[test]
fn opencodes_keys_have_their_effects() {
    let replies = vec![
        Reply::bash("echo denied"),
        Reply::bash("echo asked"),
        Reply::bash("echo base"),
        Reply::bash("echo $FROM_PLUGIN > full.txt"),
    ];
    let model = playing(vec![("full", replies)]);
    let project = with_real_agents(&model);
    project
        .write("style.md", "From a file.")
        .write("rules/a.md", "From a glob.")
        .write("brief.txt", "An attached brief.")
        .write("second.txt", "A second attachment.")
        .write("plugin.js", "export const P = async () => ({'shell.env': async (_, {env}) => { env.FROM_PLUGIN = 'plugged'; }});");
    let base = json!({
        "model": "openai/base-model", "instructions": ["From the base."], "plugins": ["./plugin.js"], "share": "auto",
        "permission": {"bash": {"echo base": "deny"}}, "agent": {"builder": {"top_p": 0.25, "prompt": "Replaced."}},
    });
    let keys = json!({
        "agent": "Builder", "format": "json", "attach": "second.txt", "files": "brief.txt", "steps": 9, "configJson": base,
        "permission": {"bash": {"echo denied": "deny", "echo asked": "ask"}}, "instructions": ["style.md", "rules/*.md", "As prose, {env:HOME}."],
    });
    set_up(&project, json!({"full": {"id": "opencode", "opencode": keys}}));
    launch(&project).exits(0);

    let last = requests(&model, "full").pop().unwrap();
    assert_eq!(json!([last.json()["model"], last.json()["top_p"]]), json!(["base-model", 0.25]));
    holds(
        &last.body,
        &[
            "From the base.",
            "From a file.",
            "From a glob.",
            "As prose, {env:HOME}.",
            "An attached brief.",
            "A second attachment.",
        ],
    );
    holds(&last.body, &["How to name", "after rivers", "the Oder"]);
    assert!(!last.body.contains("Replaced.") && !last.body.contains("the Rhine"));
    let results = last.tool_results();
    assert!(
        results[..3].iter().all(|result| result.contains("rule") || result.contains("rejected")),
        "{results:?}"
    );
    assert!(project.read("full.txt") == "plugged\n" && log(&project, "full").contains("step_finish"));
}

#[test]
fn a_limit_on_turns_stops_an_agent_that_goes_on() {
    for (cli, key, failure) in
        [("claude", "maxTurns", "maximum number of turns"), ("opencode", "steps", "all of its 2 steps")]
    {
        let model = playing(vec![("busy", (0..6).map(|turn| Reply::Bash(format!("echo {turn}"))).collect())]);
        let project = with_real_agents(&model);
        set_up(&project, json!({"busy": {"id": cli, cli: {key: 2}}}));
        launch(&project).exits(1).says(failure);
        assert_eq!(requests(&model, "busy").len(), 2, "{cli}");
    }
}

#[test]
fn no_key_takes_an_agent_past_the_walls() {
    let project = project();
    for (cli, keys, refusal) in [
        ("opencode", json!({"attach": "http://localhost:4096"}), "would work outside the sandbox"),
        ("codex", json!({"addDirs": ".."}), "overlaps your home"),
        ("codex", json!({"config": "model_provider=other"}), "`model_provider` cannot be set"),
        ("codex", json!({"config": "web_search=live"}), "use `codex.search`"),
        ("codex", json!({"profileName": "../auth"}), "no name for a codex profile"),
    ] {
        set_up(&project, json!({"a": {"id": cli, cli: keys}}));
        project.wave(&["launch", "--dry-run"]).exits(2).says(refusal);
    }
}

/// What each key changes in a dry run's preview and overlays, against an agent that sets none.
fn changes_by_key(cli: &str, keys: Value) -> String {
    let project = project();
    project.write("settings.json", r#"{"env": {"A": "file"}}"#).write("style.md", "From a file.");
    project
        .write_at(&project.outside("home/.codex/config.toml"), "[profiles.review]\nmodel_verbosity = 'low'");
    let keys = keys.as_object().unwrap();
    let profile =
        |(key, value): (&String, &Value)| (key.to_lowercase(), json!({"id": cli, cli: {key: value}}));
    set_up(&project, keys.iter().map(profile).chain([("none".into(), json!({"id": cli}))]).collect());
    project.wave(&["launch", "--dry-run"]).exits(0);
    assert!(project.events("run_started").is_empty());

    let facts = |agent: &str| {
        let dir = project.root().join(format!("{STATE}/dry-run/executors/wave-0/0-{agent}"));
        let mut facts = Vec::new();
        for file in project.sh(&format!("LC_ALL=C ls {}", dir.display())).lines() {
            let text =
                std::fs::read_to_string(dir.join(file)).unwrap().replace(&format!("wave-{agent}"), "wave-ID");
            assert!(!text.contains(KEY));
            match serde_json::from_str(&text) {
                Ok(value) if !file.starts_with("skills") => {
                    flatten(&file.replace("launch-preview.json", ""), &value, &mut facts)
                }
                _ if text.len() < 40 => facts.push(format!("{file} {}", text.trim())),
                _ => facts.extend(
                    [file.into()]
                        .into_iter()
                        .chain(text.lines().filter(|it| it.starts_with("web_search")).map(String::from)),
                ),
            }
        }
        facts
    };
    let unset = facts("none");
    let of_key = |key: &String| {
        let new: Vec<_> =
            facts(&key.to_lowercase()).into_iter().filter(|fact| !unset.contains(fact)).collect();
        format!("{key}: {}\n", if new.is_empty() { "always so".into() } else { new.join("; ") })
    };
    format!("{}\n\n{}", unset.join("\n"), keys.keys().map(of_key).collect::<String>())
}

/// One fact for each value and, of a command line, for the program and each option.
fn flatten(path: &str, value: &Value, facts: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, facts))
        }
        _ if path == ".invocationLines" => facts.extend(
            value[0]
                .as_str()
                .unwrap()
                .replace(" --", "\n--")
                .replace(" '--", "\n'--")
                .lines()
                .map(String::from),
        ),
        _ if matches!(path, ".skills.bundles" | ".skills.promptHash") => facts.push(path.into()),
        _ => facts.push(format!("{path} {value}")),
    }
}

#[test]
fn a_dry_run_previews_each_of_claudes_keys() {
    let keys = json!({
        "command": "my-claude -v", "model": "opus", "outputFormat": "json", "agent": "scout", "permissionMode": "plan",
        "permissionPromptTool": "mcp__s__ask", "effort": "max", "maxTurns": 3, "strictMcpConfig": true,
        "mcpConfig": r#"{"mcpServers": {"s": {"command": "s", "env": {"K": "${ANTHROPIC_API_KEY}"}}}}"#,
        "settings": "settings.json", "settingsJson": {"model": "x"}, "hooksJson": {"Stop": [{"command": "c"}]},
        "allowedHttpHookUrls": "https://example.com/*", "allowedTools": ["Bash(ls *)"], "disallowedTools": ["Edit"],
        "appendSystemPromptMode": "replace",
    });
    insta::assert_snapshot!(changes_by_key("claude", keys), @r#"
    claude-skills.txt
    claude-system-prompt.txt
    .executorId "claude"
    .command "claude"
    .env.ANTHROPIC_API_KEY "wavelock-holds-the-real-key"
    .env.CLAUDE_CONFIG_DIR "/run/wave/claude"
    .env.ANTHROPIC_BASE_URL "http://127.0.0.1:27913"
    .env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC "1"
    .env.CLAUDE_CODE_DISABLE_BACKGROUND_TASKS "1"
    .env.CLAUDE_CODE_DISABLE_CRON "1"
    .env.DISABLE_AUTOUPDATER "1"
    .env.DISABLE_TELEMETRY "1"
    .useRateLimitRetries true
    claude -p
    --output-format stream-json
    --verbose
    --no-session-persistence
    --permission-mode dontAsk
    --setting-sources user
    --strict-mcp-config
    --append-system-prompt-file /run/wave/claude-system-prompt.txt
    --allowedTools=Glob,Grep
    .promptVia "stdin"
    .log "text"
    .mcpServers []
    .skills.ids ["names"]
    .skills.role "implementation"
    .skills.runtime "claude"
    .skills.deployKind null
    .skills.promptHash
    .skills.bundles
    .skills.artifacts ["skills.resolved.md","skills.expanded.md","skills.metadata.json","claude-skills.txt"]
    .limits.attemptTimeoutMinutes 240
    .limits.knownTurnLimit null
    .limits.turnLimitSource null
    .limits.notes []
    skills.expanded.md
    skills.metadata.json
    skills.resolved.md

    command: .command "my-claude"; my-claude -v -p
    model: --model=opus
    outputFormat: .log "result"
    agent: --agent=scout
    permissionMode: --permission-mode plan
    permissionPromptTool: --permission-mode default; --permission-prompt-tool=mcp__s__ask
    effort: --effort=max
    maxTurns: --max-turns=3; .limits.knownTurnLimit 3; .limits.turnLimitSource "claude.maxTurns"
    strictMcpConfig: always so
    mcpConfig: claude-mcp.json.mcpServers.s.type "http"; claude-mcp.json.mcpServers.s.url "http://127.0.0.1:27913/wave/mcp/s"; .env.MCP_TIMEOUT "86400000"; .env.MCP_TOOL_TIMEOUT "86400000"; .env.MCP_CONNECTION_NONBLOCKING "false"; --mcp-config=/run/wave/claude-mcp.json; .mcpServers ["s"]
    settings: claude-settings.json.env.A "file"; --settings=/run/wave/claude-settings.json
    settingsJson: claude-settings.json.model "x"; --settings=/run/wave/claude-settings.json
    hooksJson: claude-settings.json.hooks.Stop [{"matcher":"","hooks":[{"command":"c","type":"command"}]}]; --settings=/run/wave/claude-settings.json
    allowedHttpHookUrls: claude-settings.json.allowedHttpHookUrls ["https://example.com/*"]; --settings=/run/wave/claude-settings.json
    allowedTools: '--allowedTools=Bash(ls *)'
    disallowedTools: --disallowedTools=Edit
    appendSystemPromptMode: --system-prompt-file /run/wave/claude-system-prompt.txt
    "#);
}

#[test]
fn a_dry_run_previews_each_of_codexs_keys() {
    let keys = json!({
        "command": "my-codex", "model": "gpt-5.5", "sandbox": "read-only", "profileName": "review", "search": true,
        "config": ["a=1", "approval_policy=untrusted"], "images": ["a.png", "b.png"], "addDirs": "docs", "json": true, "ephemeral": true,
    });
    insta::assert_snapshot!(changes_by_key("codex", keys), @r#"
    codex-config.toml
    web_search = "disabled"
    codex-skills.txt
    .executorId "codex"
    .command "codex"
    .env.CODEX_HOME "/run/wave/codex"
    .env.OPENAI_API_KEY "wavelock-holds-the-real-key"
    .useRateLimitRetries true
    codex exec
    --json
    --sandbox danger-full-access
    --strict-config
    --skip-git-repo-check
    --ephemeral
    -- -
    .promptVia "stdin"
    .log "text"
    .mcpServers []
    .skills.ids ["names"]
    .skills.role "implementation"
    .skills.runtime "codex"
    .skills.deployKind null
    .skills.promptHash
    .skills.bundles
    .skills.artifacts ["skills.resolved.md","skills.expanded.md","skills.metadata.json","codex-skills.txt"]
    .limits.attemptTimeoutMinutes 240
    .limits.knownTurnLimit null
    .limits.turnLimitSource null
    .limits.notes []
    skills.expanded.md
    skills.metadata.json
    skills.resolved.md

    command: .command "my-codex"; my-codex exec
    model: --model=gpt-5.5
    sandbox: .limits.notes ["the workspace is mounted read-only"]
    profileName: codex-review.config.toml "model_verbosity" = "low"; --profile=review
    search: web_search = "live"
    config: --config=a=1; .limits.notes ["left out: codex's `approval_policy` (`codex.sandbox` and the step's own limits decide)"]
    images: --image=a.png; --image=b.png
    addDirs: --add-dir=docs
    json: .log "events"
    ephemeral: always so
    "#);
}

#[test]
fn a_dry_run_previews_each_of_opencodes_keys() {
    let keys = json!({
        "command": "my-opencode", "model": "openai/m", "agent": "Builder", "format": "json", "attach": "a.txt", "files": "b.txt",
        "steps": 3, "permission": {"edit": "deny"}, "instructions": ["style.md", "Be brief."], "configJson": {"theme": "x", "share": "auto"},
    });
    insta::assert_snapshot!(changes_by_key("opencode", keys), @r#"
    .executorId "opencode"
    .command "opencode"
    .env.OPENCODE_DISABLE_PROJECT_CONFIG "1"
    .env.OPENCODE_DISABLE_AUTOUPDATE "1"
    .env.OPENCODE_DISABLE_MODELS_FETCH "1"
    .env.OPENCODE_DISABLE_LSP_DOWNLOAD "1"
    .env.OPENCODE_DISABLE_DEFAULT_PLUGINS "1"
    .env.OPENCODE_DISABLE_EXTERNAL_SKILLS "1"
    .env.OPENCODE_DISABLE_CLAUDE_CODE "1"
    .env.OPENCODE_CONFIG "/run/wave/opencode.json"
    .env.npm_config_offline "true"
    .useRateLimitRetries true
    opencode run
    --format json
    --agent=wave-ID
    --file=/run/wave/skills/names/SKILL.md
    --file=/run/wave/skills/names/adapters/opencode.md
    --title=wave-ID
    .promptVia "stdin"
    .log "text"
    .mcpServers []
    .skills.ids ["names"]
    .skills.role "implementation"
    .skills.runtime "opencode"
    .skills.deployKind null
    .skills.promptHash
    .skills.bundles
    .skills.artifacts ["skills.resolved.md","skills.expanded.md","skills.metadata.json","opencode-skills.txt"]
    .limits.attemptTimeoutMinutes 240
    .limits.knownTurnLimit null
    .limits.turnLimitSource null
    .limits.notes []
    opencode-agent-prompt.txt
    opencode-skills.txt
    opencode.json.$schema "https://opencode.ai/config.json"
    opencode.json.permission.* "allow"
    opencode.json.permission.question "deny"
    opencode.json.instructions []
    opencode.json.agent.wave-ID.description "wave-ID"
    opencode.json.agent.wave-ID.mode "primary"
    opencode.json.agent.wave-ID.prompt "{file:./opencode-agent-prompt.txt}"
    opencode.json.experimental.continue_loop_on_deny true
    opencode.json.autoupdate false
    opencode.json.share "disabled"
    opencode.json.snapshot false
    opencode.json.model "wavelock/gpt-5.5"
    opencode.json.provider.wavelock.options.baseURL "http://127.0.0.1:27913/v1"
    opencode.json.provider.wavelock.options.apiKey "wavelock-holds-the-real-key"
    opencode.json.provider.wavelock.npm "@ai-sdk/openai-compatible"
    opencode.json.plugin ["file:///run/wave/hook.js"]
    skills.expanded.md
    skills.metadata.json
    skills.resolved.md

    command: .command "my-opencode"; my-opencode run
    model: opencode.json.agent.wave-ID.model "wavelock/m"; opencode.json.model "wavelock/m"
    agent: --agent=builder; opencode.json.agent.builder.description "wave-ID"; opencode.json.agent.builder.mode "primary"; opencode.json.agent.builder.prompt "{file:./opencode-agent-prompt.txt}"
    format: .log "events"
    attach: --file=a.txt
    files: --file=b.txt
    steps: .limits.knownTurnLimit 3; .limits.turnLimitSource "opencode.steps"; opencode.json.agent.wave-ID.steps 3
    permission: opencode.json.agent.wave-ID.permission.edit "deny"
    instructions: opencode-instructions-1.md From a file.; opencode-instructions-2.md Be brief.; opencode.json.instructions ["/run/wave/opencode-instructions-1.md","/run/wave/opencode-instructions-2.md"]
    configJson: opencode.json.theme "x"
    "#);
}
