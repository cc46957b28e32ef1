use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Outcome, Project, Reply, is_running};

use crate::support::{agent, attempts, call_model, only, project, unique_nap};

/// A project in which each call to the model `dear` costs $10.
fn with_dear_model() -> (Project, MockModel) {
    let (mut project, model) = (project(), MockModel::start(|_| Reply::Text("Hello.".into())));
    project.use_model(&model);
    project.make_it_noon();
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        "prices: {dear: {input: 100000, output: 0}}",
    );
    (project, model)
}

fn calling(times: u32, more: Value) -> Value {
    json!([agent(
        "a",
        &format!("for n in $(seq {times}); do {}; done", call_model(json!({"model": "dear"}))),
        more
    )])
}

#[test]
fn calls_from_the_agents_shell_count_though_it_reports_less() {
    let (project, model) = with_dear_model();
    project.pipeline(calling(2, json!({}))).run().exits(0);
    assert_eq!(project.status()["cost_usd"], 20.0);
    project
        .wave(&["logs", "--kind", "cost"])
        .says("called dear: 100 tokens in, 20 out, $10.0000")
        .never_says("started");

    project.pipeline(calling(50, json!({}))).run().exits(43).says("--budget");
    assert_eq!(model.requests().len(), 2 + 3);
    project.wave(&["resume"]).exits(43);
    project.wave(&["resume", "--budget", "30"]).exits(2).says("used up already");
    assert_eq!(model.requests().len(), 2 + 3, "what was spent is kept across a resume");
}

#[test]
fn the_agents_own_report_counts_where_it_is_larger() {
    let project = project();
    let steps = json!([
        agent("a", "echo a >> notes.txt", json!({})),
        agent("b", "echo b >> notes.txt", json!({"dependencies": ["a"]}))
    ]);
    project.write("wave.yaml", "runtime: {cost: {budget_ceiling: 0.2, warn_at: 0.1}}").pipeline(steps);
    project.run().exits(43).says("$0.20 for the run").says("the run has cost over $0.10");
    project.wave(&["resume", "--budget", "$1"]).exits(0);
    assert_eq!(
        (project.result("notes.txt"), project.status()["cost_usd"].take()),
        ("one\na\nb".into(), 0.5.into())
    );
    project.wave(&["run", "p", "--budget", "1"]).exits(0);
}

#[test]
fn reported_tokens_are_never_free() {
    let mut project = project();
    project
        .install("claude", r#"echo '{"type":"result","total_cost_usd":0,"usage":{"input_tokens":1000000}}'"#);
    project.pipeline(json!([{"id": "a", "persona": "craftsman", "model": "never-heard-of"}])).run().exits(0);
    assert_eq!(project.status()["cost_usd"], 10.0);
}

#[test]
fn the_days_limit_is_shared_by_runs_and_by_projects() {
    let (project, model) = with_dear_model();
    project.pipeline(calling(50, json!({})));
    let runs = [(); 2].map(|()| project.spawn(&["run", "p", "--budget", "1000"]));
    for run in runs {
        Outcome::from(run.wait_with_output().unwrap()).exits(43).says("$100.00 a day for all your projects");
    }
    // Each run may have had one call under way when the limit was reached.
    let calls = model.requests().len();
    assert!((10..=11).contains(&calls), "{calls}");
    assert_eq!(
        project.sh("git clone -q . ~/second; cd ~/second; wave run p -q > /dev/null || echo $?"),
        "43"
    );
    assert_eq!(model.requests().len(), calls);

    project.wave(&["resume", "--budget", "130"]).exits(43).says("$130.00 a day");
    assert_eq!(model.requests().len(), 13);
}

#[test]
fn a_steps_money_covers_all_its_attempts_and_its_turns_each_one() {
    let (project, model) = with_dear_model();
    project.write("wave.yaml", "runtime: {budget: {run: {usd: 500}, day: {usd: 100}}}");
    project
        .pipeline(calling(9, json!({"budget": {"turns": 2}, "retry": attempts(2)})))
        .run()
        .exits(1)
        .says("2 turns for the step");
    assert_eq!(model.requests().len(), 4);
    project
        .pipeline(calling(9, json!({"budget": {"turns": 2, "usd": 30}, "retry": attempts(2)})))
        .run()
        .exits(43)
        .says("$30.00 for the step");
    assert_eq!(model.requests().len(), 4 + 3);
    project.pipeline(calling(2, json!({"budget": {"turns": 2, "usd": 20}}))).run().exits(0);
}

#[test]
fn a_runs_turns_and_minutes_park_it_in_the_middle_of_a_step() {
    let ((project, model), nap) = (with_dear_model(), unique_nap());
    project
        .write("wave.yaml", "runtime: {budget: {run: {turns: 1}}}")
        .pipeline(calling(2, json!({})))
        .run()
        .exits(43)
        .says("--budget 2turns");
    assert_eq!(model.requests().len(), 1);

    let go = project.outside("bin/go");
    project
        .write("wave.yaml", "runtime: {budget: {run: {minutes: 0.01}}}")
        .pipeline(only(&format!("test -e {} || sleep {nap}", go.display())));
    project.run().exits(43).says("0.01 minutes for the run");
    assert!(!is_running(&nap));
    project.write_at(&go, "");
    project.wave(&["resume", "--budget", "5min"]).exits(0);
}

#[test]
fn a_step_goes_on_by_itself_after_the_reset_with_its_attempt_unused() {
    let calls = AtomicUsize::new(0);
    let model = MockModel::start(move |_| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::RateLimit { seconds: 31 },
        _ => Reply::Text("Hello.".into()),
    });
    let mut project = project();
    project.use_model(&model);
    project.pipeline(calling(1, json!({}))).run().exits(0).says("trying again in 31 s");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_rate_limit_moves_a_step_to_its_fallback_at_once() {
    let model = MockModel::start(|_| Reply::RateLimit { seconds: 3600 });
    let mut project = project();
    project.use_model(&model);
    project.install("helper", "echo two > notes.txt");
    project
        .write("wave.yaml", "adapters: {mine: {binary: helper}}")
        .pipeline(calling(1, json!({"fallbacks": ["mine"]})))
        .run()
        .exits(0);
    assert_eq!(project.result("notes.txt"), "two");
}

#[test]
fn a_silent_agent_is_stopped_and_a_talking_one_is_not() {
    let (project, nap) = (project(), unique_nap());
    project
        .write("wave.yaml", "runtime: {stall_timeout: 5s}")
        .pipeline(only(&format!("sleep {nap}")))
        .run()
        .exits(1)
        .says("stalled");
    project.pipeline(only("for n in $(seq 60); do echo working; sleep 0.1; done")).run().exits(0);
}

#[test]
fn an_agent_that_lingers_after_its_final_event_is_stopped_and_its_work_kept() {
    let (project, nap) = (project(), unique_nap());
    project.pipeline(only(&format!("echo two > notes.txt; trap 'sleep {nap}' EXIT"))).run().exits(0);
    assert_eq!((project.result("notes.txt"), is_running(&nap)), ("two".into(), false));
}

#[test]
fn an_account_without_credit_waits_for_a_person_and_nothing_is_dropped_in_silence() {
    let model = MockModel::start(|_| {
        Reply::Raw(400, r#"{"error": {"message": "Your credit balance is too low"}}"#.into())
    });
    let mut project = project();
    project.use_model(&model);
    let code =
        format!("grep '^> refused' $PROMPT > notes.txt || {{ touch other; {}; }}", call_model(json!({})));
    project.pipeline(json!([agent("a", &code, json!({"write": ["notes.txt"]}))]));
    project.run().exits(43).says("credit balance is too low").says("`other` is outside");
    project.wave(&["resume"]).exits(0);
    assert!(project.result("notes.txt").contains("`other` is outside"));
}

#[test]
fn only_the_user_can_raise_the_days_limit() {
    let (project, model) = with_dear_model();
    let run = |day: u32| {
        project.write(
            "wave.yaml",
            &json!({"runtime": {"budget": {"run": {"usd": 500}, "day": {"usd": day}}}}).to_string(),
        );
        project.pipeline(calling(20, json!({}))).run()
    };
    run(120).exits(2).says("wave allow budget:day");
    project.wave(&["run", "p", "--mock"]).exits(0);
    project.wave(&["allow", "budget:day"]).exits(0).says("$120.00");
    run(120).exits(43).says("$120.00 a day");
    run(130).exits(2).says("wave allow budget:day");

    // A limit that takes no consent does not lift the one on all projects.
    run(90).exits(43);
    let elsewhere = "git clone -q . ~/second; cd ~/second; wave run p -q > /dev/null || echo $?";
    assert_eq!((project.sh(elsewhere), model.requests().len()), ("43".into(), 12));
}

#[test]
fn the_record_names_the_model_that_was_called() {
    let (project, _model) = with_dear_model();
    let code = format!("touch new; {}", call_model(json!({"model": "dear"})));
    project.pipeline(json!([agent("a", &code, json!({"model": "haiku"}))])).run().exits(0);
    let record = project.sh(&format!("git grep -h -e 'called:' {} -- .wave/records", project.branch()));
    assert_eq!(record, "- called: a: dear");
}
