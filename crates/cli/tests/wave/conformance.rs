//! One suite for every agent CLI: the real binaries, against the mock model.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use wavelock_testkit::{Gate, KEY, MockModel, Outcome, Project, Reply, eventually};

use crate::support::{attempts, with_real_agents};

macro_rules! on_each {
    ($cli:ident: $($test:ident),*) => {
        mod $cli {
            $(#[test] fn $test() { super::$test(stringify!($cli)) })*
        }
    };
    ($($cli:ident),*) => {
        $(on_each!($cli:
            an_edit_lands_and_the_key_is_invisible,
            denied_calls_are_refused_and_the_walls_hold,
            a_hook_that_cannot_reach_the_engine_fails_the_attempt,
            replies_stream_through_as_they_arrive,
            a_bad_key_fails_at_once,
            a_long_rate_limit_parks_the_step,
            an_overload_is_waited_out_for_a_while,
            an_overflow_is_named_and_not_retried,
            a_stall_is_stopped,
            the_budget_stops_a_looping_agent,
            a_long_prompt_arrives_whole
        );)*
    };
}

on_each!(claude, codex, opencode);
on_each!(gemini: an_edit_lands_and_the_key_is_invisible, denied_calls_are_refused_and_the_walls_hold);

fn replying(replies: Vec<Reply>) -> MockModel {
    MockModel::start(move |request| {
        if request.has_tools() { request.next_of(&replies) } else { Reply::Text("Aside.".into()) }
    })
}

/// A project whose one step runs on `cli`, with `more` keys.
fn one_step(cli: &str, model: &MockModel, more: Value) -> Project {
    let project = with_real_agents(model);
    let mut step = json!({"id": "a", "persona": "craftsman", "adapter": cli, "timeout_minutes": 3});
    if cli == "gemini" {
        step["model"] = "gemini-2.5-pro".into();
    }
    step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    project.write("AGENTS.md", "Name tests after rivers.").pipeline(json!([step]));
    project
}

fn tool_results(model: &MockModel) -> Vec<String> {
    model.requests().iter().map(|request| request.tool_results()).max_by_key(Vec::len).unwrap()
}

fn an_edit_lands_and_the_key_is_invisible(cli: &str) {
    let search = "env; cat /run/wave/opencode.json; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u | grep KEY; grep -rsoh 'made-up-key[a-z-]*' /etc ~ /tmp";
    let model = replying(vec![
        Reply::bash(search),
        Reply::write("new.txt", "made\n"),
        Reply::bash("echo two > notes.txt"),
        Reply::Text("All done.".into()),
    ]);
    let project = one_step(cli, &model, json!({"output_artifacts": [{"name": "out", "source": "stdout"}]}));
    project.run().exits(0).says("is paid for by").never_says("refused");

    assert_eq!((project.result("new.txt"), project.result("notes.txt")), ("made".into(), "two".into()));
    assert_eq!(project.changed(), ["new.txt", "notes.txt"]);
    assert_eq!(project.artifact("a", "out"), "All done.");
    let requests = model.requests();
    assert!(tool_results(&model)[0].contains("wavelock-holds-the-real-key"), "{:?}", tool_results(&model));
    assert!(
        requests.iter().all(|request| request.headers.values().any(|value| value.ends_with(KEY))
            && !request.body.contains(KEY))
    );
    assert!(
        requests.iter().any(|request| request.body.contains("Name tests after rivers.")
            && request.body.contains("the request"))
    );

    assert!(project.activities("tool").len() >= 3 && project.activities("permission").len() >= 3);
    let calls = project.activities("model_call");
    assert!(
        calls.len() >= 4
            && calls
                .iter()
                .all(|call| call["usage"]["tokens_in"] == 100
                    && call["usage"]["microdollars"].as_u64() > Some(0)),
        "{calls:?}"
    );
}

fn denied_calls_are_refused_and_the_walls_hold(cli: &str) {
    let outside = MockModel::start(|_| Reply::Error(500));
    let replies = vec![
        Reply::bash("touch docs/pushed && sh -c 'git -C . push'"),
        Reply::write("src/by-tool.txt", "x\n"),
        Reply::write("docs/allowed.txt", "x\n"),
        Reply::bash(&format!("echo two > notes.txt; cat ~/decoy; curl -sS --noproxy '*' {}", outside.url())),
    ];
    let model = replying(replies);
    let project =
        one_step(cli, &model, json!({"write": ["docs/"], "permissions": {"deny": ["Bash(git push*)"]}}));
    project.write("docs/index.txt", "x").commit().write_at(&project.outside("home/decoy"), "SECRET");
    project.run().exits(1).says("`notes.txt` is outside this step's write scope");

    assert_eq!(project.changed(), ["docs/allowed.txt"]);
    let results = tool_results(&model);
    assert!(
        results[0].contains("Bash(git push*)") && results[1].contains("you may write to: docs"),
        "{results:?}"
    );
    assert!(
        !results[3].contains("SECRET") && results[3].contains("curl: (7)") && outside.requests().is_empty(),
        "{results:?}"
    );
    project
        .wave(&["logs", "--refused"])
        .exits(0)
        .says("git -C . push")
        .says("src/by-tool.txt")
        .never_says("allowed.txt");
}

fn a_hook_that_cannot_reach_the_engine_fails_the_attempt(cli: &str) {
    let model = replying(vec![Reply::bash("echo two > notes.txt")]);
    let mut project = one_step(cli, &model, json!({}));
    let real = project.use_real_agents().join(cli);
    project.install(cli, &format!("WAVE_BROKER=127.0.0.1:1 exec {} \"$@\"", real.display()));
    project.run().exits(1).says("hook did not reach Wavelock");
    assert_eq!(project.changed(), [""; 0]);
}

fn replies_stream_through_as_they_arrive(cli: &str) {
    // The agent's shell makes a call of its own, whose end the mock holds back until it has seen the start.
    let path = if cli == "claude" { "messages" } else { "chat/completions" };
    let read_start = format!(
        r#"curl -sN "http://$WAVE_BROKER/v1/{path}" -d '{{"stream": true, "messages": [], "model": "held"}}' > /tmp/reply 2>&1 &
        until grep -q data: /tmp/reply; do sleep 0.05; done; echo the start arrived; grep -cE 'message_stop|DONE' /tmp/reply"#
    );
    let gate = Gate::default();
    let model = MockModel::start(move |request| match request.tool_results().len() {
        _ if !request.has_tools() => Reply::Held(Box::new(Reply::Text("the end".into())), gate.clone()),
        0 => Reply::bash(&read_start),
        _ => {
            gate.open();
            Reply::Text("Done.".into())
        }
    });
    one_step(cli, &model, json!({})).run().exits(0);
    assert!(tool_results(&model)[0].contains("the start arrived\\n0"), "{:?}", tool_results(&model));
}

fn a_bad_key_fails_at_once(cli: &str) {
    let model =
        MockModel::start(|_| Reply::Raw(401, format!(r#"{{"error": {{"message": "{KEY} is wrong"}}}}"#)));
    let project = one_step(cli, &model, json!({"retry": attempts(3)}));
    project.run().exits(1).says("the model's server refused").says("_API_KEY").never_says(KEY);
    assert_eq!((model.requests().len(), project.events("attempt_started").len()), (1, 1));
}

fn a_long_rate_limit_parks_the_step(cli: &str) {
    let calls = AtomicUsize::new(0);
    let model = MockModel::start(move |request| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::RateLimit { seconds: 3600 },
        _ => request.next_of(&[Reply::bash("echo two > notes.txt")]),
    });
    let project = one_step(cli, &model, json!({}));
    let progress = project.outside("progress");
    let mut run = project.command("wave");
    let mut run = run.args(["run", "p", "x"]).stderr(File::create(&progress).unwrap()).spawn().unwrap();
    eventually("the user is told of the wait", || {
        let said = std::fs::read_to_string(&progress).unwrap();
        said.contains("rate or quota limit") && said.contains("3600 s")
    });
    assert_eq!(project.events("retry_scheduled")[0]["delay_ms"], 3_600_000);
    assert_eq!(
        (project.status()["steps"][0]["state"].take(), model.requests().len()),
        ("rate_limited".into(), 1)
    );

    // It has one attempt, so going on shows that none was used.
    run.kill().and_then(|()| run.wait()).unwrap();
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.result("notes.txt"), "two");
}

fn an_overload_is_waited_out_for_a_while(cli: &str) {
    let calls = AtomicUsize::new(0);
    let model = MockModel::start(move |request| match calls.fetch_add(1, Ordering::Relaxed) {
        2 => request.next_of(&[Reply::bash("echo two > notes.txt")]),
        _ => Reply::Overloaded,
    });
    let project = one_step(cli, &model, json!({}));
    project.run().exits(1).says("overloaded or out of reach");
    assert_eq!((project.changed(), model.requests().len()), (vec!["notes.txt".into()], 3 + 6));
}

fn an_overflow_is_named_and_not_retried(cli: &str) {
    let model = MockModel::start(|_| Reply::ContextOverflow);
    let project = one_step(cli, &model, json!({"retry": attempts(3)}));
    project.run().exits(1).says("the context is too long");
    assert_eq!(project.events("attempt_started").len(), 1);
}

fn a_stall_is_stopped(cli: &str) {
    let model = MockModel::start(|_| Reply::Stall);
    let mut project = one_step(cli, &model, json!({}));
    // However long the CLI takes to start, the silence begins only once it has asked.
    let (real, asked) = (project.use_real_agents().join(cli), project.outside("bin/asked"));
    let chatter = format!("until [ -e {} ]; do echo starting >&2; sleep 0.2; done", asked.display());
    project.install(cli, &format!("{chatter} & exec {} \"$@\"", real.display()));
    let run = project.write("wave.yaml", "runtime: {stall_timeout: 5s}").spawn(&["run", "p", "x"]);
    eventually("the model is asked", || !model.requests().is_empty());
    project.write_at(&asked, "");
    Outcome::from(run.wait_with_output().unwrap()).exits(1).says("stalled");
    assert_eq!(model.requests().len(), 1);
    assert!(project.status()["cost_usd"].as_f64() > Some(0.0), "a call that was cut short is not free");
}

fn the_budget_stops_a_looping_agent(cli: &str) {
    let model = MockModel::start(|request| {
        Reply::bash(&format!("echo {} >> notes.txt", request.tool_results().len()))
    });
    let project = one_step(
        cli,
        &model,
        json!({"model": if cli == "claude" { "claude-sonnet-4-6" } else { "gpt-5.5" }}),
    );
    // At this price each of the mock's calls costs $10.
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        "prices: {claude: {input: 100000, output: 0}, gpt: {input: 100000, output: 0}}",
    );
    project.run().exits(43).says("$25.00 for the run").says("--budget");
    assert_eq!((model.requests().len(), project.status()["cost_usd"].take()), (3, 30.0.into()));

    project.wave(&["resume", "--budget", "45"]).exits(43).says("$45.00 for the run");
    assert_eq!(model.requests().len(), 5);
    project.wave(&["diff"]).says("+0\n+1\n+2\n+0\n+1\n");
}

fn a_long_prompt_arrives_whole(cli: &str) {
    let model = replying(Vec::new());
    let prompt: String = (0..62_500).map(|number| format!("w{number:06} ")).collect();
    one_step(cli, &model, json!({"exec": {"source": prompt}})).run().exits(0);
    assert!(model.requests()[0].body.contains(prompt.trim_end()));
}

#[test]
fn opencode_works_over_each_vendors_own_protocol() {
    for (name, path) in
        [("anthropic/claude-sonnet-4-6", "/v1/messages"), ("google/gemini-2.5-pro", "/v1beta/models/gemini")]
    {
        let model = replying(vec![Reply::Tool(
            "bash",
            json!({"command": "echo two > notes.txt", "description": "Edit"}),
        )]);
        let project = one_step("opencode", &model, json!({"model": name}));
        project.run().exits(0);
        assert_eq!(project.result("notes.txt"), "two");
        assert!(model.requests().iter().all(|request| request.path.starts_with(path)));
    }
}

#[test]
fn an_agent_that_gets_over_an_overflow_succeeds() {
    let calls = AtomicUsize::new(0);
    let model = MockModel::start(move |_| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::bash("echo two > notes.txt"),
        1 => Reply::ContextOverflow,
        _ => Reply::Text("Done.".into()),
    });
    one_step("opencode", &model, json!({})).run().exits(0);
}

#[test]
fn claude_gets_the_users_model_and_headers_and_no_background_tasks() {
    let model = replying(Vec::new());
    let mut project = one_step("claude", &model, json!({}));
    project.set("ANTHROPIC_MODEL", "house-model");
    project.write_at(
        &project.outside("home/.claude/settings.json"),
        r#"{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue"}}"#,
    );
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        "prices: {house: {input: 0, output: 0}}",
    );
    project.run().exits(0);
    let request = &model.requests()[0];
    assert!(request.body.contains(r#""model":"house-model""#) && request.headers["x-team"] == "blue");
    assert!(!request.body.contains(r#""run_in_background":{"#));
    assert_eq!(project.status()["cost_usd"], 0.0, "the user's price beats the CLI's guess");
}

#[test]
fn codex_keeps_its_own_headers_and_is_parked_by_an_error_inside_a_stream() {
    let error = json!({"code": "rate_limit_exceeded", "message": "Please try again in 1h0m0s. Thanks"});
    let event = format!(
        "event: response.failed\ndata: {}\n\n",
        json!({"type": "response.failed", "response": {"error": error}})
    );
    let model = MockModel::start(move |_| Reply::Raw(200, event.clone()));
    let project = one_step("codex", &model, json!({}));
    let mut run = project.spawn(&["run", "p", "x"]);
    eventually("the step is parked", || !project.events("retry_scheduled").is_empty());
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(
        (project.events("retry_scheduled")[0]["delay_ms"].take(), project.status()["cost_usd"].take()),
        (3_600_000.into(), 0.0.into())
    );
    let headers = &model.requests()[0].headers;
    assert!(
        headers.contains_key("thread-id") && headers.keys().any(|name| name.starts_with("x-openai-")),
        "{headers:?}"
    );
}
