//! Detached runs, and batches.

use std::process::Child;

use serde_json::{Value, json};
use wavelock_testkit::forge::MockForge;
use wavelock_testkit::{Outcome, Project, eventually, is_running};

use crate::support::{agent, project, unique_nap};

const BATCH: [&str; 5] = ["run", "p", "--continuous", "--source", "file:../items"];

/// Each item is shell code for the stand-in agent.
fn with_items(items: &str) -> Project {
    let project = project();
    project.write_at(&project.outside("home/items"), items);
    project.pipeline(json!([agent("a", "{{ input }}", json!({}))]));
    project
}

fn batch(project: &Project, more: &[&str]) -> Outcome {
    project.wave(&[&BATCH, more].concat())
}

fn summary(project: &Project) -> Value {
    project.wave(&["status", "--json"]).exits(0).json()["batch"].take()
}

fn of_items(project: &Project, field: &str) -> Vec<String> {
    let items = summary(project)["items"].take();
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default().into()).collect()
}

/// Shell code that goes on once the test has called `release`, or has ended.
fn held(project: &Project, nap: &str) -> String {
    let bin = project.outside("bin").display().to_string();
    format!("sleep {nap} & until test -e {bin}/go || ! test -e {bin}/wave; do sleep 0.05; done")
}

fn release(project: &Project) {
    project.write_at(&project.outside("bin/go"), "");
}

/// Starts a batch of three, and waits until the second is at work.
fn stuck_batch(nap: &str) -> (Project, Child) {
    let project = with_items("");
    let items = format!("touch one\n{}; touch two\ntouch three\n", held(&project, nap));
    project.write_at(&project.outside("home/items"), &items);
    let child = project.spawn(&BATCH);
    eventually("the second item works", || is_running(nap));
    (project, child)
}

#[test]
fn a_detached_run_outlives_its_terminal_and_takes_a_workers_place() {
    let (project, nap) = (with_items(""), unique_nap());
    project.write("wave.yaml", "runtime: {max_concurrent_workers: 1}").commit();
    project.wave(&["run", "q", "--detach"]).exits(2).says("no pipeline `q`");
    project.wave(&["run", "p", "--detach", "--base", "nowhere"]).exits(2).says("names no commit");

    // The shell leads a session, and hangs up on all in its group as a closing terminal does.
    let code = r#"wave run p "$0" --detach; kill -HUP 0"#;
    let task = held(&project, &nap) + "; touch made";
    let output = project.command("setsid").args(["-w", "sh", "-c", code, &task]).output().unwrap();
    let id = Outcome::from(output).stdout.trim().to_string();
    eventually("the step works", || is_running(&nap));
    assert_eq!(
        (project.status()["run_id"].take(), project.status()["status"].take()),
        (json!(id), json!("running"))
    );
    project.wave(&["do", "more", "--detach"]).exits(2).says("max_concurrent_workers");
    project.wave(&["run", "p", "true"]).exits(0);
    project.wave(&["status"]).says("Also at work").says(&id);

    let follower = project.spawn(&["logs", &id, "--follow"]);
    release(&project);
    Outcome::from(follower.wait_with_output().unwrap()).exits(0).says("run completed");
    project.git(&["cat-file", "-e", &format!("wave/{id}:made")]);

    let mut second = Value::Null;
    eventually("the place is free", || {
        let outcome = project.wave(&["run", "p", &format!("sleep {nap}"), "--detach", "--json"]);
        second = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        outcome.code == Some(0)
    });
    eventually("the second run works", || is_running(&nap));
    project.wave(&["cancel", second["run_id"].as_str().unwrap(), "-f"]).exits(0).says("cancelled");
    assert!(!is_running(&nap));
}

#[test]
fn a_failure_or_a_limit_stops_only_its_item_and_no_item_is_done_twice() {
    let items = "\u{feff}# tonight\r\ntouch one \r\n\r\nexit 1\r\ntouch one\r\ntouch two\r\n";
    let project = with_items(items);
    let steps =
        json!([agent("a", "{{ input }}", json!({})), agent("b", "true", json!({"dependencies": ["a"]}))]);
    project.pipeline(steps);
    batch(&project, &["--dry-run"]).exits(0).says("3 items to do");
    batch(&project, &["--mock", "--max-iterations", "1"]).exits(0).says("1 completed, 2 not started");

    // A step costs $0.25, so the budget would not last if it were shared.
    batch(&project, &["--on-failure", "halt", "--budget", "0.3"]).exits(1).says("an item failed");
    assert_eq!(of_items(&project, "status"), ["completed", "failed"]);
    batch(&project, &["--budget", "0.2"]).exits(1);
    assert_eq!(of_items(&project, "status"), ["completed", "failed", "waiting"]);
    let ids = of_items(&project, "run_id");
    batch(&project, &[]).exits(1).says("0 of 3 to do");
    (project.wave(&["status"]).exits(0))
        .says("3 items: 1 completed, 1 failed, 1 waiting")
        .says(&format!("wave land {}", ids[0]))
        .says(&format!("wave resume {}`", ids[1]))
        .says(&format!("wave resume {} --budget", ids[2]));

    batch(&project, &["--redo", "--jobs", "3"]).exits(1);
    assert_eq!(of_items(&project, "status"), ["completed", "failed", "completed"]);
    let branches = of_items(&project, "branch");
    for (branch, made) in [(&branches[0], "one"), (&branches[2], "two")] {
        assert_eq!(project.git(&["diff", "--name-only", "main", branch, "--", ":!.wave"]), made);
    }
}

#[test]
fn after_a_crash_a_batch_goes_on_with_its_plan_and_its_starting_commit() {
    let nap = unique_nap();
    let (project, mut child) = stuck_batch(&nap);
    batch(&project, &[]).exits(2).says("still running");
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("the step is gone", || !is_running(&nap));
    assert_eq!(of_items(&project, "status"), ["completed", "interrupted"]);
    let ids = of_items(&project, "run_id");

    release(&project);
    project.write("notes.txt", "later\n").pipeline(json!([agent("a", "exit 1", json!({}))]));
    batch(&project, &[]).exits(0).says("3 completed");
    assert_eq!(of_items(&project, "run_id")[..2], ids);
    assert_eq!((project.result("notes.txt"), project.changed()), ("one".into(), vec!["three".into()]));
}

#[test]
fn an_interrupt_cancels_the_items_at_work_and_starts_no_more() {
    let nap = unique_nap();
    let (project, child) = stuck_batch(&nap);
    project.sh(&format!("kill -INT {}", child.id()));
    Outcome::from(child.wait_with_output().unwrap()).exits(1).says("1 cancelled, 1 completed, 1 not started");
    assert!(!is_running(&nap));

    let id = batch(&project, &["--detach"]).exits(0).stdout.trim().to_string();
    eventually("the item works again", || is_running(&nap));
    project.wave(&["cancel", &id]).exits(0).says("1 cancelled, 1 completed, 1 not started");
    assert!(!is_running(&nap));
}

#[test]
fn items_work_side_by_side_and_from_one_commit_while_the_checkout_moves_on() {
    let (project, naps) = (with_items(""), [unique_nap(), unique_nap()]);
    let items = format!("{}\n{}\ntouch three", held(&project, &naps[0]), held(&project, &naps[1]));
    project.write_at(&project.outside("home/items"), &items);
    project.write("notes.txt", "uncommitted\n");
    batch(&project, &["--jobs", "6", "--detach"]).exits(2).says("5 may work at once");
    let id = batch(&project, &["--jobs", "2", "--detach"]).exits(0).stdout;
    let follower = project.spawn(&["logs", id.trim(), "--follow"]);
    eventually("both work", || naps.iter().all(|nap| is_running(nap)));
    assert_eq!(summary(&project)["not_started"], 1);

    project.write("notes.txt", "later\n").pipeline(json!([agent("a", "exit 1", json!({}))]));
    release(&project);
    let followed = Outcome::from(follower.wait_with_output().unwrap()).exits(0).stdout;
    assert_eq!(followed.matches("run completed").count(), 3, "{followed}");
    assert_eq!(summary(&project)["counts"], json!({"completed": 3}));
    assert_eq!(project.result("notes.txt"), "uncommitted");
}

#[test]
fn no_item_starts_once_the_days_budget_is_spent() {
    let mut project = with_items("touch one\ntouch two\ntouch three\ntouch four");
    project.make_it_noon();
    project.write("wave.yaml", "runtime: {budget: {day: {usd: 0.2}}}").commit();
    batch(&project, &[]).exits(43).says("a day for this project").says("2 not started");
    assert_eq!(of_items(&project, "status"), ["completed", "waiting"]);

    project.sh("rm ~/.local/state/wavelock/spending.db*");
    batch(&project, &[]).exits(43);
    assert_eq!(of_items(&project, "status"), ["completed", "completed", "waiting"]);
}

#[test]
fn labelled_issues_are_items_and_each_parks_at_its_own_gate() {
    let mut project = project();
    let gate = json!({"id": "ship", "dependencies": ["a"], "gate": {"type": "approval"}});
    project.pipeline(json!([agent("a", "echo '{{ input }}' > notes.txt", json!({})), gate]));
    let forge = MockForge::hosted(&mut project, "gitea");
    for labels in [&["night"][..], &["day"], &["bug", "night"]] {
        forge.issue("Something", labels);
    }
    let outcome =
        project.wave(&["run", "p", "--continuous", "--source", "github:label=night", "--json"]).exits(43);
    let last: Value = serde_json::from_str(outcome.stdout.lines().last().unwrap()).unwrap();
    assert_eq!(last["batch"]["counts"], json!({"waiting": 2}));
    let (inputs, ids) = (of_items(&project, "input"), of_items(&project, "run_id"));
    assert!(inputs[0].ends_with("/issues/1") && inputs[1].ends_with("/issues/3"), "{inputs:?}");
    project.wave(&["status"]).says(&format!("wave approve {}", ids[0]));
}

#[test]
fn a_batch_that_cannot_work_is_refused_before_anything_runs() {
    let project = with_items("true");
    batch(&project, &["a request"]).exits(2).says("each item is the request");
    batch(&project, &["--jobs", "0"]).exits(2);
    batch(&project, &["--from-step", "a"]).exits(2).says("cannot be used with");
    project.wave(&["run", "p", "--continuous"]).exits(2).says("--source");
    project.wave(&["run", "p", "--continuous", "--source", "file:none"]).exits(2).says("none");
    project.wave(&["run", "p", "--continuous", "--source", "jira:x"]).exits(2).says("github:label=");
    let on =
        |branch| json!([agent("a", "true", json!({"workspace": {"type": "worktree", "branch": branch}}))]);
    batch(project.pipeline(on("shared")), &[]).exits(2).says("one of its own");
    project.wave(&["status"]).says("No runs yet");
    batch(project.pipeline(on("own-{{ pipeline_id }}")), &[]).exits(0);
}

#[test]
fn detaching_works_in_a_container_whose_session_began_outside_it() {
    let project = with_items("");
    let code = "wave run q --detach; echo code $?; id=$(wave run p true --detach) && wave logs $id --follow";
    let unshare = ["--map-current-user", "--pid", "--fork", "--mount-proc", "sh", "-c", code];
    let outcome = Outcome::from(project.command("unshare").args(unshare).output().unwrap());
    outcome.exits(0).says("code 2").says("run completed");
}
