//! Keys, logins and providers. Every vendor here is the mock.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use wavelock_testkit::{KEY, MockModel, Outcome, Project, Reply, offline};

use crate::support::{agent, attempts, call_model, only, project, seen_inside, with_real_agents};

const TOKEN: &str = "made-up-access-token-0123456789";

fn snooping_model() -> MockModel {
    MockModel::start(|request| {
        request.next_of(&[Reply::bash(
            "env; cat ~/.claude/.credentials.json ~/.codex/auth.json $CODEX_HOME/auth.json",
        )])
    })
}

fn log_in_to_claude(project: &Project, token: &str, expires_at: u64) {
    let login = json!({"claudeAiOauth": {"accessToken": token, "refreshToken": "made-up-refresh-token-1", "expiresAt": expires_at}});
    project.write_at(&project.outside("home/.claude/.credentials.json"), &login.to_string());
}

fn step_on(cli: &str) -> Value {
    json!([{"id": "a", "persona": "craftsman", "adapter": cli}])
}

#[track_caller]
fn assert_brokered(model: &MockModel, secret: &str) {
    let requests: Vec<_> =
        model.requests().into_iter().filter(|request| request.path != "/refresh").collect();
    assert!(requests.iter().any(|request| !request.tool_results().is_empty()));
    for request in requests {
        assert_eq!(request.headers["authorization"], format!("Bearer {secret}"));
        assert!(
            !request.body.contains(secret)
                && !request.body.contains("made-up-refresh")
                && !request.headers.contains_key("x-api-key")
        );
    }
}

#[test]
fn a_claude_login_is_enough() {
    let model = snooping_model();
    let mut project = with_real_agents(&model);
    project.unset("ANTHROPIC_API_KEY");
    log_in_to_claude(&project, TOKEN, 99_999_999_999_999);
    project.pipeline(step_on("claude")).run().exits(0).says("anthropic is paid for by your `claude` login");
    assert_brokered(&model, TOKEN);
    assert!(model.requests()[0].headers["anthropic-beta"].contains("oauth"));
    project.wave(&["explain", "p"]).exits(0).never_says("$25.00");
}

#[test]
fn an_expired_codex_login_is_refreshed_once_by_codex_itself() {
    // The refresh runs the real CLI outside any sandbox.
    offline(refresh_a_codex_login);
}

fn refresh_a_codex_login() {
    // Unsigned tokens that expire in 1970 and in 2286.
    let (expired, fresh) = ("e30.eyJleHAiOjF9.old", "e30.eyJleHAiOjk5OTk5OTk5OTl9.new");
    let model = MockModel::start(move |request| match request.path.as_str() {
        "/refresh" => Reply::Raw(
            200,
            json!({"id_token": fresh, "access_token": fresh, "refresh_token": "made-up-refresh-token-2"})
                .to_string(),
        ),
        _ => request.next_of(&[Reply::bash("env; cat ~/.codex/auth.json $CODEX_HOME/auth.json")]),
    });
    let mut project = with_real_agents(&model);
    project.unset("OPENAI_API_KEY");
    project.set("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{}/refresh", model.url()));
    let tokens = json!({"id_token": expired, "access_token": expired, "refresh_token": "made-up-refresh-token-1", "account_id": "the-account"});
    let login = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"});
    project.write_at(&project.outside("home/.codex/auth.json"), &login.to_string());
    project
        .pipeline(json!(["a", "b"].map(|id| json!({"id": id, "persona": "craftsman", "adapter": "codex"}))));

    project.run().exits(0).says("your `codex` login");
    assert_brokered(&model, fresh);
    assert_eq!(model.requests().iter().filter(|request| request.path == "/refresh").count(), 1);
    assert_eq!(model.requests().last().unwrap().headers["chatgpt-account-id"], "the-account");
    assert!(project.sh("cat ~/.codex/auth.json").contains("made-up-refresh-token-2"));
}

#[test]
fn parallel_steps_have_a_claude_login_refreshed_once_outside_the_sandbox() {
    let model = MockModel::start(|_| Reply::Text("Hello.".into()));
    let mut project = project();
    project.use_model(&model);
    project.unset("ANTHROPIC_API_KEY");
    let refresh = format!(
        r#"echo once >> ~/refreshes; sleep 0.5; sed -i 's/expired-token/{TOKEN}/; s/"expiresAt":1/&9999999999999/' ~/.claude/.credentials.json"#
    );
    project.install(
        "claude",
        &format!(
            "[ \"$WAVE_BROKER\" ] && exec {} \"$@\"\n{refresh}",
            project.outside("bin/claude").display()
        ),
    );
    log_in_to_claude(&project, "expired-token", 1);
    project
        .pipeline(json!(["a", "b", "c"].map(|id| agent(id, &call_model(json!({})), json!({})))))
        .run()
        .exits(0);
    assert_eq!(project.sh("cat ~/refreshes"), "once");
    let sent: Vec<_> =
        model.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(sent, vec![format!("Bearer {TOKEN}"); 3]);

    log_in_to_claude(&project, "beyond-repair", 2);
    project.run().exits(1).says("login has expired");
}

#[test]
fn with_a_login_and_a_key_the_user_chooses() {
    let project = project();
    log_in_to_claude(&project, TOKEN, 99_999_999_999_999);
    project.pipeline(only("true")).run().exits(2).says("adapters.claude.account");
    project
        .write("wave.yaml", "adapters: {claude: {account: key}}")
        .run()
        .exits(0)
        .says("paid for by ANTHROPIC_API_KEY");

    project.sh("rm wave.yaml");
    let mut on_a_terminal = project.command("script");
    let mut run = on_a_terminal
        .args(["-qec", "wave run p x", "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = run.stdin.take().unwrap();
    keyboard.write_all(b"login\n").unwrap();
    Outcome::from(run.wait_with_output().unwrap()).exits(0).says("Which account pays");
    project.run().exits(0).says("paid for by your `claude` login");
}

#[test]
fn a_resumed_run_is_never_moved_to_another_account() {
    let mut project = project();
    project.pipeline(only("exit 1")).run().exits(1);
    log_in_to_claude(&project, TOKEN, 99_999_999_999_999);
    project.wave(&["resume"]).exits(1);
    project.unset("ANTHROPIC_API_KEY");
    project.wave(&["resume"]).exits(2).says("is to use a key, but there is none");
}

#[test]
fn a_gateway_token_and_a_bedrock_key_stay_in_the_broker() {
    for (variable, switch) in [("ANTHROPIC_AUTH_TOKEN", "0"), ("AWS_BEARER_TOKEN_BEDROCK", "1")] {
        let model = snooping_model();
        let mut project = with_real_agents(&model);
        project.unset("ANTHROPIC_API_KEY");
        project.set(variable, TOKEN);
        project.set("CLAUDE_CODE_USE_BEDROCK", switch);
        project.write("wave.yaml", &format!("runtime: {{sandbox: {{env_passthrough: [{variable}]}}}}"));
        project.pipeline(step_on("claude")).run().exits(0).says(&format!("paid for by {variable}"));
        assert_brokered(&model, TOKEN);
        assert!(project.activities("model_call").iter().any(|call| call["usage"]["tokens_out"] == 20));
    }
}

#[test]
fn env_passthrough_passes_anything_but_a_models_credential() {
    let mut project = project();
    project.set("COLOUR", "green");
    project.set("COPY", KEY);
    project.write(
        "wave.yaml",
        "runtime: {sandbox: {env_passthrough: [COLOUR, COPY, OPENAI_API_KEY, ANTHROPIC_API_KEY]}}",
    );
    let seen = seen_inside(&project, "echo $COLOUR ${#COPY} ${#OPENAI_API_KEY} $ANTHROPIC_API_KEY");
    assert_eq!(seen, "green 0 0 wavelock-holds-the-real-key\n");
}

#[test]
fn a_provider_that_cannot_be_brokered_is_refused_by_name() {
    let mut project = project();
    project.pipeline(only("true"));
    for (switch, name) in [
        ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
        ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock with AWS credentials"),
    ] {
        project.set(switch, "1");
        project.run().exits(2).says(&format!("{name} cannot be brokered"));
        project.unset(switch);
    }
    project.run().exits(0);
    project.unset("OPENAI_BASE_URL");
    project.pipeline(json!([{"id": "a", "persona": "craftsman", "adapter": "codex"}]));
    // Each as an editor on Windows saves it.
    for (content, complaint) in [
        ("model_provider = \"azure\"\r\n", "Codex's provider `azure` cannot be brokered"),
        ("model_provider = azure\r\n", "config.toml is not valid TOML"),
    ] {
        project.write_at(&project.outside("home/.codex/config.toml"), &format!("\u{feff}{content}"));
        project.wave(&["explain", "p"]).exits(0).says(complaint);
    }
    let settings = json!({"env": {"CLAUDE_CODE_USE_VERTEX": "1"}});
    project.write_at(&project.outside("home/.claude/settings.json"), &format!("\u{feff}{settings}"));
    project.pipeline(only("true")).run().exits(2).says("Google Vertex AI cannot be brokered");
    project.install("opencode", "");
    project.pipeline(
        json!([{"id": "a", "persona": "craftsman", "adapter": "opencode", "model": "elsewhere/m"}]),
    );
    project.run().exits(2).says("the provider `elsewhere` cannot be brokered");
}

#[test]
fn a_server_that_the_user_configures_needs_no_key() {
    let model = MockModel::start(|request| request.next_of(&[Reply::bash("echo two > notes.txt")]));
    let project = with_real_agents(&MockModel::start(|_| Reply::Error(401)));
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        &format!("providers: {{mine: {{base_url: '{}/v1'}}}}", model.url()),
    );
    project
        .pipeline(json!([{"id": "a", "persona": "craftsman", "adapter": "opencode", "model": "mine/small"}]))
        .run()
        .exits(0)
        .says("with no key");
    assert_eq!(project.result("notes.txt"), "two");
    assert!(model.requests().iter().all(|request| request.body.contains(r#""model":"small""#)
        && !request.headers.contains_key("authorization")));
    assert!(project.status()["cost_usd"].as_f64() > Some(0.0), "an unknown model is never free");
}

#[test]
fn a_retry_falls_back_to_any_program_with_its_own_tier() {
    let model = MockModel::start(|_| Reply::Text("from the model".into()));
    let mut project = project();
    project.use_model(&model);
    let call =
        r#"curl -s "$OPENAI_BASE_URL/chat/completions" -d '{"messages": []}' | grep -o 'from the model'"#;
    project.install("helper", &format!("{{ echo $1 $WAVE_MODEL $OPENAI_API_KEY; grep -c '^> exited with code 3'; {call}; }} > notes.txt; echo said"));
    project.write("wave.yaml", "adapters: {mine: {binary: helper, args: [--yes], tier_models: {cheapest: tiny}}}\nruntime: {fallbacks: {claude: [mine]}}");
    project.pipeline(json!([agent("a", "exit 3", json!({"model": "cheapest", "retry": attempts(2)}))]));
    project.run().exits(0).says("attempt 2: craftsman on helper").says("says: said");
    assert_eq!(project.result("notes.txt"), "--yes tiny wavelock-holds-the-real-key\n1\nfrom the model");
}

#[test]
fn doctor_compares_each_cli_with_the_version_tested() {
    project()
        .wave(&["doctor"])
        .exits(0)
        .says("0.0.0 (stand-in); the version tested is")
        .says("anthropic: ANTHROPIC_API_KEY")
        .never_says(KEY);
    let outcome = with_real_agents(&MockModel::start(|_| Reply::Error(500))).wave(&["doctor"]).exits(0);
    assert_eq!(outcome.stdout.matches(", the version tested").count(), 4, "{outcome}");
}

#[test]
fn an_agent_that_lives_in_the_project_cannot_be_rewritten() {
    let project = project();
    project
        .write("tools/agent", "#!/bin/sh\ntail -n +1 | sed -n 's/^\\$ //p' | sh\n")
        .sh("chmod +x tools/agent");
    project.write("wave.yaml", "adapters: {mine: {binary: ./tools/agent}}");
    let run = |code: &str| project.pipeline(json!([agent("a", code, json!({"adapter": "mine"}))])).run();
    run("mv tools old").exits(1).says("`tools/agent` is protected");
    run("touch tools/other").exits(0);
}

#[test]
fn a_fallback_without_an_account_is_refused_at_the_start() {
    let mut project = project();
    project.install("gemini", "");
    project.pipeline(json!([agent("a", "true", json!({"fallbacks": ["gemini"]}))])).run().exits(0);
    project.unset("GEMINI_API_KEY");
    project.run().exits(2).says("the fallback `gemini` has no key");
}

#[test]
fn a_codex_login_goes_to_another_server_only_if_the_user_says_so() {
    let mut project = project();
    project.unset("OPENAI_API_KEY");
    project.set("OPENAI_BASE_URL", "https://other.invalid/v1");
    project.write_at(
        &project.outside("home/.codex/auth.json"),
        &json!({"tokens": {"access_token": TOKEN}}).to_string(),
    );
    project.pipeline(step_on("codex")).wave(&["explain", "p"]).says("with no key");
    project
        .write("wave.yaml", "adapters: {codex: {account: login}}")
        .wave(&["explain", "p"])
        .says("login, at https://other.invalid");
}

#[test]
fn a_fault_in_the_users_configuration_stops_only_what_needs_it() {
    let project = project();
    project.write_at(&project.outside("home/.config/wavelock/config.yaml"), "budgte: 1");
    project.pipeline(only("true")).run().exits(2).says("did you mean `budget`");
    project.wave(&["status"]).exits(0);
}
