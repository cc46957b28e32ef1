//! Human gates, holds and exceptions.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use wavelock_testkit::{Outcome, Project};

use crate::support::{BROKER, agent, giving, http, project, tested_by};

const MAKE: &str =
    "if grep -q '^> use capitals' $PROMPT; then echo TWO > notes.txt; else echo two > notes.txt; fi";

fn gated(gate: Value) -> Project {
    let project = project();
    let make = agent("make", MAKE, json!({"handover": tested_by("test -s notes.txt")}));
    project.pipeline(json!([make, {"id": "ship", "dependencies": ["make"], "gate": gate}, {"id": "after", "dependencies": ["ship"], "script": "touch later"}]));
    project
}

fn plain_gate() -> Value {
    json!({"type": "approval", "message": "Ship {{ input }}?", "timeout": "1ms"})
}

fn with_choices(more: Value) -> Value {
    let choices = json!([{"key": "y", "label": "Ship"}, {"key": "r", "label": "Redo", "target": "make"}, {"key": "n", "label": "Stop", "target": "_fail"}]);
    let mut gate = json!({"type": "approval", "choices": choices});
    gate.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    gate
}

fn on_a_terminal(project: &Project, command: &str, typed: &str) -> Outcome {
    let mut run = project
        .command("script")
        .args(["-qec", command, "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = run.stdin.take().unwrap();
    keyboard.write_all(typed.as_bytes()).unwrap();
    run.wait_with_output().unwrap().into()
}

#[test]
fn a_gate_parks_until_a_person_approves_and_later_changes_are_listed() {
    let project = gated(plain_gate());
    project
        .run()
        .exits(43)
        .says("Ship the request?")
        .says("test_suite passed")
        .says("notes.txt")
        .says("wave approve");
    // Neither its timeout nor a flag opens a gate that declares no default.
    project.wave(&["run", "p", "the request", "--auto-approve"]).exits(43);
    project.wave(&["resume"]).exits(43);
    project.wave(&["land"]).exits(2);
    project.wave(&["approve", "--commit", "0000000"]).exits(2).says("the work is now commit");
    assert_eq!(project.git(&["branch", "--list", "wave/*"]), "");

    project.wave(&["approve", "--note", "fine"]).exits(0).says("wave resume");
    project.wave(&["approve"]).exits(2);
    project.wave(&["resume"]).exits(0).says("not approved: later");
    let witness = &project.events("answered")[0]["witness"];
    assert!(
        witness["by"] == "Test User <user@example.invalid>" && witness["automatic"] == false,
        "{witness}"
    );
    assert!(witness["shown"].as_str().unwrap().contains("test_suite passed"));
}

#[test]
fn a_rejection_is_final() {
    let project = gated(plain_gate());
    project.run().exits(43);
    project.wave(&["reject", "--reason", "not wanted"]).exits(0);
    project.wave(&["approve"]).exits(2);
    project.wave(&["resume"]).exits(42);
    project.wave(&["logs"]).says("rejected by Test User").says("not wanted").never_says("after:");
}

#[test]
fn work_that_is_sent_back_is_checked_and_shown_again() {
    let project = gated(plain_gate());
    project.run().exits(43);
    project.wave(&["send-back", "--note", "x", "--to", "after"]).exits(2).says("it can go back to: make");
    project.wave(&["send-back", "--note", "use capitals"]).exits(0);
    project.wave(&["resume"]).exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!((project.result("notes.txt"), project.events("check_ended").len()), ("TWO".into(), 2));
}

#[test]
fn rework_before_a_gate_voids_its_approval() {
    let project = project();
    let gate = |id: &str, after: &str| json!({"id": id, "dependencies": [after], "gate": plain_gate()});
    project
        .pipeline(json!([agent("make", MAKE, json!({})), gate("first", "make"), gate("second", "first")]))
        .run()
        .exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(43).says("Gate second");
    project.wave(&["send-back", "--note", "use capitals"]).exits(0);
    project.wave(&["resume"]).exits(43).says("Gate first");
}

#[test]
fn choices_lead_on_back_or_to_the_end() {
    let project = gated(with_choices(json!({})));
    project.run().exits(43);
    project.wave(&["approve", "--choice", "z"]).exits(2).says("y (Ship)");
    project.wave(&["approve", "--choice", "r"]).exits(0).says("Sent back to make");
    project.wave(&["resume"]).exits(43);
    project.wave(&["approve", "--choice", "n"]).exits(0);
    project.wave(&["resume"]).exits(42);
}

#[test]
fn on_a_terminal_the_diff_and_the_evidence_are_shown_and_the_person_is_asked() {
    let project = gated(plain_gate());
    on_a_terminal(&project, "wave run p x", "later\n").exits(43).says("+two").says("Cost so far: $0.25");
    on_a_terminal(&project, "wave resume", "send\nuse capitals\napprove\n").exits(0).says("+TWO");
    on_a_terminal(&project, "wave run p x", "reject\nno\n").exits(42);
}

#[test]
fn no_step_can_approve() {
    let project = project();
    let tries = format!(
        "wave approve; /run/wave/wave approve; script -qec 'wave resume' /dev/null; {}; echo approved > .git/wave; sleep 0.3",
        http(BROKER, "POST /wave/approve", "{}")
    );
    project
        .pipeline(json!([{"id": "ship", "gate": plain_gate()}, agent("beside", &tries, json!({}))]))
        .run()
        .exits(43);
    assert_eq!(project.events("answered").len(), 0);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
}

#[test]
fn a_protected_file_that_a_step_names_is_held_and_no_automatic_gate_releases_it() {
    let project = project();
    project.write(".github/workflows/ci.yml", "old\n").write(".github/workflows/release.yml", "old\n");
    let run = |code: &str, gate: Value, flags: &[&str]| {
        let make = agent("make", code, json!({"write": [".github/workflows/ci.yml", "notes.txt"]}));
        project
            .pipeline(json!([make, {"id": "ship", "dependencies": ["make"], "gate": gate}]))
            .wave(&[&["run", "p"], flags].concat())
    };
    let automatic = || json!({"type": "approval", "auto": true});
    run("echo two > notes.txt", automatic(), &[]).exits(0).says("approved automatically");
    run("echo new > .github/workflows/release.yml", automatic(), &[]).exits(1).says("is protected");

    let edit = "echo new > .github/workflows/ci.yml";
    run(edit, automatic(), &[]).exits(43).says("HELD from make, protected files");
    run(edit, with_choices(json!({"default": "y"})), &["--auto-approve"])
        .exits(43)
        .says("approved automatically")
        .says("wrote .github/workflows/ci.yml");
    project.wave(&["land"]).exits(2);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.result(".github/workflows/ci.yml"), "new");

    // A person at a gate has seen the hold, and is not asked twice.
    run(edit, plain_gate(), &[]).exits(43).says("HELD");
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
}

#[test]
fn an_exception_is_held_listed_and_gone_in_the_next_run() {
    let project = project();
    let run = |code: &str, more: Value| project.pipeline(json!([agent("make", code, more)])).run();
    let asking =
        |path: &str| format!("echo '{path}: the docs quote it' >> /run/wave/exceptions; echo two > {path}");
    let scoped = || json!({"write": ["docs/"], "permissions": {"deny": ["Write(never)"]}});
    run(&asking("never"), scoped()).exits(1).says("deny rule");
    run(&asking("wave.yaml"), scoped()).exits(1).says("is protected");
    run(&asking("notes.txt"), json!({"persona": "auditor"})).exits(1).says("outside this step's write scope");

    run(&asking("notes.txt"), scoped()).exits(43).says("wrote notes.txt, because: the docs quote it");
    project.wave(&["exceptions"]).exits(0).says("No exception");
    project.wave(&["send-back", "--note", "are you sure?"]).exits(0);
    project.wave(&["resume"]).exits(43).says("HELD");
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.wave(&["exceptions"]).exits(0).says("Test User").says("the docs quote it");
    run("echo two > notes.txt", scoped()).exits(1);
}

#[test]
fn skipping_a_failed_step_does_not_skip_the_gate_after_it() {
    let project = project();
    let run = |lint: &str| {
        let lint =
            json!({"id": "lint", "dependencies": ["make"], "script": lint, "retry": {"on_failure": "skip"}});
        project.pipeline(json!([agent("make", MAKE, json!({})), lint, {"id": "ship", "dependencies": ["lint"], "gate": plain_gate()}])).run()
    };
    run("test -e tried || { touch tried; false; }").exits(1).says("A gate was never reached");
    project.wave(&["resume"]).exits(43);
    run("true").exits(43);
}

#[test]
fn the_diff_at_a_gate_is_the_work_at_that_gate() {
    let project = project();
    let beside = json!({"id": "beside", "dependencies": ["make"], "script": "touch later"});
    project.pipeline(json!([agent("make", MAKE, json!({})), {"id": "ship", "dependencies": ["make"], "gate": plain_gate()}, beside]));
    project.run().exits(43);
    assert_eq!(project.changed(), ["notes.txt"]);
}

#[test]
fn the_record_of_each_branch_has_its_reviews_and_exceptions_and_verifies() {
    let project = project();
    project.wave(&["trust", "add"]).exits(0);
    let on = |branch: &str| json!({"type": "worktree", "branch": branch});
    let review = json!({"persona": "reviewer", "criteria": r#"$ SAY='{\"verdict\": \"pass\", \"summary\": \"tidy\"}'"#});
    let asking = "echo 'notes.txt: it is stale' >> /run/wave/exceptions; echo two > notes.txt";
    let second = agent("b", asking, json!({"workspace": on("second"), "write": ["docs/"], "review": review}));
    project
        .pipeline(json!([agent("a", "touch a", json!({"workspace": on("first")})), second]))
        .run()
        .exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    let record = project.sh("git show second:$(git diff --name-only main second -- .wave/records)");
    assert!(
        record.contains("reviewer passed it: tidy") && record.contains("because: it is stale"),
        "{record}"
    );
    for branch in ["first", "second"] {
        project.wave(&["verify", &format!("main..{branch}")]).exits(0);
    }
}

#[test]
fn a_gate_shows_a_list_of_texts_as_lines() {
    let project = project();
    let found = giving("look", json!({"risks": [], "questions": ["Which region?", "By when?"]}));
    let message = "Risks: {{ look.output.risks }}. Questions: {{ look.output.questions }}";
    let ship =
        json!({"id": "ship", "dependencies": ["look"], "gate": {"type": "approval", "message": message}});
    let asked = project.pipeline(json!([found, ship])).run().exits(43);
    asked.says("Risks: none.").says("- Which region?\n").says("- By when?\n");
}
