//! The coordinator does not take a worker's word for what it may test itself.

use serde_json::{Value, json};
use wavelock_testkit::eventually;

use crate::fleet::{Fleet, ended, with_server};
use crate::support::agent;

/// Plays a worker with plain git. `edit` changes the project, and `output` is added to what the report claims.
fn answer(fleet: &Fleet, edit: &str, output: Value) -> wavelock_testkit::Outcome {
    let (project, step) = (
        &fleet.project,
        agent("a", "true", json!({"write": ["notes.txt", "link", ".github/workflows/ci.yml"]})),
    );
    let mut run = fleet.start(json!([step]), &[]);

    let parcel = || fleet.shared("git for-each-ref --format='%(objectname)' refs/wave-workers");
    eventually("the order is sent", || !parcel().is_empty());
    run.kill().unwrap();
    run.wait().unwrap();

    let (order, ticket) = (parcel(), project.activities("remote")[0]["sent"]["ticket"].take());
    let mut work = project.events("attempt_started")[0]["from"].take();
    let rogue = fleet.machine();
    rogue.git(&["config", "--unset", "user.name"]);
    rogue.sh(&format!(
        "git fetch -q wave-workers {order}; git checkout -q {}; {edit}",
        work["commit"].as_str().unwrap()
    ));
    work["commit"] = rogue.commit().git(&["rev-parse", "HEAD"]).into();
    let ended_as =
        json!({"output": crate::support::with(json!({"work": work}), output), "usage": {}, "exceptions": []});
    let report =
        json!({"ticket": ticket, "outcome": {"Ok": {"Attempt": ended_as}}, "batches": [], "scenes": {}});
    rogue.write("report.json", &report.to_string()).commit();
    rogue.git(&[
        "push",
        "wave-workers",
        &format!(
            "HEAD:refs/wave-workers/{}/{}",
            project.status()["run_id"].as_str().unwrap(),
            ticket.as_str().unwrap()
        ),
    ]);
    ended(project.spawn(&["resume"]))
}

#[test]
fn each_returned_diff_is_tested_again() {
    with_server(|fleet| {
        let honest = "echo two > notes.txt";
        answer(&fleet, honest, json!({})).exits(0);
        assert_eq!(fleet.project.result("notes.txt"), "two");

        let lifted = "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml";
        answer(&fleet, lifted, json!({"holds": []})).exits(43).says("wrote .github/workflows/ci.yml");

        let elsewhere = json!({"files": {".wave/output/stolen": "../../../journal.db"}});
        let cases = [
            ("echo x > other.txt", json!({}), "outside this step's write scope"),
            ("echo x >> .wave/pipelines/p.yaml", json!({}), "is protected"),
            ("ln -s /etc/passwd link", json!({}), "leads out of the project"),
            ("git checkout -q --orphan other", json!({}), "must build on"),
            (honest, json!({"files": {"notes.txt": "0".repeat(64)}}), "not a file that a step hands on"),
            (honest, elsewhere, "did not come with it"),
        ];
        for (edit, output, reason) in cases {
            answer(&fleet, edit, output).exits(1).says("refused what a worker returned").says(reason);
            assert!(fleet.project.events("attempt_ended")[0]["output"].is_null());
        }
    })
}
