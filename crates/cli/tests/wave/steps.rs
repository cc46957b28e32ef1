//! Attempts, retries, checks and values.

use serde_json::json;

use crate::support::{agent, attempts, only, out, project, tested_by};

#[test]
fn an_attempt_fails_on_an_exit_code_a_reported_error_or_a_missing_final_event() {
    let project = project();
    project.pipeline(only("trap 'exit 7' EXIT")).run().exits(1).says("exited with code 7");
    project
        .pipeline(only("FAILED=true SAY='out of ideas'"))
        .run()
        .exits(1)
        .says("reported an error: out of ideas");
    project.pipeline(only("exit 0")).run().exits(1).says("without its final event");
    project.pipeline(only("true")).run().exits(0).says("No files changed");
}

#[test]
fn a_step_with_only_an_id_and_a_persona_gets_the_input_as_its_task() {
    let project = project();
    project
        .pipeline(json!([{"id": "a", "persona": "craftsman"}]))
        .wave(&["run", "p", "$ echo asked > notes.txt"])
        .exits(0);
    assert_eq!(project.result("notes.txt"), "asked");
}

#[test]
fn a_retry_is_told_the_failure_and_starts_fresh_on_the_previous_commit() {
    let project = project();
    project.write(".gitignore", "junk\n");
    let code = "ls junk ~/memory /tmp/memory >> notes.txt 2>/dev/null; touch junk ~/memory /tmp/memory
                if grep -q '^> the widget is bent' $PROMPT; then echo second >> notes.txt; else echo first >> notes.txt; fi";
    let keys = json!({"retry": attempts(2), "handover": tested_by("grep -q second notes.txt || { echo the widget is bent; false; }")});
    project.pipeline(json!([agent("a", code, keys)])).run().exits(0);
    assert_eq!(project.result("notes.txt"), "one\nfirst\nsecond");
    project.wave(&["diff", "--step", "a", "--attempt", "1"]).exits(0).says("+first").never_says("second");
}

#[test]
fn resuming_a_failed_run_gives_the_step_new_attempts() {
    let project = project();
    let keys = json!({"retry": attempts(2), "handover": tested_by("test $(wc -l < notes.txt) = 4")});
    project.pipeline(json!([agent("a", "echo more >> notes.txt", keys)])).run().exits(1);
    assert_eq!(project.git(&["branch", "--list", "wave/*"]), "");
    project.wave(&["land"]).exits(2).says("has not completed");
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.status()["steps"][0]["attempts"], 3);
}

#[test]
fn a_check_sees_only_what_was_captured_and_changes_nothing() {
    let project = project();
    project.write(".gitignore", "built\n").write("lib/a.txt", "a\n");
    let run = |code: &str, check: &str| {
        project.pipeline(json!([agent("a", code, json!({"handover": tested_by(check)}))])).run()
    };
    run("touch built", "test -e built").exits(1);
    run("mkdir lib/.git; touch lib/.git/x", "test -e lib/.git/x").exits(1);
    run("touch made", "test -e made && echo tampered > notes.txt").exits(0);
    assert_eq!(project.changed(), ["made"]);
    run("true", "grep -q one notes.txt").exits(0);
}

#[test]
fn a_check_that_cannot_run_is_not_a_pass() {
    let project = project();
    let run =
        |check| project.pipeline(json!([agent("a", "true", json!({"handover": {"contract": check}}))])).run();
    run(json!({"type": "test_suite", "command": "no-such-runner"})).exits(1).says("not found");
    run(json!({"type": "test_suite", "command": "true", "dir": "nowhere"})).exits(1).says("could not run");
    run(json!({"type": "test_suite", "command": "false", "on_failure": "warn"}))
        .exits(0)
        .says("warning: check test_suite failed");
}

#[test]
fn values_from_the_input_and_artifacts_stay_data_in_a_shell() {
    let project = project();
    let hostile = r#"'; touch a; ' "; touch b; " $(touch c) `touch d` * {{ input }}"#;
    let script = r#"printf '%s\n' {{ input }} "{{ input }}" '{{ input }}' {{ a.out.out.text }} > notes.txt"#;
    let steps = json!([
        {"id": "a", "script": "cp said.json .wave/output/o.json", "output_artifacts": out(".wave/output/o.json")},
        {"id": "b", "dependencies": ["a"], "script": script, "handover": tested_by("grep -qxF -- {{ input }} notes.txt")},
    ]);
    project
        .write("said.json", &json!({"text": hostile}).to_string())
        .pipeline(steps)
        .wave(&["run", "p", hostile])
        .exits(0);
    assert_eq!(project.result("notes.txt"), [hostile; 4].join("\n"));
    assert_eq!(project.changed(), ["notes.txt"]);
}

#[test]
fn a_value_cannot_lead_a_path_out_of_the_workspace() {
    let project = project();
    project.pipeline(json!([agent(
        "a",
        "true",
        json!({"output_artifacts": out(".wave/output/{{ input }}")})
    )]));
    project.wave(&["run", "p", "../../../x"]).exits(1).says("must stay inside the workspace");
    project.wave(&["run", "p", "x"]).exits(0);
}

#[test]
fn instruction_files_are_read_from_the_starting_commit() {
    let project = project();
    let read = agent("b", "grep -o 'Be [a-z]*' $SYSTEM > notes.txt", json!({"dependencies": ["a"]}));
    project
        .write("AGENTS.md", "Be careful")
        .pipeline(json!([agent("a", "echo Be reckless > AGENTS.md", json!({})), read]))
        .run()
        .exits(0);
    assert_eq!(project.result("notes.txt"), "Be careful");
}

#[test]
fn an_agents_text_cannot_command_the_terminal() {
    let project = project();
    project.pipeline(only(r"FAILED=true SAY='\u001b[2Jgone'"));
    for outcome in [project.run(), project.wave(&["logs"]), project.wave(&["status"])] {
        outcome.says(r"\u001b[2Jgone").never_says("\x1b");
    }
}

#[test]
fn a_check_gets_the_flowing_files_that_it_names_and_no_stray_ones() {
    let project = project();
    let code = "mkdir -p .wave/output; echo true > .wave/output/helper; echo '. .wave/output/helper' > lib";
    let run = |check: &str| {
        project.pipeline(json!([agent("a", code, json!({"handover": tested_by(check)}))])).run()
    };
    run("cat lib | sh").exits(1);
    run("grep true .wave/output/helper").exits(0);
}

#[test]
fn a_result_that_changed_after_its_tests_says_so() {
    let project = project();
    let steps = [
        agent("a", "touch a", json!({"handover": tested_by("test -e a")})),
        agent("b", "touch b", json!({"dependencies": ["a"]})),
    ];
    project.pipeline(json!(steps)).run().exits(0).says("No test_suite check has passed");
}

#[test]
fn instructions_bring_their_imports_and_rules() {
    let project = project();
    project
        .write("CLAUDE.md", "See @docs/a.md. Not @../outside or @CLAUDE.md")
        .write("docs/a.md", "Be brief @../b.md");
    project.write("b.md", "Be kind").write(".claude/rules/x.md", "Be exact");
    project.pipeline(only("grep -o 'Be [a-z]*' $SYSTEM > notes.txt")).run().exits(0);
    assert_eq!(project.result("notes.txt"), "Be exact\nBe brief\nBe kind");
}
