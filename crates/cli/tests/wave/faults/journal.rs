//! Every release must open the journals that earlier ones wrote. `tests/journals/make.sh` stores them.

use std::path::Path;

use rusqlite::Connection;
use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::project;

fn restored(stored: &Path) -> (Project, Connection) {
    let project = project();
    // Another user may not be able to reach the source.
    let copy = project.outside("stored");
    assert!(std::process::Command::new("cp").arg("-r").arg(stored).arg(&copy).status().unwrap().success());
    let journal = Connection::open(copy.join("journal.db")).unwrap();
    journal.execute_batch(&std::fs::read_to_string(copy.join("journal.sql")).unwrap()).unwrap();
    project.sh(&format!(
        "git fast-import --quiet --force < {0}/history; git reset -q --hard
        mkdir .git/wave; cp -r {0}/runs {0}/journal.db .git/wave",
        copy.display()
    ));
    (project, journal)
}

#[test]
fn a_stored_journal_is_read_whole_and_its_waiting_run_goes_on() {
    let (project, stored) = restored(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/journals/format-2"));
    let wave = |words: &str| project.wave(&words.split(' ').collect::<Vec<_>>()).exits(0);
    let mut runs =
        stored.prepare("SELECT id, count(*) FROM runs JOIN events ON run = number GROUP BY number").unwrap();
    let runs = runs.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, u32>(1)?))).unwrap();
    let mut states = Vec::new();
    for (id, events) in runs.map(Result::unwrap) {
        let status = wave(&format!("status {id} --json")).json()["runs"][0].take();
        states.push(json!([status["status"], status["landed"]]));
        assert_eq!(
            wave(&format!("logs {id} --json")).json()["logs"].as_array().unwrap().len(),
            events as usize
        );
        wave(&format!("verify --run {id}"));
        wave(&format!("diff {id}")).says("+++ b/");
    }
    assert_eq!(Value::from(states), json!([["completed", true], ["completed", true], ["waiting", false]]));
    wave("why greeting.txt").says("Say hello").says("Test User");
    wave("why farewell.txt").says("Farewell");
    wave("coord show --wave 0").says("The farewell is mine");
    wave("artifacts --step write --show summary").says("Wrote the greeting");

    wave("approve");
    wave("resume");
    assert_eq!(project.result("greeting.txt"), "hello");

    // Only a format that has been stored may be written, and a later one is refused.
    let journal = Connection::open(project.root().join(".git/wave/journal.db")).unwrap();
    assert_eq!(journal.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(2));
    journal.pragma_update(None, "user_version", 99).unwrap();
    project.wave(&["status"]).exits(2).says("has format 99").says("upgrade");
}
