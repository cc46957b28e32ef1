//! Slow suites: quick ones along the way, passes that are reused, and a limit on how many run.

#[path = "finishing/git_habits.rs"]
mod git_habits;

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::evidence::{change, suite};
use crate::support::{add_pipeline, agent, project, tested_by};

/// Each file in `tests` is a test, and passes if the file that it names exists.
const RUNNER: &str = r#"echo 'TAP version 13'; n=0
for test in tests/$1*; do
    n=$((n + 1)); if [ -e "$(cat $test)" ]; then echo "ok $n - $test"; else echo "not ok $n - $test"; fi
done
echo "1..$n""#;

fn with_slow_tests() -> Project {
    let project = project();
    let manifest = json!({"project": {"test_command": "sh run.sh", "quick_test_command": "sh run.sh quick"}});
    project.write("wave.yaml", &manifest.to_string()).write("run.sh", RUNNER);
    for name in ["quick1", "quick2", "slow1", "slow2"] {
        project.write(&format!("tests/{name}"), name).write(name, "");
    }
    project
}

fn full() -> Value {
    tested_by("{{ project.contract_test_command }}")
}

/// How often a suite that prints something has run in the latest run, bases included.
fn trials(project: &Project) -> usize {
    let run = project.status()["run_id"].as_str().unwrap().to_owned();
    project.sh(&format!("find .git/wave/runs/{run} -name 'check*stdout' | wc -l")).parse().unwrap()
}

#[test]
fn quick_tests_serve_each_step_and_the_full_suite_has_the_last_word() {
    let project = with_slow_tests();
    let mend = "if grep -q 'Failin[g]' $PROMPT; then touch slow1; else rm slow1; touch new; fi";
    let second = json!({"id": "b", "dependencies": ["a"], "script": "touch other", "handover": full()});
    project.pipeline(json!([{"id": "a", "script": "touch new", "handover": full()}, second])).run().exits(0);
    let kinds: Vec<_> = project.events("check_ended").iter().map(|check| check["kind"].clone()).collect();
    assert_eq!(kinds, ["quick_test_suite", "quick_test_suite", "test_suite"]);
    let record = project.sh(&format!("git grep -h -e 'check:' {} -- .wave/records", project.branch()));
    assert_eq!(record.matches(": test_suite passed").count(), 1, "{record}");

    project.pipeline(json!([{"id": "a", "script": "rm slow1", "handover": full()}]));
    project.run().exits(43).says("tests/slow1");
    let keys = json!({"handover": full()});
    project.pipeline(json!([agent("a", mend, keys)])).wave(&["run", "p", &format!("\n$ {mend}\n")]).exits(0);
    assert_eq!(project.changed(), ["new"]);
}

#[test]
fn the_full_suite_holds_only_what_no_step_held_or_allowed() {
    let project = with_slow_tests();
    let held = |code: &str| -> Vec<String> {
        change(&project, &full(), code).exits(43);
        let doubts = project
            .events("check_ended")
            .into_iter()
            .filter(|check| check["verdict"]["doubtful"].is_object());
        doubts.map(|check| check["verdict"].to_string()).collect()
    };
    let slow = held("rm slow1 tests/slow1");
    assert!(slow.len() == 1 && slow[0].contains("tests/slow1"), "{slow:?}");
    assert_eq!(held("rm quick1 tests/quick1").len(), 1);
    let both = held("rm quick1 tests/quick1 slow1 tests/slow1");
    assert!(
        both.len() == 2 && both[1].contains("slow1` passed") && !both[1].contains("quick1` passed"),
        "{both:?}"
    );
    let free = suite("{{ project.test_command }}", json!({"may_rewrite_tests": true}));
    change(&project, &free, "rm slow1 tests/slow1").exits(0);
}

#[test]
fn a_pass_is_reused_on_the_same_tree_and_as_a_base_but_a_failure_is_not() {
    let mut project = project();
    project.set("MODE", "one");
    project.write("wave.yaml", "runtime: {sandbox: {env_passthrough: [MODE]}}");
    let step =
        json!({"id": "a", "script": "touch {{ input }}", "handover": tested_by("echo ran; test ! -e bad")});
    project.pipeline(json!([step]));
    let run = |project: &Project, file: &str, code| {
        let is_reused =
            project.wave(&["run", "p", file]).exits(code).stderr.contains("reused from an earlier pass");
        (trials(project), is_reused)
    };
    assert_eq!(run(&project, "new", 0), (2, false));
    assert_eq!(run(&project, "new", 0), (0, true));
    project.wave(&["land"]).exits(0);
    assert_eq!(run(&project, "other", 0), (1, false), "what landed is the base");
    assert_eq!([run(&project, "bad", 1), run(&project, "bad", 1)], [(1, false); 2]);
    project.set("MODE", "two");
    assert_eq!(run(&project, "other", 0), (2, false));
}

#[test]
fn a_merge_repeats_a_called_pipelines_suite_with_each_of_its_inputs() {
    let project = project();
    let calls = ["one", "two"].map(|name| json!({"id": name, "pipeline": "q", "input": name}));
    let run = |tests: &str| {
        let step = json!({"id": "a", "script": "touch {{ input }}", "handover": tested_by(tests)});
        add_pipeline(&project, "q", json!([step]));
        project.pipeline(json!(calls)).run()
    };
    run("test -e {{ input }}").exits(0);
    run("test {{ input }} != two || test ! -e one").exits(43).says("+merge: check test_suite failed");
}

#[test]
fn a_flaky_pass_is_not_reused() {
    let (project, calls) = (project(), std::sync::atomic::AtomicUsize::new(0));
    let server = wavelock_testkit::MockModel::start(move |_| {
        let is_first = calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        wavelock_testkit::Reply::Raw(200, if is_first { "not ok" } else { "ok" }.into())
    });
    let address = format!("127.0.0.1:{}", server.port());
    project.write(
        "wave.yaml",
        &json!({"runtime": {"sandbox": {"default_allowed_domains": [address]}}}).to_string(),
    );
    let tests = format!(
        "echo 'TAP version 13'; echo \"$([ -e new ] && curl -s {address} || echo ok) 1 - a\"; echo 1..1"
    );
    project.pipeline(json!([{"id": "a", "script": "touch new", "handover": tested_by(&tests)}]));
    project.wave(&["allow", &address]).exits(0);
    project.run().exits(0).says("flaky");
    project.run().exits(0);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn suites_wait_for_a_place_and_a_cancel_does_not() {
    let project = project();
    project.write("wave.yaml", "runtime: {max_checks: 1}");
    let steps = ["a", "b"]
        .map(|id| json!({"id": id, "script": format!("touch {id}"), "handover": tested_by("true")}));
    project.pipeline(json!(steps)).run().exits(0);

    // As another run would hold it.
    let place = std::fs::File::open(project.sh("ls -d ~/.cache/*/*/*/places/*")).unwrap();
    place.lock().unwrap();
    let check = suite("echo ran", json!({}));
    let mut run = project
        .pipeline(json!([{"id": "a", "script": "touch c", "handover": check}]))
        .spawn(&["run", "p", "x"]);
    let progress = std::io::BufReader::new(run.stderr.take().unwrap());
    let mut lines = std::io::BufRead::lines(progress).map(Result::unwrap);
    assert!(lines.any(|line| line.contains("waits its turn")));
    assert_eq!(trials(&project), 0);
    project.wave(&["cancel"]).exits(0);
    run.wait().unwrap();
    drop(place);
    project.wave(&["resume"]).exits(0);
}
