//! Edges, rework, and the other ways in which one step's ending decides what follows.

use std::time::Duration;

use serde_json::{Value, json};
use wavelock_testkit::forge::MockForge;

use crate::support::{add_pipeline, agent, attempts, command, out, project, states, tested_by, with};

/// `fix` adds a line at each visit; `test` passes once there are this many.
fn fix_loop(lines: u32, test_output: &str, fix: Value) -> Value {
    let test = format!("{test_output}; test $(wc -l < log) -ge {lines}");
    let edges = json!([{"target": "done", "condition": "outcome = success"}, {"target": "fix"}]);
    json!([
        agent("fix", "echo again >> log", fix),
        command("test", &test, json!({"dependencies": ["fix"]})),
        {"id": "choose", "type": "conditional", "dependencies": ["test"], "edges": edges},
        command("done", "echo yes > done", json!({"dependencies": ["choose"]})),
    ])
}

#[test]
fn a_failed_test_leads_back_with_its_output_until_it_passes() {
    let project = project();
    project.pipeline(fix_loop(3, "tr -d '\\n' < log", json!({}))).run().exits(0);
    assert_eq!((&*project.result("log"), &*project.result("done")), ("again\nagain\nagain", "yes"));
    let prompt = project.sh("cat .git/wave/runs/*/steps/fix@3.1/prompt.md");
    assert!(
        prompt.contains("step test failed: exited with code 1") && prompt.contains("againagain"),
        "{prompt}"
    );
}

#[test]
fn a_loop_of_edges_ends_at_each_of_its_limits() {
    let project = project();
    project
        .pipeline(fix_loop(3, "cat log", json!({"max_visits": 2})))
        .run()
        .exits(1)
        .says("step fix has had all of its 2 visits");
    project
        .pipeline(fix_loop(4, "echo failed after $(wc -l < log)ms", json!({})))
        .run()
        .exits(1)
        .says("in the same way 3 times");
    add_pipeline(&project, "p", json!({"max_step_visits": 5, "steps": fix_loop(3, "cat log", json!({}))}));
    project.run().exits(1).says("all of their 5 visits");
}

#[test]
fn only_the_first_matching_edge_is_taken_and_no_match_fails() {
    let project = project();
    let steps = |script, edges: Value| {
        json!([
            command("try", script, json!({"edges": edges})),
            command("good", "touch good", json!({})),
            command("after", "touch after", json!({"dependencies": ["good"]})),
            command("bad", "touch bad", json!({})),
        ])
    };
    let both = json!([{"target": "good", "condition": "outcome=success"}, {"target": "bad"}]);
    project.pipeline(steps("touch tried", both.clone())).run().exits(0);
    assert_eq!(project.changed(), ["after", "good", "tried"]);
    project.pipeline(steps("touch tried; false", both)).run().exits(0);
    assert_eq!(states(&project), "try=diverted good=skipped after=skipped bad=completed");
    assert_eq!(project.changed(), ["bad", "tried"]);

    let neither = json!([{"target": "good", "condition": "context.ready=true"}, {"target": "bad", "condition": "outcome=failure"}]);
    project.pipeline(steps("true", neither)).run().exits(1).says("no edge leads on from it");
}

#[test]
fn an_edge_to_a_step_first_runs_the_gate_that_the_step_needs() {
    let project = project();
    project.pipeline(json!([
        command("make", "touch made", json!({"edges": [{"target": "ship", "condition": "outcome=success"}, {"target": "ask"}]})),
        {"id": "ask", "gate": {"type": "approval"}},
        command("ship", "touch shipped", json!({"dependencies": ["ask"]})),
    ])).run().exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.changed(), ["made", "shipped"]);
}

#[test]
fn rework_is_held_to_the_checks_of_the_step_that_it_mends() {
    let project = project();
    let steps = |mend| {
        json!([
            agent(
                "make",
                "echo first >> log",
                json!({
                    "handover": tested_by("grep -q mended log"),
                    "retry": with(attempts(2), json!({"on_failure": "rework", "rework_step": "mend"})),
                })
            ),
            agent("mend", mend, json!({"rework_only": true})),
            command("after", "cp log seen", json!({"dependencies": ["make"]})),
        ])
    };
    project.pipeline(steps("echo tried >> log")).run().exits(1).says("is reworked by mend");
    assert_eq!(states(&project), "make=failed after=pending");
    project.pipeline(steps("echo mended >> log")).run().exits(0);
    assert_eq!(project.result("seen"), "first\nfirst\nmended");
}

#[test]
fn a_contract_sends_the_work_straight_to_its_rework_and_later_contracts_still_run() {
    let project = project();
    let steps = |last| {
        json!([
            agent(
                "make",
                "touch .wave/output/plan",
                json!({
                    "output_artifacts": out(".wave/output/plan"),
                    "retry": attempts(3),
                    "handover": {"contracts": [
                        {"type": "non_empty_file", "on_failure": "rework", "rework_step": "mend", "max_retries": 2},
                        {"type": "test_suite", "command": last},
                    ]},
                })
            ),
            command(
                "mend",
                "if [ -e once ]; then cp .wave/artifacts/review_feedback_make.json .wave/output/plan; fi; touch once .wave/output/plan",
                json!({"rework_only": true, "retry": {"base_delay": "0s"}})
            ),
        ])
    };
    project.pipeline(steps("test -e once")).run().exits(0).never_says("attempt 2: craftsman");
    let feedback: Value = serde_json::from_str(&project.artifact("make", "out")).unwrap();
    assert_eq!(feedback["contract_type"], "non_empty_file");
    project.pipeline(steps("test -e never")).run().exits(1).says("test_suite failed");
}

#[test]
fn an_optional_step_may_fail_but_not_to_get_round_a_gate() {
    let project = project();
    let (extra, main) = (
        command("extra", "touch extra; false", json!({"optional": true})),
        command("main", "touch main", json!({})),
    );
    project
        .pipeline(json!([extra, main, command("next", "true", json!({"dependencies": ["extra"]}))]))
        .run()
        .exits(0);
    assert_eq!(
        (states(&project), project.changed()),
        ("extra=skipped main=completed next=skipped".into(), vec!["main".into()])
    );

    add_pipeline(&project, "asks", json!([{"id": "ask", "gate": {"type": "approval"}}]));
    project.pipeline(
        json!([extra, main, {"id": "next", "pipeline": "asks", "dependencies": ["extra", "main"]}]),
    );
    project.run().exits(1).says("A gate was never reached");
}

#[test]
fn a_rejected_contract_ends_the_run_with_nothing_to_do() {
    let project = project();
    let steps = |script| {
        json!([
            command(
                "look",
                script,
                json!({"retry": attempts(3), "handover": {"contract": {"type": "non_empty_file", "source": "todo", "on_failure": "rejected"}}})
            ),
            command("work", "touch work", json!({"dependencies": ["look"]})),
        ])
    };
    project.pipeline(steps("touch todo")).run().exits(0).says("Nothing to do").never_says("attempt 2");
    let status = project.status();
    assert_eq!((&status["status"], &status["branch"]), (&json!("rejected"), &Value::Null));
    project.wave(&["resume"]).exits(0);
    project.wave(&["land"]).exits(2);
    project.pipeline(steps("echo x > todo")).run().exits(0);
    assert_eq!(project.changed(), ["todo", "work"]);
}

#[test]
fn the_breaker_ends_retries_only_while_the_error_stays_the_same() {
    let project = project();
    let tries = |test| {
        let step =
            command("a", "printf x >> log", json!({"retry": attempts(5), "handover": tested_by(test)}));
        project.pipeline(json!([step])).run().exits(1);
        project.status()["steps"][0]["attempts"].take()
    };
    assert_eq!(tries("echo at line $(wc -c < log) of $(mktemp); false"), 3);
    assert_eq!(tries("cat log; false"), 5);
    project.write("wave.yaml", "runtime: {circuit_breaker: {limit: 2, tracked_classes: [test_failure]}}");
    assert_eq!(tries("false"), 2);
}

#[test]
fn a_timer_waits_and_a_cancel_does_not_wait_for_it() {
    let project = project();
    let steps = |time| json!([{"id": "pause", "gate": {"type": "timer", "timeout": time}}, command("b", "touch b", json!({"dependencies": ["pause"]}))]);
    project.pipeline(steps("1s")).run().exits(0);
    assert!(project.status()["elapsed_ms"].as_u64() >= Some(1000));

    let mut run = project.pipeline(steps("24h")).spawn(&["run", "p", "long"]);
    while project.status()["input"] != "long" || !states(&project).contains("pause=running") {
        std::thread::sleep(Duration::from_millis(20));
    }
    project.wave(&["cancel"]).exits(0);
    assert_eq!((run.wait().unwrap().code(), states(&project)), (Some(1), "pause=stopped b=pending".into()));
}

#[test]
fn gates_watch_the_forge_for_a_merge_and_for_ci() {
    let mut project = project();
    let watch =
        |gate| json!([{"id": "watch", "gate": with(json!({"interval": "20ms", "timeout": "300ms"}), gate)}]);
    add_pipeline(&project, "merge", watch(json!({"type": "pr_merge", "pr_number": "{{ input }}"})));
    add_pipeline(&project, "ci", watch(json!({"type": "ci_pass"})));
    project.commit();
    let forge = MockForge::github(&mut project);
    forge.pull(&project, "feature", "touch f");

    project.wave(&["run", "merge", "1"]).exits(1).says("still waiting after 300ms");
    forge.state().items[0].is_closed = true;
    project.wave(&["resume"]).exits(1).says("closed");
    forge.state().items[0].is_merged = true;
    project.wave(&["resume"]).exits(0);

    for (conclusion, code) in [("failure", 1), ("success", 0)] {
        forge.state().runs = vec![(project.git(&["rev-parse", "main"]), conclusion.into())];
        project.wave(&["run", "ci"]).exits(code).never_says("still waiting");
    }
}

fn three_steps() -> Value {
    let injected = json!({"inject_artifacts": [{"step": "plan", "artifact": "out", "as": "plan"}]});
    json!([
        command("plan", "od -An -N8 -tx8 /dev/urandom | tee planned > .wave/output/plan", json!({"output_artifacts": out(".wave/output/plan")})),
        {"id": "ask", "dependencies": ["plan"], "gate": {"type": "approval"}},
        command("build", "cp .wave/artifacts/plan built; echo \"{{ input }}\" > request", json!({"dependencies": ["ask"], "memory": injected})),
        command("extra", "touch extra", json!({"dependencies": ["build"]})),
    ])
}

#[test]
fn a_fork_and_a_later_start_keep_earlier_work_and_ask_at_the_gate_again() {
    let project = project();
    let pass_gate = || {
        project.wave(&["approve"]).exits(0);
        project.wave(&["resume"]).exits(0);
        (project.result("planned"), project.result("built"), project.result("request"))
    };
    project.pipeline(three_steps()).run().exits(43);
    let (planned, ..) = pass_gate();
    let first = project.branch();

    project.write("notes.txt", "moved\n").commit();
    project
        .wave(&["fork", "--from-step", "build", "--input", "other"])
        .exits(43)
        .says("plan: its work is taken over");
    assert_eq!(pass_gate(), (planned.clone(), planned.clone(), "other".into()));
    assert_eq!(project.result("notes.txt"), "one", "a fork starts where its run did");
    assert_ne!(project.branch(), first);

    project.wave(&["run", "p", "--from-step", "extra"]).exits(43);
    assert_eq!(pass_gate(), (planned.clone(), planned.clone(), "other".into()));
    assert_eq!(project.result("notes.txt"), "moved");
    project.wave(&["fork", "--from-step", "plan"]).exits(43);
    assert_ne!(pass_gate().0, planned);
}

#[test]
fn a_fork_carries_a_hold_unreleased_and_no_simulated_work_into_a_real_run() {
    let project = project();
    project
        .write(".ci/run", "old\n")
        .pipeline(json!([
            command("a", "echo new > .ci/run", json!({"write": [".ci/run"]})),
            agent("b", "touch b", json!({"dependencies": ["a"]})),
        ]))
        .run()
        .exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.wave(&["fork", "--from-step", "b"]).exits(43).says("HELD from a");

    project.wave(&["run", "p", "--mock"]).exits(43);
    project.wave(&["run", "p", "--from-step", "b"]).exits(2).says("was simulated");
}

#[test]
fn no_filter_leaves_out_a_gate_or_an_artifact_that_is_needed() {
    let project = project();
    project.pipeline(three_steps());
    project.wave(&["run", "p", "-x", "ask"]).exits(2).says("cannot be left out");
    project.wave(&["run", "p", "--steps", "build"]).exits(2).says("needs the artifact `out` of `plan`");
    project.wave(&["run", "p", "--steps", "biuld"]).exits(2).says("no step `biuld`");
    project.wave(&["run", "p", "--steps", "extra"]).exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.changed(), ["extra"]);
}

#[test]
fn a_fork_holds_what_came_back_to_a_step_from_a_later_one() {
    let project = project();
    let edges = json!([{"target": "_complete", "condition": "outcome=success"}, {"target": "a"}]);
    project
        .pipeline(json!([
            command("a", "echo a >> log", json!({})),
            command(
                "b",
                "mkdir -p .ci; echo new > .ci/run",
                json!({"dependencies": ["a"], "write": [".ci/run"]})
            ),
            command("test", "test $(wc -l < log) = 2", json!({"dependencies": ["b"], "edges": edges})),
        ]))
        .run()
        .exits(43);
    project.wave(&["fork", "--from-step", "b"]).exits(43).says("wrote .ci/run");
}

#[test]
fn work_that_a_failure_takes_past_a_gate_or_a_check_is_held() {
    let project = project();
    let on_failure = json!([{"target": "ask", "condition": "outcome=success"}, {"target": "note"}]);
    let ask = json!({"id": "ask", "gate": {"type": "approval"}});
    project.pipeline(json!([
        command("make", "touch made; false", json!({"edges": on_failure})),
        ask,
        command("note", "true", json!({}))
    ]));
    project.run().exits(43).says("make failed, and the gate in ask was not reached");

    add_pipeline(
        &project,
        "inner",
        json!([command("make", "touch made", json!({"handover": tested_by("test -e mended")}))]),
    );
    let call = json!({"id": "call", "pipeline": "inner", "edges": [{"target": "mend"}]});
    project
        .pipeline(json!([call, command("mend", "true", json!({}))]))
        .run()
        .exits(43)
        .says("test_suite has not passed since");
    project
        .pipeline(json!([
            call,
            command("mend", "mv made mended", json!({"handover": tested_by("test -e mended")}))
        ]))
        .run()
        .exits(0);
    assert_eq!(project.changed(), ["mended"]);
}

#[test]
fn a_step_that_only_waits_for_an_optional_one_runs_without_it() {
    let project = project();
    let extra = command(
        "extra",
        "touch extra .wave/output/x; false",
        json!({"optional": true, "output_artifacts": out(".wave/output/x")}),
    );
    let injected = json!({"inject_artifacts": [{"step": "extra", "artifact": "out", "optional": true}]});
    project.pipeline(json!([
        extra,
        command("report", "test ! -e .wave/artifacts/out && touch report", json!({"memory": injected}))
    ]));
    project.run().exits(0).says("Step extra failed, and the run went on");
    assert_eq!(project.changed(), ["report"]);

    let steps = json!([
        command("first", "echo x >> log", json!({})),
        extra,
        command("last", "echo y >> log", json!({}))
    ]);
    project.pipeline(json!([{"id": "rounds", "loop": {"max_iterations": 2, "steps": steps}}])).run().exits(0);
    assert_eq!((project.result("log"), project.changed()), ("x\ny\nx\ny".into(), vec!["log".into()]));
}

#[test]
fn a_rework_cannot_go_past_a_gate() {
    let project = project();
    let (retry, ask) = (
        json!({"on_failure": "rework", "rework_step": "mend"}),
        json!({"id": "ask", "gate": {"type": "approval"}}),
    );
    let mend = |needs| command("mend", "true", json!({"rework_only": true, "dependencies": needs}));
    project
        .pipeline(json!([ask, command("a", "false", json!({"retry": retry})), mend(json!(["ask"]))]))
        .run()
        .exits(2)
        .says("this rework needs `ask`");
    add_pipeline(&project, "asks", json!([ask]));
    project
        .pipeline(json!([{"id": "a", "pipeline": "asks", "retry": retry}, mend(json!([]))]))
        .run()
        .exits(2)
        .says("would go past the checks and gates");
    project
        .pipeline(json!([command("a", "false", json!({"retry": retry})), mend(json!(["a"]))]))
        .run()
        .exits(0);
}
