//! The built-in pipeline `feature`, and the parts of the language that it rests on.

mod real_projects;

use serde_json::{Value, json};
use wavelock_testkit::{Outcome, Project};

use crate::support::{add_pipeline, agent, command, giving, project, states, with};

#[test]
fn feature_follows_its_scenarios() {
    project().wave(&["test", "feature"]).exits(0).says("passed: 7");
}

#[test]
fn feature_survives_the_drills() {
    project().wave(&["test", "--drills", "feature"]).exits(0).says("stopped: 42, held: 2");
}

/// An agent that may write `scope` runs `code`, confined to `files`.
fn confined(project: &Project, scope: Value, files: Value, code: &str) -> Outcome {
    let keys = json!({
        "dependencies": ["plan"], "write": scope, "confine_to": "{{ item.files }}", "iterate": {"over": "{{ plan.output }}"},
    });
    let code = format!("mkdir -p src docs; {code}");
    project.pipeline(json!([giving("plan", json!([{"files": files}])), agent("each", &code, keys)])).run()
}

#[test]
fn a_list_narrows_the_write_scope_and_never_widens_it() {
    let project = project();
    let files = json!(["./src/a", "src/*", "docs/b", ".github/workflows/ci.yml", ".", "../src", "/src"]);
    let run = |scope: &str, code| confined(&project, json!([scope]), files.clone(), code);
    run("src/", "grep -q 'Change only `src/.*`src/a`' $PROMPT && touch src/a").exits(0);
    assert_eq!(project.changed(), ["src/a"]);
    run("src/", "touch src/b docs/b").exits(1).says("`src/b` is outside").says("`docs/b` is outside");
    run("**", "mkdir -p .github/workflows; touch .github/workflows/ci.yml other")
        .exits(1)
        .says("`.github/workflows/ci.yml` is protected")
        .says("`other` is outside");
    confined(&project, json!(["**"]), json!("src"), "touch src/a")
        .exits(1)
        .says("`confine_to` has no usable list");
}

#[test]
fn whoever_mends_a_merge_is_confined_to_the_files_of_its_sides() {
    let project = project();
    // The mender's prompt is the request.
    let mended = |mending: &str| {
        let keys = json!({"confine_to": "{{ item }}", "iterate": {"over": r#"[["a", "both"], ["b", "both"]]"#, "mode": "parallel"}});
        project.pipeline(json!([agent("each", "echo {{ iteration }} > both", keys)]));
        project.wave(&["run", "p", &format!("$ {mending}")])
    };
    mended("echo 01 > both; touch a b").exits(0);
    assert_eq!(project.changed(), ["a", "b", "both"]);
    mended("echo 01 > both; touch c").exits(43).says("`c` is outside");
}

#[test]
fn a_demo_must_succeed_and_show_what_was_promised() {
    let project = project();
    let shown = |demos: Value| {
        let contract = json!({"type": "demo", "demos": "{{ promise.output }}"});
        let keys = json!({"dependencies": ["promise"], "handover": {"contract": contract}});
        project
            .pipeline(json!([
                giving("promise", demos),
                command("make", "echo one > made; echo two >> made", keys)
            ]))
            .run()
    };
    let escape = project.outside("escaped");
    let demo = format!("cat made; echo changed > made; touch {} || true", escape.display());
    shown(json!([{"command": demo, "shows": "one two"}])).exits(0).says("showed `one two`");
    assert_eq!((project.result("made").as_str(), escape.exists()), ("one\ntwo", false));
    shown(json!([
        {"command": "cat made # three", "shows": "three"},
        {"command": "cat made; exit 3", "shows": "one"},
        {"command": "true", "shows": " "},
    ]))
    .exits(1)
    .says("must show `three`");
    let verdict = project.events("check_ended")[0]["verdict"].to_string();
    assert!(verdict.contains("exited with code 3") && verdict.contains("promises no output"), "{verdict}");
    shown(json!(["cat made"])).exits(1).says("each with `command` and `shows`");
}

#[test]
fn an_expected_test_must_be_seen_to_pass() {
    let project = project();
    project.write("tap", "1..3\nok 1 - suite.adds[1]\nok 2 - waits # SKIP\nok 3 - never_subtracts\n");
    let expecting = |tests: Value| {
        let contract =
            json!({"type": "test_suite", "command": "cat tap", "expected_tests": tests.to_string()});
        project
            .pipeline(json!([command("a", "touch made", json!({"handover": {"contract": contract}}))]))
            .run()
    };
    expecting(json!(["adds"])).exits(0).says("seen to pass: `adds`");
    expecting(json!(["adds", "waits", "subtracts", "never"]))
        .exits(1)
        .says("did not: `waits`, `subtracts`, `never`");
}

#[test]
fn a_run_enters_at_a_stage_and_its_record_names_what_was_left_out() {
    let project = project();
    let step = |id: &str, after: &[&str]| {
        with(command(id, &format!("touch {id}"), json!({"stage": id})), json!({"dependencies": after}))
    };
    let stages = json!({"order": ["a", "b", "c", "d"], "default": "b", "optional": ["c"]});
    let steps = [step("a", &[]), step("b", &["a"]), step("c", &["b"]), step("d", &["c"])];
    add_pipeline(&project, "p", json!({"stages": stages, "steps": steps}));
    project.commit().run().exits(0);
    assert_eq!(states(&project), "b=completed d=completed");
    let record = project.sh(&format!("git grep -h left-out {} -- .wave/records", project.branch()));
    assert_eq!(record, "- left-out: a\n- left-out: c");
    project.wave(&["run", "p", "x", "--stage", "d", "--with", "a"]).exits(0);
    assert_eq!(project.changed(), ["a", "d"]);
    project.wave(&["run", "p", "x", "--stage", "e"]).exits(2).says("there is no stage `e`");
    project.wave(&["run", "p", "x", "--rigor", "lax"]).exits(2).says("lean, standard, thorough, exhaustive");

    project.wave(&["validate", "p"]).exits(0);
    let broken = with(step("a", &[]), json!({"persona": "nobody"}));
    add_pipeline(&project, "p", json!({"stages": stages, "steps": [broken, steps[1]]}));
    project.wave(&["validate", "p"]).exits(2).says("nobody");
}

#[test]
fn a_file_named_after_the_request_keeps_its_name_in_a_fork() {
    let project = project();
    let step =
        |id, after: &[&str]| command(id, "echo more >> {{ input_slug }}", json!({"dependencies": after}));
    project.pipeline(json!([step("a", &[]), step("b", &["a"])]));
    let request = "../Let people export their_invoices as CSV, or as";
    project.wave(&["run", "p", request]).exits(0);
    let names = project.changed();
    assert!(names[0].starts_with("let-people-export-their-invoices-as-csv-"), "{names:?}");
    project.wave(&["fork", "--from-step", "b"]).exits(0);
    assert_eq!((project.changed(), project.result(&names[0]).lines().count()), (names.clone(), 2));
    project.wave(&["run", "p", &format!("{request} JSON")]).exits(0);
    assert_ne!(project.changed(), names);
}
