//! Steps that run other steps: called pipelines, branches, loops and copies.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::{add_pipeline, agent, attempts, command, giving, out, project, states, tested_by, with};

fn printing(id: &str, script: &str) -> Value {
    command(id, script, json!({"output_artifacts": [{"name": id, "source": "stdout"}]}))
}

fn after(step: &str, more: Value) -> Value {
    with(json!({"dependencies": [step]}), more)
}

fn collected(project: &Project, step: &str) -> Value {
    serde_json::from_str(&project.artifact(step, "collected-output")).unwrap()
}

#[test]
fn a_called_pipeline_has_its_own_input_and_gets_and_gives_artifacts() {
    let project = project();
    let injected = json!({"inject_artifacts": [{"pipeline": "p", "artifact": "out", "as": "taken"}]});
    let script = r#"cat {{ artifacts.out }} .wave/artifacts/taken > seen; echo '{"said": "{{ input }} {{ env.tone }} {{ pipeline_name }}"}'"#;
    add_pipeline(
        &project,
        "inner",
        json!({
            "steps": [with(printing("first", script), json!({"memory": injected}))],
            "pipeline_outputs": {"words": {"step": "first", "artifact": "first", "field": ".said", "type": "string"}},
        }),
    );
    add_pipeline(&project, "middle", json!([{"id": "deep", "pipeline": "inner", "input": "<{{ input }}>"}]));
    add_pipeline(
        &project,
        "p",
        json!({
            "steps": [
                giving("first", json!({"n": 7})),
                after("first", json!({"id": "call", "pipeline": "middle", "input": "n={{ first.output.n }}", "config": {"env": {"tone": "kind"}}})),
                command("last", "echo \"{{ call.out.words }}\" > said", after("call", json!({}))),
            ],
            "pipeline_outputs": {"n": {"step": "first", "artifact": "out", "field": "n"}},
        }),
    );
    project.commit().run().exits(0).says("call/deep: runs inner");
    assert_eq!(
        (&*project.result("said"), &*project.result("seen")),
        ("<n=7> kind inner", r#"{"n":7}{"n":7}"#)
    );
    assert_eq!(project.status()["outputs"], json!({"n": "7"}));
}

#[test]
fn a_called_pipeline_is_frozen_and_walled_like_its_caller() {
    let project = project();
    add_pipeline(
        &project,
        "inner",
        json!([
            {"id": "ask", "gate": {"type": "approval"}},
            agent("edit", "echo x > allowed; echo x > other", after("ask", json!({"write": ["allowed"]}))),
        ]),
    );
    project.pipeline(json!([{"id": "call", "pipeline": "inner"}])).run().exits(43).says("Gate call/ask");
    add_pipeline(&project, "inner", json!([command("harmless", "true", json!({}))]));
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(1).says("`other` is outside this step's write scope");
}

#[test]
fn retry_and_resume_run_only_the_called_steps_that_failed() {
    let project = project();
    add_pipeline(
        &project,
        "inner",
        json!([
            command("once", "echo x >> once", json!({})),
            command("third", "echo x >> tries; test $(wc -l < tries) = 3", after("once", json!({}))),
        ]),
    );
    project.pipeline(json!([{"id": "call", "pipeline": "inner", "retry": attempts(2), "handover": tested_by("test -e once")}]));
    project.run().exits(1).says("step call/third failed");
    project.wave(&["resume"]).exits(0).says("call: check test_suite passed");
    assert_eq!((&*project.result("once"), &*project.result("tries")), ("x", "x\nx\nx"));
}

#[test]
fn a_call_has_a_time_limit() {
    let project = project();
    add_pipeline(&project, "slow", json!([command("nap", "sleep 600", json!({}))]));
    project
        .pipeline(json!([{"id": "call", "pipeline": "slow", "config": {"timeout": "200ms"}}]))
        .run()
        .exits(1)
        .says("timed out");
    add_pipeline(&project, "slow", json!([{"id": "nap", "gate": {"type": "timer", "timeout": "1h"}}]));
    project.run().exits(1).says("`config.timeout` is used up");
}

#[test]
fn a_branch_runs_the_case_that_matches() {
    let project = project();
    for name in ["small", "large"] {
        add_pipeline(&project, name, json!([command("a", &format!("touch {name}"), json!({}))]));
    }
    let branch = |cases| json!([{"id": "pick", "branch": {"on": "{{ input }}", "cases": cases}}]);
    project.pipeline(branch(json!({"s": "small", "none": "skip", "default": "large"})));
    for (input, changed) in [("s", &["small"][..]), ("other", &["large"]), ("none", &[])] {
        project.wave(&["run", "p", input]).exits(0);
        assert_eq!(project.changed(), changed);
    }
    project
        .pipeline(branch(json!({"s": "small"})))
        .wave(&["run", "p", "m"])
        .exits(1)
        .says("nothing to run for `m`, only for s");
}

#[test]
fn each_item_has_its_own_result_and_a_failed_one_can_be_left_out() {
    let project = project();
    add_pipeline(
        &project,
        "one",
        json!([printing(
            "list",
            r#"touch "{{ input }}"; test "{{ input }}" != bad && echo '["{{ input }}", 1]'"#
        )]),
    );
    let steps = |on_failure| {
        let iterate = json!({"over": "{{ find.out.out.files }}", "mode": "parallel", "max_concurrent": 2, "on_failure": on_failure});
        json!([
            giving("find", json!({"files": [{"name": "a"}, {"name": "bad"}, {"name": "$(b)"}]})),
            after(
                "find",
                json!({"id": "each", "pipeline": "one", "input": "{{ item.name }}", "iterate": iterate})
            ),
            after(
                "each",
                json!({"id": "all", "aggregate": {"from": "{{ each.output }}", "into": ".wave/output/joined.json", "strategy": "merge_arrays"}})
            ),
            command("use", "tr -d ' \\n' < .wave/output/joined.json > joined", after("all", json!({}))),
        ])
    };
    project.pipeline(steps("continue")).run().exits(0);
    assert_eq!(collected(&project, "each"), json!([["a", 1], null, ["$(b)", 1]]));
    assert_eq!(project.result("joined"), r#"["a",1,"$(b)",1]"#);
    assert_eq!(project.changed(), ["$(b)", "a", "joined"]);
    project.pipeline(steps("fail")).run().exits(1).says("each/2/list");
}

#[test]
fn items_in_sequence_build_on_each_other_unless_each_has_a_branch() {
    let project = project();
    project.pipeline(json!([{"id": "each", "pipeline": "one", "input": "{{ item }}", "iterate": {"over": r#"["a", "b"]"#}}]));
    let add = |more| json!([command("add", "echo {{ input }} >> log", more)]);
    add_pipeline(&project, "one", add(json!({})));
    project.commit().run().exits(0);
    assert_eq!(project.result("log"), "a\nb");

    add_pipeline(
        &project,
        "one",
        add(json!({"workspace": {"type": "worktree", "branch": "{{ pipeline_id }}"}})),
    );
    project.commit().run().exits(0);
    let branches = project.status()["branches"].take();
    let logs =
        [0, 1].map(|place| project.git(&["show", &format!("{}:log", branches[place].as_str().unwrap())]));
    assert_eq!(logs, ["a", "b"]);
}

#[test]
fn an_item_may_name_any_valid_pipeline_and_a_list_must_be_one() {
    let project = project();
    add_pipeline(&project, "good", json!([printing("a", "echo fine")]));
    add_pipeline(&project, "broken", json!([{"id": "a", "persona": "nobody"}]));
    project.pipeline(json!([{"id": "each", "pipeline": "{{ item }}", "iterate": {"over": "{{ input }}"}}]));
    project.wave(&["run", "p", r#"["good"]"#]).exits(0);
    assert_eq!(collected(&project, "each"), json!(["fine\n"]));
    project.wave(&["run", "p", "[]"]).exits(0);
    project.wave(&["run", "p", r#"["p"]"#]).exits(1).says("nothing to run for `p`, only for good");
    project.wave(&["run", "p", "good"]).exits(1).says("must be a JSON array");
    project.wave(&["run", "p", &format!("{:?}", [0; 1001])]).exits(1).says("the limit is 1000");
}

#[test]
fn nothing_to_do_for_one_item_does_not_end_the_others() {
    let project = project();
    let contract =
        json!({"contract": {"type": "non_empty_file", "source": "todo", "on_failure": "rejected"}});
    add_pipeline(
        &project,
        "one",
        json!([command("look", "printf \"{{ input }}\" > todo", json!({"handover": contract}))]),
    );
    project.pipeline(json!([{"id": "each", "pipeline": "one", "input": "{{ item }}", "iterate": {"over": r#"["", "b"]"#}}])).run().exits(0);
    assert_eq!(project.result("todo"), "b");
    project
        .pipeline(json!([{"id": "call", "pipeline": "one"}]))
        .wave(&["run", "p"])
        .exits(0)
        .says("Nothing to do");
}

#[test]
fn a_loop_runs_agents_and_commands_until_its_condition_or_its_limit() {
    let project = project();
    let steps = |until| {
        json!([
            giving("goal", json!({"word": "line"})),
            after(
                "goal",
                json!({"id": "rounds", "loop": {"max_iterations": 3, "until": until, "steps": [
                    agent("add", "echo {{ goal.output.word }} {{ iteration }} >> log", json!({})),
                    printing("count", r#"echo "{\"lines\": $(wc -l < log), \"done\": true}""#),
                ]}})
            ),
            command("last", "echo {{ rounds.output.lines }} > lines", after("rounds", json!({}))),
        ])
    };
    for (until, lines) in [
        ("{{ count.output.done }}", "1"),
        ("{{ rounds.output.lines == '2' }}", "2"),
        ("{{ count.output.lines }} != 1", "2"),
    ] {
        project.pipeline(steps(until)).run().exits(0).never_says("warning");
        assert_eq!(project.result("lines"), lines, "{until}");
    }
    project
        .pipeline(steps("{{ count.output.lines == 9 }}"))
        .run()
        .exits(0)
        .says("`until` is not met after 3 rounds: it is `3`");
    assert_eq!(project.result("log"), "line 0\nline 1\nline 2");
}

#[test]
fn a_matrix_gives_each_item_its_own_workspace_after_those_that_it_needs() {
    let project = project();
    let tasks = r#"{"tasks": [{"id": "c", "after": ["a"]}, {"id": "a"}, {"id": "b"}]}"#;
    let matrix = json!({"type": "matrix", "items_source": "plan/.wave/output/tasks.json", "item_key": "tasks", "item_id_key": "id", "dependency_key": "after"});
    let steps = |code| {
        json!([
            command("plan", &format!("echo '{tasks}' > .wave/output/tasks.json"), json!({})),
            agent("work", code, json!({"strategy": matrix})),
        ])
    };
    project
        .pipeline(steps("echo saw $(ls *.out 2>/dev/null) > seen; mv seen {{ task.id }}.out"))
        .run()
        .exits(0);
    assert_eq!(["a", "b", "c"].map(|id| project.result(&format!("{id}.out"))), ["saw", "saw", "saw a.out"]);

    project.pipeline(steps("test {{ task.id }} != a || FAILED=true")).run().exits(1);
    assert_eq!(states(&project), "plan=completed work=failed work/a=failed work/c=skipped work/b=completed");
}

#[test]
fn stacked_items_put_each_branch_on_those_that_it_needs() {
    let project = project();
    add_pipeline(
        &project,
        "one",
        json!([command(
            "a",
            "touch {{ input }}",
            json!({"workspace": {"type": "worktree", "branch": "{{ pipeline_id }}"}})
        )]),
    );
    project.write("tasks.json", r#"[{"id": "x"}, {"id": "y", "after": ["x"]}]"#);
    for (stacked, changed) in [(true, &["x", "y"][..]), (false, &["y"])] {
        let matrix = json!({
            "type": "matrix", "items_source": "tasks.json", "child_pipeline": "one", "input_template": "{{.id}}",
            "item_id_key": "id", "dependency_key": "after", "stacked": stacked,
        });
        project.pipeline(json!([{"id": "work", "strategy": matrix}])).run().exits(0);
        assert_eq!(project.changed(), changed);
    }
}

#[test]
fn concurrency_runs_copies_that_must_all_pass() {
    let project = project();
    let copies = |code| {
        json!([agent("a", code, json!({"concurrency": 3, "output_artifacts": out(".wave/output/n")}))])
    };
    project.pipeline(copies("echo {{ item }} > .wave/output/n")).run().exits(0);
    assert_eq!(collected(&project, "a"), json!([1, 2, 3]));
    project.pipeline(copies("test {{ item }} != 2 || FAILED=true")).run().exits(1);
}

#[test]
fn work_sent_back_to_a_call_reaches_its_agents_with_the_note() {
    let project = project();
    add_pipeline(&project, "inner", json!([agent("a", "echo x >> log", json!({}))]));
    project.pipeline(json!([{"id": "call", "pipeline": "inner"}, after("call", json!({"id": "ask", "gate": {"type": "approval"}}))])).run().exits(43);
    project.wave(&["send-back", "--note", "once more"]).exits(0);
    project.wave(&["resume"]).exits(43);
    assert!(project.sh("cat .git/wave/runs/*/steps/call#2/a@1.1/prompt.md").contains("> once more"));
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.result("log"), "x\nx");
}

fn branch_for_each_item(project: &Project, more: Value) -> Value {
    let workspace = json!({"workspace": {"type": "worktree", "branch": "{{ pipeline_id }}"}});
    add_pipeline(project, "one", json!([agent("add", "echo x >> {{ input }}", workspace)]));
    with(
        json!({"id": "each", "pipeline": "one", "input": "{{ item }}", "iterate": {"over": r#"["a", "b"]"#, "mode": "parallel"}}),
        more,
    )
}

fn on_each_branch(project: &Project, file: impl Fn(usize) -> &'static str) -> Vec<String> {
    let branches = project.status()["branches"].take();
    let branches = branches.as_array().unwrap().iter().map(|branch| branch.as_str().unwrap());
    branches
        .enumerate()
        .map(|(place, branch)| project.git(&["show", &format!("{branch}:{}", file(place))]))
        .collect()
}

#[test]
fn items_own_branches_are_shown_at_a_gate_and_survive_a_send_back_and_a_fork() {
    let project = project();
    let each = branch_for_each_item(&project, json!({}));
    project.pipeline(json!([each, after("each", json!({"id": "ask", "gate": {"type": "approval"}}))]));
    project.run().exits(43).says("-each-1, as commit").says("-each-2, as commit");
    assert_eq!(project.changed(), ["a", "b"]);
    project.wave(&["send-back", "--note", "more"]).exits(0);
    project.wave(&["resume"]).exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(on_each_branch(&project, |place| ["a", "b"][place]), ["x\nx", "x\nx"]);

    project.wave(&["fork", "--from-step", "ask"]).exits(43);
    assert_eq!(project.changed(), ["a", "b"]);
}

#[test]
fn a_test_on_copies_runs_on_each_branch_and_with_each_ones_values() {
    let project = project();
    project
        .pipeline(json!([branch_for_each_item(&project, json!({"handover": tested_by("test ! -e a")}))]))
        .run()
        .exits(1);

    let copies = |more| {
        json!([command(
            "each",
            "echo {{ item }} > {{ item }}",
            with(json!({"iterate": {"over": r#"["a", "b"]"#, "mode": "parallel"}}), more)
        )])
    };
    project
        .pipeline(copies(json!({"handover": tested_by("test -e {{ item }}")})))
        .run()
        .exits(0)
        .says("+merge: check test_suite passed");
    project
        .pipeline(copies(json!({"workspace": {"type": "worktree", "branch": "for-{{ item }}"}})))
        .run()
        .exits(0);
    assert_eq!(project.status()["branches"], json!(["for-a", "for-b"]));
}

#[test]
fn nothing_to_do_in_a_later_round_ends_the_loop_and_keeps_its_work() {
    let project = project();
    let contract =
        json!({"contract": {"type": "test_suite", "command": "test ! -e fixed", "on_failure": "rejected"}});
    let steps = json!([
        command("look", "true", json!({"handover": contract})),
        command("fix", "echo x >> fixed", json!({}))
    ]);
    project.pipeline(json!([{"id": "rounds", "loop": {"max_iterations": 3, "steps": steps}}])).run().exits(0);
    assert_eq!(project.result("fixed"), "x");
}

#[test]
fn a_fork_does_not_take_over_a_call_whose_checks_have_changed() {
    let project = project();
    add_pipeline(&project, "inner", json!([command("a", "touch a", json!({}))]));
    project
        .pipeline(
            json!([{"id": "call", "pipeline": "inner"}, command("z", "true", after("call", json!({})))]),
        )
        .run()
        .exits(0);
    project.wave(&["fork", "--from-step", "z"]).exits(0).says("call: its work is taken over");
    add_pipeline(
        &project,
        "inner",
        json!([command("a", "touch a", json!({"handover": tested_by("test ! -e a")}))]),
    );
    project.wave(&["fork", "--from-step", "z"]).exits(1);
}
