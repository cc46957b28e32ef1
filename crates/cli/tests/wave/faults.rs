//! What goes wrong around a run: crashes, full disks, a busy repository, and steps that take too much.

mod crashes;
pub(crate) mod full_disk;
mod journal;
mod limits;
mod meddling;
mod tracer;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::{agent, command, tested_by};
use crate::wave_closure::{reviewer, set_up, worker};

/// Two lines of work that meet. Each step appends, so one that was kept twice would show.
fn diamond() -> Vec<Value> {
    let left = json!({"dependencies": ["first"], "handover": tested_by("test -s left")});
    vec![
        command("first", "echo first >> notes.txt; rm -f old", json!({})),
        agent("left", "echo left >> left; git add left; git commit -qm Left", left),
        command("right", "mkdir -p dir; echo right >> dir/right", json!({"dependencies": ["first"]})),
    ]
}

fn set_up_wave(project: &Project) {
    let posts = "echo a >> a.txt; wave coord post --kind claim --summary Mine";
    let workers = [worker("A1", "a.txt", posts), worker("A2", "notes.txt", "echo b >> notes.txt")];
    set_up(project, json!({}), &[&workers[..], &[reviewer("test -s a.txt", "")]].concat());
}

/// Shell code that prints all that a landing must get right. Each record has a name and content of its own.
const CHECKOUT: &str = "git ls-tree -r HEAD | grep -v .wave/records/
    git status --porcelain -uall | sed 's,/records/.*,,'
    git ls-files -co --exclude-standard | grep -v .wave/records/ | xargs cksum
    git reflog | grep -c 'wave land' || true
    git for-each-ref refs/heads | wc -l
    ls .wave/records | wc -l";

/// `logs` is what `wave logs --json` printed.
#[track_caller]
fn assert_nothing_repeated(logs: &Value) {
    let mut done = BTreeSet::new();
    for event in logs["logs"].as_array().unwrap().iter().map(|line| &line["event"]) {
        let (kind, at) = (event["type"].as_str().unwrap(), &event["at"]);
        let step = format!("{} {}", at["step"], at["visit"]);
        let check = format!("{at} {}", event["index"]);
        let is_new = match kind {
            "attempt_started" | "merge_started" => !done.contains(&step),
            "attempt_ended" if event["failure"].is_null() => done.insert(step),
            "check_started" => !done.contains(&check),
            "check_ended" if event["verdict"] == "passed" => done.insert(check),
            "step_ended" | "answered" | "published" | "landed" => done.insert(format!("{kind} {step}")),
            _ => true,
        };
        assert!(is_new, "repeated: {event}");
    }
    assert!(done.iter().any(|what| what.starts_with("published")));
}
