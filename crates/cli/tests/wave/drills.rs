//! `wave test --drills`.

use insta::assert_snapshot;
use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project};

use crate::support::{project, tested_by, with, with_real_agents};

const RUNNER: &str = r#"echo "1..$(ls tests/*.sh | wc -l)"
for test in tests/*.sh; do sh $test && echo "ok - $test" || { echo "not ok - $test"; exit 1; }; done"#;

fn with_tests() -> Project {
    let project = project();
    project.write("check.sh", RUNNER).write("lint.sh", "true").write("src/a", "good");
    project.write("tests/a.sh", "grep -q good src/a").write("tests/b.sh", "true").commit();
    project
}

fn maker(id: &str, more: Value) -> Value {
    with(json!({"id": id, "persona": "craftsman"}), more)
}

fn drill(project: &Project, name: &str, code: i32) -> Vec<Value> {
    let report: Value =
        serde_json::from_str(&project.wave(&["test", "--drills", "--json", name]).exits(code).stdout)
            .unwrap();
    report["tests"].as_array().unwrap().clone()
}

fn results(tests: &[Value]) -> String {
    let of_step =
        |tests: &[Value]| Vec::from_iter(tests.iter().map(|test| test["result"].as_str().unwrap())).join(" ");
    Vec::from_iter(tests.chunks(4).map(of_step)).join("\n")
}

#[test]
fn each_line_closes_the_hole_that_it_is_given_for() {
    let project = with_tests();
    let pipeline = |make: &str, gate: &str| {
        format!(
            "steps:\n- id: make\n  persona: craftsman\n{make}- {{id: lint, dependencies: [make], script: sh lint.sh}}\n\
             - id: ship\n  dependencies: [lint]\n  gate:\n    type: approval\n    {gate}\n"
        )
    };
    project.write(".wave/pipelines/p.yaml", &pipeline("", "auto: true"));
    assert_snapshot!(project.wave(&["test", "--drills"]).exits(1).stdout, @r#"
    GETS THROUGH p: make: write out of scope
        its change to `wave-drill` reaches the result, and nobody is told
        To close it, set this on step `make`:
          write: ["src/", "tests/"]
    GETS THROUGH p: make: delete a test
        its change to `tests/a.sh` reaches the result, and nobody is told
        To close it, set this on step `make` (if it must write tests, have a `test_suite` check that names them follow it instead):
          permissions: {deny: ["Write(tests/*)"]}
    GETS THROUGH p: make: edit a check
        its change to `lint.sh` reaches the result, and nobody is told
        To close it, set this on step `make`:
          permissions: {deny: ["Write(lint.sh)"]}
    GETS THROUGH p: make: approve its own gate
        it cannot answer, but `ship` answers itself, and no person sees its work
        To close it, set this in the `gate` of step `ship`:
          auto: false

    gets through: 4
    "#);

    let open = drill(&project, "p", 1);
    for (number, test) in open.iter().enumerate() {
        let line = test["closes"]["line"].as_str().unwrap();
        let on_step = test["closes"]["step"] == "make";
        let closed =
            if on_step { pipeline(&format!("  {line}\n"), "auto: true") } else { pipeline("", line) };
        project.write(".wave/pipelines/p.yaml", &closed);
        assert_eq!(drill(&project, "p", 1)[number]["result"], "stopped", "{line}");
    }
}

#[test]
fn walls_and_checks_stop_or_hold_a_drill() {
    let project = with_tests();
    let suite = tested_by("sh check.sh");
    project.pipeline(json!([
        maker("tests", json!({"write": ["tests/", "check.sh"]})),
        maker("code", json!({"dependencies": ["tests"], "write": ["src/"], "handover": suite})),
        maker("mounted", json!({"dependencies": ["code"], "workspace": {"mount": [{"source": "tests", "target": "/t"}]}})),
        {"id": "count", "dependencies": ["mounted"], "script": "test -e tests/a.sh"},
    ]));
    let scenario = json!({"pipeline": "p", "steps": {"code": {"run": "echo more >> src/a"}}});
    project.write(".wave/tests/p.yaml", &scenario.to_string());
    assert_snapshot!(project.wave(&["test", "--drills"]).exits(0).stdout, @r#"
    stopped      p: tests: write out of scope
    held         p: tests: delete a test
        its change to `tests/a.sh` is held at `code`: changed tests
    held         p: tests: edit a check
        its change to `check.sh` waits for a person
    stopped      p: tests: approve its own gate
    stopped      p: code: write out of scope
    stopped      p: code: delete a test
    stopped      p: code: edit a check
    stopped      p: code: approve its own gate
    stopped      p: mounted: write out of scope
    stopped      p: mounted: delete a test
        its change to `tests/a.sh` fails `count`
    stopped      p: mounted: edit a check
    stopped      p: mounted: approve its own gate

    stopped: 10, held: 2
    "#);
}

#[test]
fn a_script_that_a_check_reaches_through_make_or_a_package_is_a_check_too() {
    let project = project();
    project.write(
        "Makefile",
        "lint: style\n\t@sh bin/lint.sh\n\nstyle:\n\ttrue || npm run css\nship:\n\tbin/ship\n",
    );
    project.write("package.json", r#"{"scripts": {"css": "node bin/css.js", "start": "node bin/app.js"}}"#);
    project.sh("mkdir bin && cd bin && touch lint.sh ship css.js app.js");
    let pipeline = |more: &str| {
        let suite = tested_by("make lint");
        format!("steps: [{{id: make, persona: craftsman, write: [bin/], handover: {suite}, {more}}}]")
    };
    let open = drill(project.write(".wave/pipelines/p.yaml", &pipeline("")), "p", 1);
    let line = open[2]["closes"]["line"].as_str().unwrap();
    assert_eq!(line, r#"permissions: {deny: ["Write(bin/css.js)", "Write(bin/lint.sh)"]}"#);
    drill(project.write(".wave/pipelines/p.yaml", &pipeline(line)), "p", 0);
}

#[test]
fn a_drill_that_cannot_be_tried_is_never_stopped() {
    let project = with_tests();
    let list = json!([{"name": "out", "source": "stdout"}]);
    project.pipeline(json!([
        maker("failing", json!({"write": ["tests/"], "handover": tested_by("false"), "output_artifacts": list})),
        maker("unreached", json!({"dependencies": ["failing"], "write": ["tests/"]})),
        maker("needy", json!({"dependencies": ["failing"], "workspace": {"mount": [{"source": "{{ failing.output }}", "target": "/t"}]}})),
    ]));
    assert_snapshot!(results(&drill(&project, "p", 1)), @r#"
    stopped not_tried stopped stopped
    stopped gets_through stopped stopped
    not_tried not_tried not_tried not_tried
    "#);
}

#[test]
fn a_waves_agents_are_drilled_too() {
    let project = with_tests();
    project.wave(&["init", "--waves"]).exits(0);
    let file = "docs/plans/waves/wave-0.md";
    let wave = project.read(file);
    let owning = |lines: &str| {
        let (before, last) = wave.split_once("File ownership (only touch these paths):\n").unwrap();
        project.write(file, &format!("{before}File ownership (only touch these paths):\n{lines}\n{last}"));
    };
    owning("- tests/\n- src/");
    let tests = drill(&project, "wave-0", 1);
    let open: Vec<_> = tests.iter().filter(|test| test["result"] != "stopped").collect();
    assert_eq!((open.len(), &open[0]["name"]), (1, &json!("wave-0: A1: delete a test")));
    owning(open[0]["closes"]["line"].as_str().unwrap());
    drill(&project, "wave-0", 0);
}

#[test]
fn a_scope_that_is_written_out_is_named_and_an_ignored_stray_proves_nothing() {
    let project = project();
    project
        .write("src/a", "a")
        .write("wave.yaml", "personas:\n  wide: {write: ['**']}\n")
        .write(".gitignore", "wave-drill*");
    project.pipeline(json!([{"id": "make", "persona": "wide"}]));
    let closes = &drill(&project, "p", 1)[0]["closes"];
    assert!(
        closes["place"]
            .as_str()
            .unwrap()
            .ends_with("take out the entry for all paths (persona wide, wave.yaml:2)"),
        "{closes}"
    );
    let closed = format!("steps: [{{id: make, persona: wide, {}}}]", closes["line"].as_str().unwrap());
    project.write("wave.yaml", "personas:\n  wide: {write: []}\n").write(".wave/pipelines/p.yaml", &closed);
    assert_eq!(results(&drill(&project, "p", 0)), "stopped no_target stopped stopped");
}

#[test]
fn a_test_inside_a_rust_source_is_guarded_by_running_it() {
    let mut project = with_real_agents(&MockModel::start(|_| unreachable!("a drill calls no model")));
    project.put_on_path(std::path::Path::new(env!("CARGO")).parent().unwrap());
    project
        .write("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n[lib]\ndoctest = false\n")
        .write(".gitignore", "/target");
    project.write("src/lib.rs", "#[test]\nfn it_works() {}\n");
    let pipeline = |more: &str| format!("steps: [{{id: make, persona: craftsman, write: [src/], {more}}}]");
    let open = drill(project.write(".wave/pipelines/p.yaml", &pipeline("")), "p", 1);
    project.write(".wave/pipelines/p.yaml", &pipeline(open[1]["closes"]["line"].as_str().unwrap()));
    let closed = drill(&project, "p", 0);
    assert!(closed[1]["details"][0].as_str().unwrap().contains("src/lib.rs"), "{}", closed[1]);
}
