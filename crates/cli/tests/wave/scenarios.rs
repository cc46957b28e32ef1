//! `wave test`.

use std::net::TcpListener;

use insta::assert_snapshot;
use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::support::{add_pipeline, attempts, giving, project, tested_by};

fn scenario(project: &Project, name: &str, scenario: Value) {
    project.write(&format!(".wave/tests/{name}.yaml"), &scenario.to_string());
}

/// A reviewed maker, whose check wants `good` in `src/a`, and a gate.
fn reviewed() -> Project {
    let project = project();
    let make = json!({"id": "make", "persona": "craftsman", "write": ["src/"], "review": "reviewer",
        "handover": tested_by("! grep bad src/a"), "retry": {"max_attempts": 2, "base_delay": "1h"},
        "output_artifacts": [{"name": "notes", "source": "stdout"}]});
    project.pipeline(json!([make, {"id": "ship", "dependencies": ["make"], "gate": {"type": "approval"}}]));
    project.write("src/a", "old\n").commit();
    project
}

const SUCCESS: &str = "\
pipeline: p
request: Make it good
steps:
  make:
    - write: {src/a: bad, stray: x}
    - write: {src/a: good}
    - run: echo better >> src/a
    - {run: 'grep -q \"One more\" && echo $WAVE_STEP > src/b', say: All done}
  make.review: [refuse: Too short., pass: Fine.]
answers:
  ship: [send_back: One more file, approve]
expect:
  route: [make, make, make, ship, make, ship]
  steps:
    make: {outcome: completed, attempts: 4, refusals: 1, failure: outside this step's write scope}
  files: {src/a: {is: goodbetter}, src/b: {contains: make}, stray: absent, draft: unchanged}
  artifacts: {make/notes: {contains: All done}}
";

#[test]
fn scenarios_run_on_the_real_engine_and_leave_no_trace() {
    let project = reviewed();
    project.write("draft", "not committed");
    project.write(".wave/tests/p/success.yaml", &format!("\u{feff}{}", SUCCESS.replace('\n', "\r\n")));
    let rejected = json!({"extends": "success.yaml", "answers": {"ship": {"reject": "No"}},
        "expect": {"result": "rejected", "files": {"src/a": "changed", "src/b": "absent"}}});
    scenario(&project, "p/rejected", rejected);
    let everything = || project.sh("find . ../.local -type f -exec cksum {} + 2>&1 | sort");
    let before = everything();
    assert_snapshot!(project.wave(&["test"]).exits(0).stdout, @r#"
    passed       .wave/tests/p/rejected.yaml
    passed       .wave/tests/p/success.yaml

    passed: 2
    "#);
    assert_eq!(everything(), before);
    assert_eq!(project.sh("find ../.. -name signing-key -o -name '*.db'"), "");

    // The same file is a script for `wave run`, which does wait between attempts.
    project.sh("sed -i s/1h/0s/ .wave/pipelines/p.yaml");
    project.wave(&["run", "p", "--script", ".wave/tests/p/success.yaml"]).exits(43);
    assert_eq!(project.events("attempt_started").len(), 3);
}

#[test]
fn a_failure_says_what_was_expected_and_what_happened() {
    let project = reviewed();
    project.write(
        ".wave/tests/wrong.yaml",
        "pipeline: p
steps:
  make: {write: {src/a: \"<good> & \\e[2J\"}}
expect:
  route: [ship, make]
  held: [make]
  steps:
    make: {outcome: failed, attempts: 2, refusals: 1, failure: timeout}
  files:
    src/a: {contains: fine, lacks: good}
    src/b: {lacks: x}
  artifacts:
    make/other: {is: x}
",
    );
    let unused = json!({"pipeline": "p", "steps": {"make": [{"say": "a"}, {"say": "b"}]},
        "answers": {"ship": "approve", "holds": "approve"}});
    scenario(&project, "unused", unused);
    scenario(&project, "unknown", json!({"pipeline": "p", "expect": {"steps": {"shp": "unreached"}}}));
    assert_snapshot!(project.wave(&["test", "p"]).exits(1).stdout, @r#"
    ERROR        .wave/tests/unknown.yaml
        error: there is no step `shp`
         --> .wave/tests/unknown.yaml:1:36
          |
        1 | {"pipeline":"p","expect":{"steps":{"shp":"unreached"}}}
          |                                    ^^^^^
          |
          = help: did you mean `ship`?
    FAILED       .wave/tests/unused.yaml
        .wave/tests/unused.yaml:1: expected `make` to use 2 scenes, but it used 1
        .wave/tests/unused.yaml:1: expected `holds` to use 1 answer, but it used 0
    FAILED       .wave/tests/wrong.yaml
        .wave/tests/wrong.yaml:1: expected the result completed, but it ended as waiting, by the route [make, ship]
        `ship` has no answer
        .wave/tests/wrong.yaml:5: expected the route [ship, make], but it was [make, ship]
        .wave/tests/wrong.yaml:6: expected holds on [make], but they are on []
        .wave/tests/wrong.yaml:8: expected `make` to be failed, but it is completed
        .wave/tests/wrong.yaml:8: expected 2 attempts at `make`, but it had 1
        .wave/tests/wrong.yaml:8: expected 1 refusal of `make`, but it had 0
        .wave/tests/wrong.yaml:8: expected `make` to fail with "timeout", but it never failed
        .wave/tests/wrong.yaml:10: expected `src/a` to contain "fine", but it is:
          | <good> & \u001b[2J
        .wave/tests/wrong.yaml:10: expected `src/a` to lack "good", but it is:
          | <good> & \u001b[2J
        .wave/tests/wrong.yaml:11: expected `src/b` to lack "x", but it does not exist
        .wave/tests/wrong.yaml:13: expected the artifact `make/other` to be "x", but it does not exist

    failed: 2, error: 1
    "#);

    let xml = project.wave(&["test", "--junit"]).exits(1).stdout;
    project.write_at(&project.outside("home/report.xml"), &xml);
    let read = "import xml.etree.ElementTree as E; s = E.parse('../report.xml').getroot()[0]; \
        print(s.get('tests'), s.get('failures'), s.get('errors'), '<good> &' in s[2][0].text)";
    assert_eq!(project.sh(&format!("python3 -c \"{read}\"")).trim(), "3 2 1 True");
}

#[test]
fn a_faulty_scenario_is_refused_before_anything_runs() {
    let project = reviewed();
    project.write(
        ".wave/tests/a.yaml",
        "pipeline: p\nfiles: {../x: a, .git/config: b}\nanswers: {ship: aprove}\nexpct: {}",
    );
    project.write(
        ".wave/tests/b.yaml",
        "extends: b.yaml\npipeline: p\nanswers: {ship: {approve: a, reject: b}}",
    );
    project.write(".wave/tests/c.yaml", "steps: {}");
    let errors = project.wave(&["test"]).exits(2).stderr;
    let headlines: Vec<_> =
        errors.lines().filter(|line| line.starts_with("error") || line.contains("-->")).collect();
    assert_snapshot!(headlines.join("\n"), @r#"
    error: `../x` contains `..`; paths must stay inside the workspace
     --> .wave/tests/a.yaml:2:9
    error: `.git/config` is inside `.git`
     --> .wave/tests/a.yaml:2:18
    error: unknown value `aprove` for `ship`
     --> .wave/tests/a.yaml:3:17
    error: unknown key `expct` in the file
     --> .wave/tests/a.yaml:4:1
    error: scenarios extend each other in a circle, or over 8 deep
     --> .wave/tests/b.yaml:1:10
    error: this is not one answer
     --> .wave/tests/b.yaml:3:17
    error: a scenario runs one pipeline or one wave
     --> .wave/tests/c.yaml:1:1
    "#);
    project.sh("rm .wave/tests/*; echo 'pipeline: P' > .wave/tests/a.yaml");
    project.wave(&["test", "p"]).exits(2).says(".wave/tests/a.yaml names the pipeline `P`");
    project.sh("rm -r .wave/tests");
    assert!(project.wave(&["test", "nothing"]).exits(2).stderr.contains("there is no pipeline `nothing`"));
}

#[test]
fn scenes_and_answers_reach_into_calls_items_and_loops() {
    let project = project();
    let make = json!({"id": "make", "persona": "craftsman", "review": "reviewer", "retry": attempts(1)});
    add_pipeline(
        &project,
        "part",
        json!([make, {"id": "ok", "dependencies": ["make"], "gate": {"type": "approval"}}]),
    );
    project.pipeline(json!([
        giving("list", json!([1])),
        {"id": "each", "dependencies": ["list"], "pipeline": "part", "iterate": {"over": "{{ list.output }}"}},
        {"id": "copies", "dependencies": ["each"], "persona": "craftsman", "concurrency": 2},
        {"id": "rounds", "dependencies": ["copies"], "loop": {"max_iterations": 2, "steps": [{"id": "polish", "persona": "craftsman"}]}},
    ]));
    let log = |word: &str| json!({"run": format!("echo {word} $WAVE_STEP >> log")});
    let steps = json!({"list": {"say": "[1, 2]"}, "make": log("any"), "2/make": [log("second"), log("again")],
        "2/make.review": [{"refuse": "No"}, {"pass": "Yes"}], "polish": [log("one"), log("two")],
        "copies": {"write": {"first": "x"}}, "copies/2": {"write": {"second": "x"}}});
    let played =
        "any each/1/make\nsecond each/2/make\nagain each/2/make\none rounds/polish\ntwo rounds#2/polish";
    let expect = json!({"files": {"log": {"is": played}, "first": "changed", "second": "changed", "own": "absent", "given": "unchanged"},
        "route": ["1/make", "1/ok", "2/make", "2/make", "2/ok", ["copies/2", "copies/1"], "polish", "polish"]});
    let file = json!({"pipeline": "p", "start": "empty", "files": {"given": "x"}, "steps": steps, "answers": {"ok": "approve"}, "expect": expect});
    scenario(&project, "nested", file);
    project.write("own", "x").commit().wave(&["test", ".wave/tests/nested.yaml"]).exits(0);
}

#[test]
fn a_test_reaches_nothing_outside_and_steps_cannot_edit_it() {
    let (project, outside) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());

    let port = outside.local_addr().unwrap().port();
    // Each caller waits until it has been counted and hung up on.
    let (called, calls) = std::sync::mpsc::channel();
    std::thread::spawn(move || outside.incoming().try_for_each(|_stream| called.send(())));
    let call =
        format!("bash -c 'cat < /dev/tcp/127.0.0.1/{port}'; git push origin HEAD:refs/heads/pushed; true");
    let hook = json!({"name": "tell", "event": "run_completed", "type": "http", "url": format!("http://127.0.0.1:{port}/")});
    let steps = json!([{"id": "call", "script": call, "sandbox": {"allowed_domains": [format!("localhost:{port}")]}},
        {"id": "edit", "dependencies": ["call"], "persona": "craftsman", "optional": true}]);
    add_pipeline(&project, "p", json!({"hooks": [hook], "steps": steps}));
    let edit = json!({"edit": {"run": "echo >> .wave/tests/p.yaml"}});
    scenario(
        &project,
        "p",
        json!({"pipeline": "p", "steps": edit, "expect": {"steps": {"edit": "skipped"}, "files": {".wave/tests/p.yaml": "unchanged"}}}),
    );
    project.commit().sh("git init -q --bare ../remote && git remote add origin \"$PWD/../remote\"");
    for place in ["localhost", "127.0.0.1"] {
        project.wave(&["allow", &format!("{place}:{port}")]).exits(0);
    }
    let log = project.wave(&["test", "-v"]).exits(0).stderr;
    assert!(!log.contains("hook `tell`"), "it was not even to be tried: {log}");
    assert_eq!(calls.try_iter().count(), 0);
    assert_eq!(project.sh("git -C ../remote for-each-ref"), "");

    project.wave(&["run", "p", "--mock"]).exits(0);
    assert_eq!(calls.try_iter().count(), 2, "a run that is no test reaches it twice");
}

#[test]
fn a_deploy_in_a_test_gets_neither_the_secrets_nor_the_hosts_of_its_environment() {
    let (mut project, site) = (project(), MockModel::start(|_| Reply::Raw(200, String::new())));
    let (host, call) = (format!("localhost:{}", site.port()), format!("curl -fsS -m 20 {}", site.url()));
    let prod = json!({"id": "prod", "secrets": ["PROD_DSN"], "hosts": [host],
        "validationCommand": format!("{call}/health"), "rollbackCommand": format!("{call}/rollback")});
    let profile = json!({"defaultOversightMode": "oversight", "deployEnvironments": [prod]});
    project.set("PROD_DSN", "made-up-dsn-4711");
    project.write(".wave/project-profile.json", &profile.to_string());
    let script = format!("echo ${{PROD_DSN:+secret}} $({call}/deploy && echo reached) . > seen");
    project.pipeline(json!([{"id": "ship", "environment": "prod", "script": script}]));
    let answers = json!({"ship.approval": "approve"});
    scenario(
        &project,
        "p",
        json!({"pipeline": "p", "answers": answers, "expect": {"files": {"seen": {"is": "."}}}}),
    );
    project.wave(&["allow", &host]).exits(0);
    project.wave(&["test"]).exits(0);
    assert_eq!(site.requests().len(), 0);

    project.run().exits(43);
    project.sh("wave approve && wave resume");
    assert_eq!((&*project.result("seen"), site.requests().len()), ("secret reached .", 2));
}

#[test]
fn what_has_no_scenario_gets_a_smoke_run() {
    let project = reviewed();
    project.wave(&["init", "--waves"]).exits(0);
    add_pipeline(&project, "timed", json!([{"id": "wait", "gate": {"type": "timer", "timeout": "1h"}}]));
    add_pipeline(&project, "broken", json!([{"id": "a", "script": "echo no >&2; exit 3"}]));
    assert_snapshot!(project.wave(&["test"]).exits(1).stdout, @r#"
    FAILED       broken (smoke run)
        expected the run to complete, but it ended as failed, by the route [a]
        `a` failed:
          | exited with code 3
          | no
        If placeholders cannot carry it, give it a scenario under .wave/tests/.
    passed       p (smoke run)
        waived, since no scene plays it: review of make
    passed       timed (smoke run)
    passed       wave-0 (smoke run)

    passed: 3, failed: 1
    "#);
}

#[test]
fn checks_have_the_install_the_ignored_files_and_the_commit_hook() {
    let project = project();
    let manifest = json!({"project": {"setup_command": "cat /proc/sys/kernel/random/uuid > installed", "ignored_files": ["local.env"]}});
    project
        .write("wave.yaml", &manifest.to_string())
        .write(".gitignore", "installed\nlocal.env\nother.env\n");
    project
        .write("local.env", "x")
        .write("other.env", "x")
        .write(".git/hooks/pre-commit", "#!/bin/sh\n! test -e bad");
    project.pipeline(json!([{"id": "make", "persona": "craftsman"}])).sh("chmod +x .git/hooks/pre-commit");
    let run = |file: &str| json!({"make": {"run": format!("test -e local.env && test ! -e other.env && cp installed {file}")}});
    scenario(&project, "bad", json!({"pipeline": "p", "steps": run("bad"), "expect": {"result": "waiting"}}));
    scenario(
        &project,
        "good",
        json!({"pipeline": "p", "steps": run("good"), "expect": {"files": {"good": "absent"}}}),
    );
    let first = project.wave(&["test"]).exits(1).stdout;
    assert!(
        first.starts_with("passed") && first.contains("expected `good` to be absent, but it is:"),
        "{first}"
    );
    assert_eq!(project.write("edited", "since").wave(&["test"]).stdout, first, "the install ran again");
}

#[test]
fn a_test_without_agents_is_simulated_too() {
    let project = project();
    project.pipeline(json!([{"id": "ship", "gate": {"type": "approval"}}]));
    project.wave(&["test", "-v"]).exits(0).says("(simulated)");
    assert!(!project.run().exits(43).stderr.contains("(simulated)"));
}

#[test]
fn a_person_answers_an_agents_question_in_a_ci_checkout() {
    let project = project();
    project.pipeline(json!([{"id": "make", "persona": "craftsman"}]));
    let scenes = json!([{"run": "wave feedback ask --question 'Which region?'"}, {"run": "grep -o 'The north' > region"}]);
    let expect = json!({"files": {"region": {"contains": "The north"}}});
    scenario(
        &project,
        "a",
        json!({"pipeline": "p", "steps": {"make": scenes}, "answers": {"make": {"respond": "The north"}}, "expect": expect}),
    );
    scenario(
        &project,
        "b",
        json!({"extends": "a.yaml", "answers": {"make": []}, "expect": {"result": "waiting"}}),
    );
    project.commit().sh(
        "git clone -q --depth 1 \"file://$PWD\" ../ci && cd ../ci && git checkout -q --detach && wave test",
    );
}
