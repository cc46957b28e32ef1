//! `wave continue`.

use serde_json::json;
use wavelock_testkit::Project;

use crate::support::{agent, project, tested_by};

fn finished() -> Project {
    let project = project();
    project.write("check.sh", "! grep -rq broken --include='*.txt' .\n").pipeline(json!([
        agent("plan", "echo x >> planned.txt", json!({})),
        agent("make", "echo more >> made.txt; sed -i '/^[<=>]/d' made.txt", json!({"dependencies": ["plan"], "handover": tested_by("sh check.sh")})),
        {"id": "ask", "dependencies": ["make"], "gate": {"type": "approval"}},
    ])).run().exits(43);
    approve(&project);
    project
}

fn approve(project: &Project) {
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
}

fn commit_on(project: &Project, branch: &str, code: &str) {
    project.sh(&format!(
        "git checkout -q {branch}; {code}; git add -A; git commit -qm 'By hand'; git checkout -q main"
    ));
}

#[test]
fn it_picks_up_a_persons_commits_and_a_moved_base_and_asks_again() {
    let project = finished();
    let (branch, id) = (project.branch(), project.status()["run_id"].as_str().unwrap().to_string());
    commit_on(&project, &branch, "echo mine > own.txt");
    let own = project.git(&["rev-parse", &branch]);
    commit_on(&project, "main", "echo later > notes.txt; wave trust add");

    project
        .wave(&["continue", &id, "say it twice"])
        .exits(43)
        .says("check test_suite passed")
        .never_says("plan: started");
    project.wave(&["land"]).exits(2).says("the gate `ask` is open");
    approve(&project);
    assert_eq!(project.branch(), branch);
    project.git(&["merge-base", "--is-ancestor", &own, &branch]);
    assert_eq!(
        ["made.txt", "own.txt", "notes.txt", "planned.txt"].map(|file| project.result(file)),
        ["more\nmore", "mine", "later", "x"]
    );
    assert_eq!(project.changed(), ["made.txt", "own.txt", "planned.txt"]);

    let before = project.git(&["rev-parse", "main"]);
    project.wave(&["land"]).exits(0);
    project.wave(&["why", "made.txt"]).exits(0).says("the request").says("say it twice");
    project.wave(&["verify", &format!("{before}..main")]).exits(0);
}

#[test]
fn a_persons_commit_and_a_moved_base_are_checked_too() {
    for on_base in [false, true] {
        let project = finished();
        commit_on(&project, &if on_base { "main".into() } else { project.branch() }, "echo broken > own.txt");
        project.wave(&["continue", "more"]).exits(1).says("test_suite failed");
        project.wave(&["land"]).exits(2);
    }
}

#[test]
fn the_agent_resolves_a_conflict_with_the_moved_base() {
    let project = finished();
    commit_on(&project, "main", "echo theirs > made.txt");
    project.wave(&["continue", "more"]).exits(43);
    approve(&project);
    assert_eq!(project.result("made.txt"), "more\ntheirs\nmore");
}

#[test]
fn a_landed_run_goes_on_from_the_branch_that_it_landed_in() {
    let project = finished();
    project.wave(&["land"]).exits(0);
    let record = project.sh("cat .wave/records/*");
    project.wave(&["continue", "more", "--to", "plan"]).exits(43);
    approve(&project);
    project.wave(&["land"]).exits(0);
    assert_eq!([project.read("planned.txt"), project.read("made.txt")], ["x\nx\n", "more\nmore\n"]);
    assert!(project.sh("cat .wave/records/*").contains(&record), "a record that has shipped stays as it is");
}

#[test]
fn uncommitted_work_at_the_start_stays_out_once_the_base_has_moved() {
    let project = project();
    project
        .pipeline(json!([agent("make", "echo more >> made.txt", json!({}))]))
        .write("draft.txt", "private\n")
        .run()
        .exits(0);
    project.sh("rm draft.txt; echo later > notes.txt; git commit -qam Later");
    project.wave(&["continue", "more"]).exits(0);
    assert_eq!(project.git(&["log", "--format=%h", &project.branch(), "--", "draft.txt"]), "");
    assert_eq!((&*project.result("made.txt"), &*project.result("notes.txt")), ("more\nmore", "later"));
}

#[test]
fn only_a_finished_run_goes_on_and_only_with_a_note() {
    let project = finished();
    project
        .wave(&["continue", project.status()["run_id"].as_str().unwrap()])
        .exits(2)
        .says("the note is missing");
    project.wave(&["continue", "more", "--to", "ask"]).exits(2).says("the note can go to: plan, make");
    project.run().exits(43);
    project.wave(&["continue", "more"]).exits(2).says("wave send-back");
}

#[test]
fn a_base_that_was_amended_or_has_the_result_squashed_into_it_is_followed() {
    let project = finished();
    project.sh("echo amended > notes.txt; git commit -qa --amend --no-edit");
    project.wave(&["continue", "more"]).exits(43).says("Note from Test User");
    approve(&project);
    assert_eq!(project.result("notes.txt"), "amended");

    project.sh(&format!(
        "git merge -q --squash {}; git commit -qm Squashed; echo edited > made.txt; git commit -qam Edited",
        project.branch()
    ));
    project.wave(&["continue", "more"]).exits(43).never_says("conflict");
    approve(&project);
    assert_eq!(project.result("made.txt"), "edited\nmore");
}

#[test]
fn the_checks_of_steps_that_do_not_run_again_are_made_again() {
    let project = project();
    project
        .pipeline(json!([
            agent("first", "touch first", json!({"handover": tested_by("test ! -e broken")})),
            agent("last", "echo more >> last", json!({"dependencies": ["first"]})),
        ]))
        .run()
        .exits(0);
    project.wave(&["continue", "more"]).exits(0).says("+final: check test_suite passed");
    commit_on(&project, &project.branch(), "touch broken");
    project.wave(&["continue", "more"]).exits(43).says("test_suite failed");
}

#[test]
fn the_note_goes_to_an_agent_that_may_write_even_if_nothing_changed() {
    let project = project();
    let review = agent("review", "true", json!({"persona": "auditor", "dependencies": ["make"]}));
    project.pipeline(json!([agent("make", "true", json!({})), review])).run().exits(0);
    project.wave(&["continue", "more"]).exits(0).says("asks make for more");
}
