//! What the user sees of the commands that set up, show and tidy.

use insta::assert_snapshot;
use serde_json::{Value, json};
use wavelock_testkit::Outcome;

use crate::support::{agent, as_each_user, only, out, project};

#[test]
fn the_demo_needs_no_agent_key_or_repository() {
    as_each_user(|project| {
        project.sh("rm ../../bin/claude ~/.gitconfig");
        let mut demo = project.command("wave");
        demo.arg("demo").current_dir("/").env_remove("ANTHROPIC_API_KEY");
        let outcome = Outcome::from(demo.output().unwrap()).exits(0).says("(simulated)");
        outcome
            .says("found changed tests")
            .says("year 1900")
            .says("> 1900 is reported as a leap year")
            .says("check test_suite passed")
            .says("+if [ $((year % 400");
    });
}

#[test]
fn init_detects_the_tests_and_overwrites_nothing() {
    let project = project();
    project.write("go.mod", "module example\n");
    assert_snapshot!(project.wave(&["init"]), @r#"
    exit: 0
    --- stdout
    Created wave.yaml
    Created .wave/pipelines/fix.yaml
    Created .wave/contracts/plan.schema.json
    Tests run with `go test ./...`; change that in wave.yaml.
    Next: wave run fix "what is wrong"
    --- stderr
    "#);
    project.wave(&["validate", "--all"]).exits(0);
    assert_snapshot!(project.wave(&["run", "fix", "x", "--dry-run"]), @r#"
    exit: 0
    --- stdout
    fix: 3 steps. Nothing was run.
    STEP       RUN BY               AFTER            MAY WRITE       CHECKS          ATTEMPTS
    plan       navigator on claude  -                artifacts only  json_schema     2
    implement  craftsman on claude  plan             **              test_suite      3
    review     auditor on claude    plan, implement  artifacts only  non_empty_file  1
    --- stderr
    "#);
    assert!(!project.root().join(".git/wave").exists());

    project
        .write("wave.yaml", "# mine\n")
        .wave(&["init"])
        .exits(0)
        .says("Kept wave.yaml")
        .never_says("Created");
    assert_eq!(project.read("wave.yaml"), "# mine\n");
}

#[test]
fn all_errors_come_at_once_with_their_place_and_a_suggestion() {
    let project = project();
    project.write("wave.yaml", "projekt:\n  language: go\n");
    project.write(".agents/pipelines/p.yaml", "steps:\n  - id: first\n    persona: craftsmen\n  - id: b\n    persona: auditor\n    dependencies: [frist]\n    loop: {max_iterations: 2}\n");
    assert_snapshot!(project.wave(&["validate", "--all"]), @r#"
    exit: 2
    --- stdout
    --- stderr
    error: there is no persona `craftsmen`
     --> .agents/pipelines/p.yaml:3:14
      |
    3 |     persona: craftsmen
      |              ^^^^^^^^^
      |
      = help: did you mean `craftsman`?

    error: there is no step `frist`
     --> .agents/pipelines/p.yaml:6:20
      |
    6 |     dependencies: [frist]
      |                    ^^^^^
      |
      = help: did you mean `first`?

    error: `loop` is not supported yet
     --> .agents/pipelines/p.yaml:7:5
      |
    7 |     loop: {max_iterations: 2}
      |     ^^^^
      |
      = help: remove it to run without a loop

    error: unknown key `projekt` in the file
     --> wave.yaml:1:1
      |
    1 | projekt:
      | ^^^^^^^
      |
      = help: did you mean `project`?

    4 errors in the files
    "#);
    let outcome = project.wave(&["run", "p", "--json"]).exits(2);
    let error: Value = serde_json::from_str(&outcome.stderr).unwrap();
    assert_eq!(error["diagnostics"].as_array().unwrap().len(), 4);
    project.wave(&["status"]).exits(0).says("No runs yet");
}

#[test]
fn a_simulated_run_fits_its_schemas_and_is_labelled_everywhere() {
    let project = project();
    project.write("Makefile", "test:\n\ttrue\n").wave(&["init"]).exits(0);
    project
        .sh("sed -i 's/test_command:.*/test_command: \"test -s notes.txt\"/' wave.yaml; rm ../../bin/claude");
    project.wave(&["run", "fix", "x"]).exits(2).says("`claude` is not on PATH");
    project.wave(&["run", "fix", "x", "--mock"]).exits(0).says("simulated");

    project.write_at(&project.outside("scenes.yaml"), "steps: {implement: {run: echo two > notes.txt}}");
    project.wave(&["run", "fix", "x", "--script", "../../scenes.yaml"]).exits(0);
    assert!(project.git(&["log", "-1", "--format=%B", &project.branch()]).starts_with("[simulated]"));
    for command in [&["status"][..], &["logs"], &["list", "runs"], &["artifacts"], &["diff"], &["land"]] {
        project.wave(command).exits(0).says("simulated");
        project.wave(&[command, &["-o", "json"]].concat()).exits(0).says(r#""simulated":true"#).json();
    }
}

#[test]
fn run_prints_one_json_event_a_line() {
    let project = project();
    let outcome = project.pipeline(only("touch new")).wave(&["run", "p", "x", "-o", "json"]).exits(0);
    let events: Vec<Value> = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&events[0]["state"], &events[events.len() - 1]["state"]),
        (&json!("started"), &json!("completed"))
    );
    assert_eq!(outcome.stderr, "");
    let status = project.status();
    assert_eq!(
        (&status["run_id"], &status["tokens"], &status["cost_usd"]),
        (&events[0]["pipeline_id"], &json!(10), &json!(0.25))
    );
}

#[test]
fn a_failed_attempt_can_be_inspected_until_it_is_cleaned() {
    let project = project();
    project.pipeline(only("touch kept")).run().exits(0);
    let kept = project.branch();
    let code = "echo two > notes.txt; echo half > .wave/output/o; echo it broke >&2; exit 1";
    project
        .pipeline(json!([agent("a", code, json!({"output_artifacts": out(".wave/output/o")}))]))
        .run()
        .exits(1);
    project.sh("git gc -q --prune=now");
    project.wave(&["diff"]).exits(0).says("+two");
    project.wave(&["logs", "--errors"]).exits(0).says("it broke").never_says("started");
    assert_eq!(project.artifact("a", "out"), "half\n");

    project.wave(&["clean", "--all", "--dry-run"]).exits(0).says("Would clean 2 runs");
    project.wave(&["clean", "--all"]).exits(0).says("Cleaned 2 runs");
    assert_eq!(
        project.sh("git for-each-ref refs/wave; ls .git/wave/runs; find ~/.cache -name notes.txt"),
        ""
    );
    project.wave(&["resume"]).exits(2).says("has been cleaned");
    assert_eq!(project.status()["status"], "failed");
    project.git(&["cat-file", "-e", &format!("{kept}:kept")]);
}

#[test]
fn mistakes_get_a_message_and_exit_code_2() {
    let project = project();
    project.wave(&["logs"]).exits(2).says("no run yet");
    project.pipeline(only("true")).run().exits(0);
    project.wave(&["status", "nothing"]).exits(2).says("there is no run `nothing`");
    project.wave(&["logs", "--step", "z"]).exits(2).says("its steps are a");
    project.wave(&["land"]).exits(2).says("changed no files");
    project.wave(&["run", "q"]).exits(2).says("`q`");
    project.sh("rm -rf .git");
    project.run().exits(2).says("git init");
    project.sh("git init -q");
    project.run().exits(2).says("no commit yet");
}

#[test]
fn doctor_tries_the_sandbox_and_gives_a_remedy_where_there_is_none() {
    as_each_user(|project| {
        project.wave(&["doctor"]).exits(0).says("the walls held").says("0.0.0 (stand-in)");
        // In a user namespace of our own, the limit on further ones can be set without touching the machine's.
        let without_namespaces = |command: &str| {
            let code = format!("echo 0 > /proc/sys/user/max_user_namespaces; wave {command}");
            Outcome::from(
                project.command("unshare").args(["--map-root-user", "sh", "-ec", &code]).output().unwrap(),
            )
        };
        without_namespaces("doctor").exits(1).says("sysctl -w user.max_user_namespaces");
        project.pipeline(only("touch made"));
        without_namespaces("run p").exits(2).says("cannot create the sandbox");
        project.wave(&["status"]).says("No runs yet");
    });
}
