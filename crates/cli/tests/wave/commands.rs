//! What the user sees of the commands that set up, show and tidy.

use insta::assert_snapshot;
use serde_json::{Value, json};
use wavelock_testkit::Outcome;

use crate::support::{agent, as_each_user, attempts, only, out, project, tested_by};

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
    Created .wave/schemas/manifest.json
    Created .wave/schemas/pipeline.json
    Dependencies are installed with `go mod download && (go test -exec true ./... || true)`.
    Tests run with `go test ./...`; change that in wave.yaml, and try both with `wave doctor --project`.
    Next: wave run fix "what is wrong", or see `wave list`
    --- stderr
    "#);
    project.wave(&["validate", "--all"]).exits(0);
    project.wave(&["run", "fix", "x", "--dry-run"]).exits(0).says("fix: 4 steps");
    project.write(".wave/pipelines/p.yaml", "steps: [{id: look, persona: auditor}, {id: make, persona: craftsman, dependencies: [look], review: auditor, retry: {max_attempts: 3}}]");
    assert_snapshot!(project.wave(&["run", "p", "x", "--dry-run"]), @r#"
    exit: 0
    --- stdout
    p: 2 steps. Nothing was run.
    STEP  RUN BY               AFTER  MAY WRITE       CHECKS  ATTEMPTS
    look  auditor on claude    -      artifacts only  -       1
    make  craftsman on claude  look   **              review  3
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
    project.write(".agents/pipelines/p.yaml", "steps:\n  - id: first\n    persona: craftsmen\n  - id: b\n    persona: auditor\n    dependencies: [frist]\n    retry: {backoff: lineer}\n");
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

    error: unknown value `lineer` for `backoff`
     --> .agents/pipelines/p.yaml:7:22
      |
    7 |     retry: {backoff: lineer}
      |                      ^^^^^^
      |
      = help: did you mean `linear`?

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
    project.wave(&["run", "fix", "x", "--mock"]).exits(43).says("simulated");

    project.write_at(&project.outside("scenes.yaml"), "steps: {a: {run: echo two > notes.txt}}");
    project.pipeline(only("")).wave(&["run", "p", "x", "--script", "../../scenes.yaml"]).exits(0);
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
    let last = &events[events.len() - 1];
    assert!(events.iter().all(|event| event["estimated_time_ms"] == 0) && last["duration_ms"].is_u64());
    assert_eq!((&last["tokens_used"], &last["outcomes"]["branch"]), (&json!(10), &json!(project.branch())));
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

    project.wave(&["clean"]).exits(2).says("can still be resumed");
    let failed = project.status()["run_id"].as_str().unwrap().to_owned();
    project.wave(&["clean", &failed, "--dry-run"]).exits(0).says("Would clean 1 run");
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
    project.wave(&["resume", "--from-step", "a"]).exits(2).says("wave fork p-").says("--from-step a");
    project.wave(&["resume", "--mock"]).exits(2);
    project.wave(&["resume", "--force"]).exits(0);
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

#[test]
fn do_needs_no_set_up_and_is_checked_by_the_tests_that_it_finds() {
    let project = project();
    // Both steps' stand-ins read the task, and only the second acts on it.
    let task = |code: &str| format!("Please.\n$ if grep -q '^Carry out' $PROMPT; then {code}; fi");
    project.wave(&["do", &task("touch made"), "--no-classify"]).exits(0).says("No tests were found");
    assert_eq!(
        (project.changed(), project.artifact("change", "summary")),
        (vec!["made".into()], "done".into())
    );

    project.write("Makefile", "test:\n\ttest ! -e broken\n").commit();
    let breaks_at_first = task("if test -e broken; then mv broken mended; else touch broken; fi");
    project.wave(&["do", &breaks_at_first]).exits(0).says("check test_suite failed");
    assert_eq!((project.changed(), project.status()["tested"].take()), (vec!["mended".into()], json!(true)));

    project.write("wave.yaml", "project: {test_command: echo the named tests ran}");
    project.wave(&["do", "two", "words", "--mock"]).exits(0);
    project.sh("grep -rq 'the named tests ran' .git/wave/runs");
    assert_eq!(project.status()["input"], "two words");
    let flags =
        ["do", "x", "--dry-run", "--json", "--persona", "implementer", "--model", "m", "--adapter", "codex"];
    let change = project.wave(&flags).exits(0).json()["steps"][1].take();
    assert_eq!([&change["persona"], &change["model"], &change["runtime"]], ["implementer", "m", "codex"]);
    project.wave(&["do", "x", "--persona", "craftsmen"]).exits(2).says("did you mean `craftsman`");
    project.wave(&["do", " "]).exits(2).says("the task is empty");

    let failing = format!("test_command: 'echo 1..1; echo not ok 1 - stale; : {}'", "long ".repeat(40));
    project.write("wave.yaml", &format!("project: {{{failing}}}"));
    project
        .wave(&["do", &task("touch more"), "--persona", "implementer"])
        .exits(1)
        .says("already fails on the starting commit: `stale`")
        .says(
            "only what failed on the base fails; to allow that, set `project.tolerate_base_failures: true`",
        );
    project.wave(&["continue", "again"]).exits(2).says("wave rerun");
    project.write("wave.yaml", &format!("project: {{{failing}, tolerate_base_failures: true}}"));
    project.wave(&["rerun"]).exits(0).says("tolerated, as on the base").never_says("to allow that");
    project.wave(&["fork", "--from-step", "change"]).exits(0);
    project.wave(&["resume"]).exits(0).never_says("keeps the configuration");
    project.pipeline(json!([{"id": "a", "script": "false"}])).run().exits(1);
    project.wave(&["resume"]).exits(1).says("keeps the configuration that it started with");
}

#[test]
fn decisions_gives_each_choice_with_its_reason() {
    let project = project();
    let more = json!({"model": "haiku", "retry": attempts(2), "handover": tested_by("test $(wc -l < notes.txt) = 3")});
    let gate = json!({"id": "ship", "dependencies": ["a"], "gate": {"type": "approval"}});
    project.pipeline(json!([agent("a", "echo more >> notes.txt", more), gate]));
    project.wave(&["run", "p", "x", "--budget", "5"]).exits(43);
    project.wave(&["approve", "--note", "looks right"]).exits(0);
    let lines = |more: &[&str]| {
        let text = project.wave(&[&["decisions"], more].concat()).exits(0).stdout;
        text.lines().map(|line| &line[10..]).collect::<Vec<_>>().join("\n")
    };
    assert_snapshot!(lines(&[]), @r"
    -     budget         Test User <user@example.invalid> set a limit of $5.00 for the run
    a     model_routing  haiku on claude: the plan's first choice for craftsman
    a     contract       check test_suite failed: `test $(wc -l < notes.txt) = 3` exited with code 1
    a     retry          trying again: check test_suite failed: `test $(wc -l < notes.txt) = 3` exited with code 1
    a     contract       check test_suite passed: no tests were reported, so only the exit code counts
    ship  hold           waits for a person's approval: it is a gate
    ship  answer         approved by Test User <user@example.invalid>: looks right
    ");
    assert_eq!(lines(&["--step", "a", "--category", "retry,answer"]).lines().count(), 1);
    let answer = project.wave(&["decisions", "--category", "answer", "--json"]).json()["decisions"][0].take();
    assert_eq!([&answer["step_id"], &answer["rationale"]], ["ship", "looks right"]);
}

#[test]
fn every_error_has_a_code_for_scripts() {
    let project = project();
    let fails_as = |code: &str, args: &str| {
        let outcome = project.wave(&args.split(' ').collect::<Vec<_>>()).exits(2);
        let error: Value = serde_json::from_str(&outcome.stderr).unwrap();
        assert_eq!(error["code"], code, "{args}");
        assert!(error["error"] != "" && error["suggestion"] != "", "{error}");
    };
    fails_as("manifest_missing", "validate --json");
    fails_as("manifest_missing", "-m none.yaml list --format json");
    fails_as("pipeline_not_found", "run p -o json");
    fails_as("run_not_found", "status none --output=json");
    fails_as("invalid_args", "run --nonsense -ojson");
    fails_as("invalid_args", "reap --json");
    fails_as("flag_conflict", "status x --all -o json");
    project.write(".wave/pipelines/p.yaml", "steps: 1");
    fails_as("validation_failed", "validate --pipeline p --prompt-tools-warn --json");
    project.write("wave.yaml", "projekt: {}");
    fails_as("manifest_invalid", "validate --json");
    project.sh("rm .git/wave/journal.db*");
    project.write(".git/wave/journal.db", "this is no database, though it is long enough to be read as one");
    fails_as("state_db_error", "status --json");
    project.wave(&["cleanup", "--force"]).exits(2).says("`wave clean --all`");
}

#[test]
fn another_manifest_is_read_and_protected() {
    let project = project();
    let init =
        ["init", "--manifest-path", "ci/w.yaml", "--adapter", "codex", "--all", "-y", "--workspace", "w"];
    project.wave(&init).exits(0).says("Created ci/w.yaml");
    project.sh("sed -i 's/# test_command/test_command/' ci/w.yaml");
    let plan = project.wave(&["-m", "ci/w.yaml", "run", "fix", "--dry-run", "--json"]).exits(0).json();
    assert_eq!(
        (&plan["steps"][2]["runtime"], &plan["steps"][2]["writes"]),
        (&json!("codex"), &json!(["**"]))
    );

    project
        .write("ci/w.yaml", "project: {language: go}")
        .pipeline(only("echo '# {{ project.language }}' >> ci/w.yaml || exit 1"));
    project.wave(&["run", "p", "-m", "ci/w.yaml"]).exits(1).says("ci/w.yaml");
    project
        .pipeline(only("echo {{ project.language }} > ci/other"))
        .wave(&["run", "p", "-m", "ci/w.yaml"])
        .exits(0);
    assert_eq!(project.result("ci/other"), "go");
}

#[test]
fn lists_and_logs_can_be_narrowed() {
    let project = project();
    project.write(".wave/skills/tidy/SKILL.md", "---\ndescription: Keeps order\n---\n");
    project.write(".wave/pipelines/ask.yaml", "steps: [{id: g, gate: {type: approval}}]");
    project.pipeline(only("{{ input }}")).wave(&["run", "p", "exit 1"]).exits(1);
    project.wave(&["run", "ask"]).exits(43);
    let old_flags =
        ["run", "p", "true", "--no-tui", "--no-color", "--no-retro", "--preserve-workspace", "-v", "-d"];
    project.wave(&old_flags).exits(0).says("the attempt took");
    let listed = |args: &str, field: &str| {
        let args: Vec<_> = args.split(' ').chain(["--format", "json"]).collect();
        let list =
            project.wave(&args).exits(0).json()[if args[0] == "list" { args[1] } else { args[0] }].take();
        list.as_array()
            .unwrap()
            .iter()
            .map(|item| item[field].as_str().unwrap().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(listed("list runs --run-pipeline p", "status"), ["completed", "failed"]);
    assert_eq!(listed("list runs --run-status failed --limit 1", "input"), ["exit 1"]);
    assert_eq!(listed("list runs --limit 1", "tokens_str"), ["10"]);
    assert_eq!(listed("list compositions", "name"), ["ask"]);
    assert_eq!(listed("list skills", "description"), ["Keeps order"]);
    let adapters = project.wave(&["list", "adapters", "--json"]).exits(0).json();
    assert_eq!(adapters["adapters"][0], json!({"name": "claude", "binary": "claude", "available": true}));
    assert_eq!(
        listed("logs --since 1d --level info", "state"),
        ["started", "running", "completed", "completed"]
    );
    assert!(listed("logs --since 2999-01-01T00:00:00Z", "state").is_empty());
    assert!(listed("logs --level error", "state").is_empty());
}

#[test]
fn a_step_that_runs_others_shows_theirs() {
    let project = project();
    let inner =
        agent("write", "echo x > .wave/output/note", json!({"output_artifacts": out(".wave/output/note")}));
    project.write(".wave/pipelines/inner.yaml", &json!({"steps": [inner]}).to_string());
    project
        .pipeline(json!([{"id": "call", "pipeline": "inner"}, {"id": "c", "script": "true"}]))
        .run()
        .exits(0);
    for command in ["logs", "artifacts", "decisions"] {
        project.wave(&[command, "--step", "call"]).exits(0).says("call/write");
        project.wave(&[command, "--step", "c"]).exits(0).never_says("call/write");
    }
}
