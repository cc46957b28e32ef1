//! No process outlives its step, a cancel or the engine, and any run can be taken up again.

use std::process::Child;

use serde_json::json;
use wavelock_testkit::{Outcome, Project, eventually, is_running};

use crate::support::{agent, only, project, unique_nap};
use crate::workspaces::in_each_setting;

fn daemon(nap: &str) -> String {
    format!(
        "setsid sh -c 'trap \"\" TERM HUP; touch /tmp/up; exec sleep {nap}' & until test -e /tmp/up; do sleep 0.01; done"
    )
}

/// Starts a run whose second step leaves a daemon and then waits, unless the run has been resumed.
fn start_stuck_run(project: &Project, nap: &str) -> Child {
    let gate = project.outside("bin/go");
    let wait = format!("echo b >> notes.txt; test -e {} || {{ {}; wait; }}", gate.display(), daemon(nap));
    project.pipeline(json!([
        agent("a", "echo a >> notes.txt", json!({})),
        agent("b", &wait, json!({"dependencies": ["a"]}))
    ]));
    let run = project.spawn(&["run", "p", "x"]);
    eventually("the daemon runs", || is_running(nap));
    project.write_at(&gate, "");
    run
}

#[test]
fn a_daemon_runs_during_its_step_and_not_after() {
    in_each_setting(|project| {
        let nap = unique_nap();
        project
            .pipeline(only(&format!("{}; kill -0 $! && echo alive > notes.txt", daemon(&nap))))
            .run()
            .exits(0);
        assert!(!is_running(&nap));
        assert_eq!(project.result("notes.txt"), "alive");
    });
}

#[test]
fn a_killed_engine_leaves_no_process_and_resume_repeats_no_finished_step() {
    in_each_setting(|project| {
        let nap = unique_nap();
        let mut run = start_stuck_run(&project, &nap);
        project.wave(&["resume"]).exits(2).says("still running");
        run.kill().unwrap();
        run.wait().unwrap();
        eventually("the daemon is gone", || !is_running(&nap));
        assert_eq!(project.status()["status"], "interrupted");

        // The plan is frozen, and the cache is only a cache.
        project.sh("rm -rf ~/.cache .wave; git gc -q --prune=now");
        project.wave(&["resume"]).exits(0);
        assert_eq!(project.result("notes.txt"), "one\na\nb");
        let started: Vec<_> =
            project.events("attempt_started").iter().map(|event| event["at"]["step"].clone()).collect();
        assert_eq!(started, ["a", "b", "b"]);
        project.wave(&["resume"]).exits(0).says("nothing left to do");
    });
}

#[test]
fn cancel_ends_every_process_and_keeps_the_work() {
    in_each_setting(|project| {
        let nap = unique_nap();
        let run = start_stuck_run(&project, &nap);
        let follower = project.spawn(&["logs", "--follow"]);
        assert_eq!(project.status()["status"], "running");
        project.wave(&["cancel"]).exits(0).says("cancelled");
        assert!(!is_running(&nap));
        Outcome::from(run.wait_with_output().unwrap()).exits(1).says("cancelled");
        Outcome::from(follower.wait_with_output().unwrap())
            .exits(0)
            .says("a: completed")
            .says("run cancelled");
        project.wave(&["diff", "--step", "b"]).exits(0).says("+b");
        project.wave(&["cancel"]).exits(2).says("already ended");
        project.wave(&["resume"]).exits(0);
    });
}

#[test]
fn a_signal_cancels_the_run() {
    let (project, nap) = (project(), unique_nap());
    let run = start_stuck_run(&project, &nap);
    project.sh(&format!("kill -TERM {}", run.id()));
    Outcome::from(run.wait_with_output().unwrap()).exits(1).says("cancelled");
    assert!(!is_running(&nap));
}

#[test]
fn a_run_that_nobody_drives_can_be_cancelled() {
    let project = project();
    let mut run = start_stuck_run(&project, &unique_nap());
    run.kill().unwrap();
    run.wait().unwrap();
    project.wave(&["clean"]).exits(2).says("has not ended");
    project.wave(&["cancel"]).exits(0);
    assert_eq!(project.status()["status"], "cancelled");
}

#[test]
fn a_timeout_ends_a_step_or_check_that_ignores_signals() {
    let (project, nap) = (project(), unique_nap());
    let stubborn = format!("trap '' TERM; sleep {nap}");
    project
        .pipeline(json!([agent("a", &stubborn, json!({"timeout_minutes": 0.005}))]))
        .run()
        .exits(1)
        .says("timed out");
    let check =
        json!({"contract": {"type": "test_suite", "command": format!("sleep {nap}"), "timeout": "200ms"}});
    project
        .pipeline(json!([agent("a", "true", json!({"handover": check}))]))
        .run()
        .exits(1)
        .says("timed out");
    assert!(!is_running(&nap));
}

#[test]
fn a_failure_stops_the_other_steps() {
    let (project, nap) = (project(), unique_nap());
    project
        .pipeline(
            json!([{"id": "slow", "script": format!("sleep {nap}")}, {"id": "bad", "script": "exit 3"}]),
        )
        .run()
        .exits(1);
    assert!(!is_running(&nap));
    assert_eq!(project.status()["steps"][0]["state"], "stopped");
}

#[test]
fn if_the_keeper_is_killed_the_step_fails_and_resume_does_it_again() {
    let (project, nap) = (project(), unique_nap());
    let go = project.outside("bin/go");
    let script = format!(
        "touch made; git add made; git commit -qm Mine; sleep {nap} & until test -e {}; do sleep 0.05; done",
        go.display()
    );
    let child = project.pipeline(json!([{"id": "a", "script": script}])).spawn(&["run", "p"]);
    eventually("the step works", || is_running(&nap));
    project.sh(&format!("for id in $(cat /proc/{}/task/*/children); do ! grep -q __keep /proc/$id/cmdline || kill -9 $id; done", child.id()));
    project.write_at(&go, "");
    Outcome::from(child.wait_with_output().unwrap()).exits(1).says("killed from outside");
    project.wave(&["resume"]).exits(0);
    assert!(project.git(&["log", "--format=%s", &project.branch()]).contains("Mine"));
}
