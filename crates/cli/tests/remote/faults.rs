//! A worker, the coordinator or the server dies in mid-step.

use serde_json::{Value, json};
use wavelock_testkit::{eventually, is_running};

use crate::fleet::{Fleet, calling, ended, with_fleet, with_server};
use crate::support::{agent, attempts, only, unique_nap};

/// Three steps, each of which calls the model once under its own name and adds that to the notes.
fn chain(names: [&str; 3]) -> Value {
    let step = |index: usize| {
        let code = format!("{}; echo {} >> notes.txt", calling(names[index]), names[index]);
        let needs = &names[index.saturating_sub(1)..index];
        agent(names[index], &code, json!({"dependencies": needs, "retry": attempts(2)}))
    };
    json!([0, 1, 2].map(step))
}

#[track_caller]
fn assert_whole(fleet: &Fleet, names: [&str; 3], calls: [usize; 3]) {
    assert_eq!(fleet.project.result("notes.txt"), format!("one\n{}", names.join("\n")));
    assert_eq!(names.map(|name| fleet.calls(name)), calls);
}

#[test]
fn a_lost_worker_costs_one_attempt_and_its_late_result_is_discarded() {
    with_server(|mut fleet| {
        // With room for one, a worker at work has no poll open in which the next attempt could be lost too.
        let flags = ["--capacity", "1", "--runtime", "claude"];
        ["w1", "w2", "w3"].iter().for_each(|name| fleet.hire(name, &flags, |_| {}));
        let (names, late, last) = (["a", "b", "c"], fleet.hold("b"), fleet.hold("c"));
        let run = fleet.start(chain(names), &["--worker-timeout", "15"]);
        let lost = fleet.at_work_on("b").name.clone();
        fleet.at_work_on("b").signal("STOP");
        fleet.stop_holding("b");
        eventually("the run has gone on", || fleet.calls("c") == 1);

        late.open();
        let worker = fleet.workers.iter_mut().find(|worker| worker.name == lost).unwrap();
        worker.signal("CONT");
        worker.signal("TERM");
        assert_eq!(worker.wait(), Some(0));
        let reports = fleet.shared("git for-each-ref refs/wave-workers | grep -c '/[0-9a-f]\\{64\\}$'");
        assert_eq!(reports, "3", "those of `a` and of both attempts at `b`");
        last.open();
        ended(run).exits(0).says(&format!("worker {lost} was lost"));
        assert_whole(&fleet, names, [1, 2, 1]);

        let names = ["d", "e", "f"];
        fleet.hold("e");
        let run = fleet.start(chain(names), &["--worker-timeout", "15"]);
        fleet.at_work_on("e").signal("KILL");
        fleet.stop_holding("e");
        ended(run).exits(0).says("was lost");
        assert_whole(&fleet, names, [1, 2, 1]);
    })
}

#[test]
fn a_new_coordinator_or_server_picks_up_the_step_that_is_under_way() {
    with_fleet(|mut fleet| {
        // The step is still at work when the coordinator is back, or has finished by then.
        for (names, has_finished) in [(["a", "b", "c"], false), (["d", "e", "f"], true)] {
            let (gate, mut run) = (fleet.hold(names[1]), fleet.start(chain(names), &[]));
            fleet.at_work_on(names[1]);
            run.kill().unwrap();
            run.wait().unwrap();
            if has_finished {
                let parcels = || fleet.shared("git for-each-ref refs/wave-workers | wc -l");
                let before = parcels();
                gate.open();
                eventually("its report is sent", || parcels() != before);
            }
            let resumed = fleet.project.spawn(&["resume"]);
            eventually("the run is resumed", || !fleet.project.events("run_resumed").is_empty());
            gate.open();
            ended(resumed).exits(0);
            assert_whole(&fleet, names, [1, 1, 1]);
            assert_eq!(
                fleet
                    .project
                    .events("attempt_started")
                    .iter()
                    .filter(|it| it["at"]["step"] == names[1])
                    .count(),
                1
            );
            assert_eq!(
                (fleet.project.activities("model_call").len(), &fleet.project.status()["cost_usd"]),
                (3, &json!(0.75))
            );
            fleet.project.replays();
        }

        let names = ["g", "h", "i"];
        let (gate, run) = (fleet.hold("h"), fleet.start(chain(names), &[]));
        fleet.at_work_on("h");
        fleet.temporal.kill();
        gate.open();
        fleet.temporal.restart();
        ended(run).exits(0);
        assert_whole(&fleet, names, [1, 1, 1]);

        // The shared remote refuses the report twice.
        let names = ["j", "k", "l"];
        let (gate, run) = (fleet.hold("k"), fleet.start(chain(names), &[]));
        fleet.at_work_on("k");
        fleet.shared(r#"printf '#!/bin/sh\necho >> tries; test $(wc -l < tries) -gt 2\n' > hook; chmod +x hook; mv hook hooks/pre-receive"#);
        gate.open();
        ended(run).exits(0);
        assert_whole(&fleet, names, [1, 1, 1]);
    })
}

#[test]
fn a_cancel_leaves_no_process_and_a_drain_finishes_its_step() {
    with_fleet(|mut fleet| {
        for is_driven in [true, false] {
            let nap = unique_nap();
            let mut run = fleet.start(only(&format!("setsid sleep {nap} & sleep {nap}")), &[]);
            eventually("the step sleeps", || is_running(&nap));
            if !is_driven {
                run.kill().unwrap();
                run.wait().unwrap();
                fleet.project.wave(&["clean", "--all", "--force"]).says("wave cancel");
            }
            fleet.project.wave(&["cancel"]).exits(0);
            assert!(!is_running(&nap));
            assert_eq!(fleet.project.events("attempt_ended")[0]["failure"]["cause"], "stopped");
            assert_eq!(fleet.project.status()["status"], "cancelled");
            run.wait().unwrap();
        }

        let names = ["a", "b", "c"];
        let (gate, run) = (fleet.hold("b"), fleet.start(chain(names), &[]));
        let worker = fleet.at_work_on("b");
        worker.signal("TERM");
        eventually("it drains", || worker.log().contains("Draining"));
        gate.open();
        assert_eq!(worker.wait(), Some(0));
        assert_eq!(worker.machine.sh("ls .git/wave/runs; git for-each-ref 'refs/wave/+bay-*/*'"), "");
        ended(run).exits(0);
        assert_whole(&fleet, names, [1, 1, 1]);
        assert_ne!(fleet.takers("c"), fleet.takers("b"));
    })
}
