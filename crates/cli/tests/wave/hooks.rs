//! Hooks on the turning points of a run. Every server here is one of ours on loopback.

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Outcome, Project, Reply};

use crate::support::{attempts, out, project, tested_by};

fn hook(event: &str, kind: &str, mut keys: Value) -> Value {
    (keys["name"], keys["event"], keys["type"]) = (event.into(), event.into(), kind.into());
    keys
}

fn run(project: &Project, hooks: Value, steps: &Value) -> Outcome {
    project
        .write(".wave/pipelines/p.yaml", &json!({"hooks": hooks, "steps": steps}).to_string())
        .commit()
        .run()
}

fn two_steps() -> Value {
    json!([{"id": "a", "script": "touch a"}, {"id": "b", "script": "touch b"}])
}

/// The lines that the latest run's hooks added to their log, sorted.
fn log(project: &Project) -> String {
    let run = project.status()["run_id"].as_str().unwrap().to_owned();
    project.sh(&format!("LC_ALL=C sort .git/wave/runs/{run}/hooks/output/log | tr '\\n' ,"))
}

#[test]
fn each_event_fires_once_in_a_copy_of_its_commit() {
    let project = project();
    let events = "run_start run_completed run_failed step_start step_completed step_failed step_retrying \
                  contract_validated artifact_created workspace_created";
    let command =
        "echo $WAVE_HOOK_EVENT $WAVE_HOOK_STEP_ID $(ls made 2>/dev/null) >> .wave/output/log; touch stray";
    let hooks: Vec<_> = events
        .split(' ')
        .map(|event| hook(event, "command", json!({"command": command, "matcher": "^a"})))
        .collect();
    project.write("wave.yaml", &json!({"hooks": hooks}).to_string());
    let a = json!({"id": "a", "script": "touch made; echo x", "output_artifacts": out(".wave/output/x"), "handover": tested_by("true")});
    run(&project, json!([]), &json!([a, {"id": "other", "script": "true"}])).exits(0);
    assert_eq!(project.changed(), ["made"]);
    assert_eq!(
        log(&project),
        "artifact_created a made,contract_validated a made,run_completed made,run_start,step_completed a made,\
         step_start a,workspace_created a,"
    );
    run(&project, json!([]), &json!([{"id": "a", "script": "false", "retry": attempts(2)}])).exits(1);
    assert_eq!(
        log(&project),
        "run_failed,run_start,step_failed a,step_retrying a,step_start a,workspace_created a,workspace_created a,"
    );
}

#[test]
fn a_called_pipeline_brings_its_hooks() {
    let project = project();
    let command = json!({"command": "echo $WAVE_HOOK_EVENT $WAVE_HOOK_STEP_ID >> .wave/output/log"});
    let hooks =
        ["run_start", "step_start", "run_completed"].map(|event| hook(event, "command", command.clone()));
    project.write(".wave/pipelines/inner.yaml", &json!({"hooks": hooks, "steps": two_steps()}).to_string());
    run(&project, json!([]), &json!([{"id": "call", "pipeline": "inner"}])).exits(0);
    assert_eq!(log(&project), "run_completed,run_start,step_start a,step_start b,");
    for event in ["step_start", "step_completed"] {
        let refusing = hook(event, "command", json!({"command": "false"}));
        run(&project, json!([refusing]), &json!([{"id": "call", "pipeline": "inner"}]))
            .exits(1)
            .says(&format!("hook `{event}` failed"));
    }
}

#[test]
fn a_blocking_hook_fails_the_step_and_any_other_only_warns() {
    let project = project();
    let failing = |event: &str, mut keys: Value| {
        keys["script"] = "echo not today >&2; exit 2".into();
        run(&project, json!([hook(event, "script", keys)]), &two_steps())
    };
    for event in ["run_start", "step_start"] {
        failing(event, json!({})).exits(1).says("not today");
        assert!(project.events("attempt_ended").iter().all(|ended| ended["output"].is_null()));
    }
    failing("step_completed", json!({})).exits(1).says("check hook failed");
    failing("step_completed", json!({"matcher": "^c$"})).exits(0);
    failing("step_completed", json!({"fail_open": true})).exits(0).says("check hook waived");
    failing("step_start", json!({"blocking": false})).exits(0).says("warning: hook `step_start` failed");
    failing("run_completed", json!({})).exits(0).says("warning: hook `run_completed` failed");
    let slow = hook("run_start", "command", json!({"command": "sleep 1000", "timeout": "50ms"}));
    run(&project, json!([slow]), &two_steps()).exits(1).says("timed out");
}

#[test]
fn an_http_hook_needs_consent_for_a_private_address_and_is_obeyed() {
    let mut project = project();
    let server = MockModel::start(|request| match &*request.path {
        "/yes/made-up" => Reply::Raw(200, r#"{"ok": true}"#.into()),
        "/no" => Reply::Raw(200, r#"{"ok": false, "reason": "a freeze is on"}"#.into()),
        _ => Reply::Raw(500, "broken".into()),
    });
    project.set("PART", "made-up");
    project.set("WHOLE", &format!("{}/yes/made-up", server.url()));
    let post = |url: String, mut keys: Value| {
        keys["url"] = url.into();
        run(&project, json!([hook("run_start", "http", keys)]), &two_steps())
    };
    let (url, strict) = (server.url(), json!({"fail_open": false}));
    post(format!("{url}/yes/$PART"), json!({}))
        .exits(2)
        .says("add `PART` to `runtime.sandbox.env_passthrough`");
    project.write("wave.yaml", "runtime: {sandbox: {env_passthrough: [PART, WHOLE]}}");
    post(format!("{url}/no"), json!({})).exits(2).says("wave allow");
    post("$WHOLE".into(), strict.clone()).exits(1).says("403");
    assert!(server.requests().is_empty());

    project.wave(&["allow", url.trim_start_matches("http://")]).exits(0);
    post(format!("{url}/yes/${{PART}}"), strict.clone()).exits(0);
    let told: Value = serde_json::from_str(&server.requests()[0].body).unwrap();
    assert_eq!([&told["type"], &told["input"]], ["run_start", "the request"]);
    post(format!("{url}/no"), json!({})).exits(1).says("a freeze is on");
    post(format!("{url}/other"), json!({})).exits(0).says("`fail_open` forgives");
    post(format!("{url}/other"), strict).exits(1).says("500");
}

#[test]
fn a_judge_is_obeyed_and_paid_for_even_after_the_run() {
    let project = project();
    let judged = |event: &str, ok: &str| {
        let prompt = format!(r#"$ SAY='{{\"ok\": {ok}, \"reason\": \"saw {{{{step_id}}}}.\"}}'"#);
        run(
            &project,
            json!([hook(event, "llm_judge", json!({"prompt": prompt}))]),
            &json!([{"id": "a", "script": "touch a"}]),
        )
    };
    judged("step_completed", "true").exits(0).says("check hook passed");
    judged("step_completed", "false").exits(1).says("refused: saw a.");
    judged("run_completed", "false").exits(0).says("refused: saw .");
    assert_eq!(project.status()["cost_usd"], 0.25);
}
