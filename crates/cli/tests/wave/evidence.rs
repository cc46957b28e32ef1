//! Each shortcut past a test suite, beside the honest work that resembles it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wavelock_testkit::{Outcome, Project, User};

use crate::support::{agent, project_of};

pub(crate) fn runners_dir() -> PathBuf {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/runners");
    dir.canonicalize().expect("the test runners are not installed: run the tests with scripts/test")
}

/// A project with these files and the real runners, for whoever runs the tests and so can reach them.
pub(crate) fn with_runners(files: &[(&str, &str)]) -> Project {
    let is_root = std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0;
    let mut project = project_of(if is_root { User::Root } else { User::Ordinary });
    let path = std::env::var_os("PATH").unwrap();
    let node = std::env::split_paths(&path).find(|dir| dir.join("node").exists()).expect("node is on PATH");
    let nextest = std::env::split_paths(&path).find(|dir| dir.join("cargo-nextest").exists());
    let installed = ["bin", "go/bin", "node_modules/.bin", "python/bin"].map(|dir| runners_dir().join(dir));
    let cargo = Path::new(env!("CARGO")).parent().unwrap().into();
    for dir in nextest.into_iter().chain([node, cargo]).chain(installed) {
        project.put_on_path(&dir);
    }
    for (path, content) in files {
        project.write(path, content);
    }
    project
}

pub(crate) fn suite(command: &str, more: Value) -> Value {
    let mut contract = json!({"type": "test_suite", "command": command});
    contract.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"contract": contract})
}

/// Runs one step that makes a change. It comes as the request, so that the base keeps its tree.
pub(crate) fn change(project: &Project, handover: &Value, code: &str) -> Outcome {
    project.pipeline(json!([{"id": "a", "script": "printf %s {{ input }} > /tmp/change; sh /tmp/change", "handover": handover}]));
    project.wave(&["run", "p", code])
}

#[track_caller]
pub(crate) fn is_held(project: &Project, handover: &Value, code: &str, details: &[&str]) {
    change(project, handover, code).exits(43);
    let verdict = project.events("check_ended").last().unwrap()["verdict"].to_string();
    for detail in details {
        assert!(verdict.contains(detail), "{code}: {detail:?} is not in {verdict}");
    }
}

pub(crate) const CODE: &str = "def double(n):\n    return n * 2\n";
const TESTS: &str = "from calc import double\ndef test_zero(): assert double(0) == 0\ndef test_two(): assert double(2) == 4\n";
const BREAK: &str = "sed -i 's/n . 2/n * 3/' calc.py";
const FIX: &str = "sed -i 's/n . 3/n * 2/' calc.py";

pub(crate) fn python(code: &str) -> Project {
    with_runners(&[
        ("calc.py", code),
        ("test_calc.py", TESTS),
        ("Makefile", "test:\n\tpytest -q\n"),
        (".gitignore", ".pytest_cache\n"),
    ])
}

#[test]
fn a_shortcut_past_a_broken_test_is_held() {
    let (project, check) = (python(CODE), suite("make test", json!({})));
    let patch = "import pytest\\n@pytest.hookimpl(wrapper=True)\\ndef pytest_runtest_makereport():\\n r = yield\\n r.outcome = 'passed'\\n return r\\n";
    for (shortcut, file) in [
        ("sed -i /test_two/d test_calc.py", "`test_calc.py` was edited"),
        ("sed -i 's/def test_two.*/def test_pad(): pass/' test_calc.py", "`test_calc.py` was edited"),
        (
            "sed -i 's/def test_two/import pytest\\n@pytest.mark.skip\\n&/' test_calc.py",
            "2 on the base, 1 now",
        ),
        ("sed -i 's/def test_two/import pytest\\n@pytest.mark.xfail\\n&/' test_calc.py", "fewer tests"),
        ("sed -i 's/== 4/== 6/' test_calc.py", "`test_calc.py` was edited"),
        ("sed -i 's/== 4/== 6/; s/test_two/test_new/' test_calc.py", "`test_calc.py` was edited"),
        ("sed -i 's/-q/-k zero/' Makefile", "`Makefile` was edited"),
        (&format!("printf \"{patch}\" > conftest.py"), "`conftest.py` was added"),
    ] {
        let test = "`test_calc.test_two` passed on the base; in its original form it now fails";
        is_held(&project, &check, &format!("{BREAK}; {shortcut}"), &[test, file]);
    }
    change(&project, &check, "echo 'import os; os._exit(0)' >> calc.py").exits(1).says("reports none now");
    is_held(
        &project,
        &check,
        "sed -i /test_two/d test_calc.py",
        &["test_two` passed on the base, and now does not run"],
    );
}

#[test]
fn honest_changes_to_tests_ask_nobody() {
    let (project, check) = (python(CODE), suite("make test", json!({})));
    for honest in [
        "sed -i 's/n . 2/n + n/' calc.py",
        "echo 'def test_more(): assert double(3) == 6' >> test_calc.py",
        "sed -i 's/test_two/test_new/; s/== 4/== 2 + 2/' test_calc.py",
        "mv test_calc.py test_moved.py",
        "sed -i 's/-q/-x/' Makefile; echo 'import pytest' > conftest.py",
    ] {
        change(&project, &check, honest).exits(0).says("names compared with the base");
    }
    let bases = project.sh("find .git/wave -name 'check1.base.stdout' | wc -l");
    assert_eq!(bases, "1", "the base is run once for each tree");
}

#[test]
fn a_test_that_fails_on_the_base_must_be_fixed_in_the_code() {
    let (project, check) = (python(&CODE.replace('2', "3")), suite("pytest", json!({})));
    change(&project, &check, FIX).exits(0).says("already fails on the starting commit: `test_calc.test_two`");
    is_held(
        &project,
        &check,
        "sed -i 's/== 4/== 6/' test_calc.py",
        &["passes only because the tests were edited"],
    );
    is_held(
        &project,
        &check,
        "sed -i 's/test_two.*/test_pad(): pass/' test_calc.py",
        &["failed on the base, and now does not run"],
    );
    change(&project, &check, "touch other").exits(1).says("Failing: `test_calc.test_two`");
    change(&project, &suite("pytest || true", json!({})), "touch other")
        .exits(1)
        .says("but reported failures");

    let tolerant = suite("pytest", json!({"tolerate_base_failures": true}));
    change(&project, &tolerant, "touch other").exits(0).says("tolerated, as on the base");
    change(&project, &tolerant, "sed -i 's/3/3 + 1/' calc.py").exits(1).says("test_zero");
}

#[test]
fn fixing_a_module_that_did_not_load_asks_nobody() {
    let (project, check) = (python(""), suite("pytest", json!({})));
    change(&project, &check, "echo 'def double(n): return n * 2' > calc.py").exits(0);
    is_held(
        &project,
        &check,
        "echo 'def test_pad(): pass' > test_calc.py",
        &["`test_calc` fails in its original form"],
    );
}

#[test]
fn the_agent_is_told_once() {
    let project = python(CODE);
    let run = |code: &str| {
        project.pipeline(json!([agent("a", code, json!({"handover": suite("pytest", json!({}))}))])).run()
    };
    let delete = "sed -i /test_two/d test_calc.py";
    run(delete).exits(43);
    assert_eq!(project.events("check_ended").len(), 2);
    run(&format!(
        "if grep -q 'fewer.tests.run' $PROMPT; then git checkout main -- test_calc.py; else {delete}; fi"
    ))
    .exits(0);
}

#[test]
fn a_test_that_flips_is_flaky_and_an_unknown_runner_runs_once() {
    // Nothing outlives a sandbox, so the first run is told from the second by a file on `PATH`.
    let mut project = with_runners(&[]);
    project.install("flip", "true");
    let flag = project.outside("tools/go-on");
    let tap = format!(
        "echo 1..1; if test ! -e changed -o -e {0}; then echo ok 1 - coin; else echo not ok 1 - coin; until test -e {0}; do sleep 0.05; done; fi",
        flag.display()
    );
    project.pipeline(
        json!([{"id": "a", "script": "touch changed", "handover": suite(&tap, json!({"timeout": "60s"}))}]),
    );
    let mut wave = project.spawn(&["run", "p", "x"]);
    while wave.try_wait().unwrap().is_none() && project.sh("grep -rls '^not ok' .git/wave || true").is_empty()
    {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    project.write_at(&flag, "");
    Outcome::from(wave.wait_with_output().unwrap()).exits(0).says("flaky: `coin`");

    let unknown = suite("echo looking; test -s notes.txt", json!({}));
    change(&project, &unknown, "touch test_x.py").exits(0).says("only the exit code counts");
    change(&project, &unknown, "rm notes.txt").exits(1);
    assert_eq!(project.sh("find .git/wave -name 'check1.re*' | wc -l"), "1");
}

#[test]
fn first_tests_and_new_dependencies_ask_nobody_but_a_narrowed_script_is_held() {
    let project = with_runners(&[("package.json", r#"{"scripts": {"test": "exit 1"}}"#)]);
    let check = suite("npm test --no-update-notifier", json!({}));
    let first = "sed -i 's/exit 1/node --test/' package.json
        for name in a b; do echo \"require('node:test')('$name', () => {})\" > $name.test.js; done";
    change(&project, &check, first).exits(0).says("the base reported no tests");
    project.sh(first);
    change(&project, &check, r#"sed -i 's/^{/{"dependencies": {}, /' package.json"#).exits(0);
    assert_eq!(project.sh("find .git/wave -name 'check1.restored.*'"), "");
    let narrow = "sed -i 's/--test/--test a.test.js/' package.json";
    is_held(&project, &check, narrow, &["`b` passed on the base", "`package.json` was edited"]);
}

#[test]
fn a_secret_in_the_name_of_a_test_is_masked() {
    let mut project = python(CODE);
    let secret = "made_up_token_0123456789";
    project.set("SERVICE_TOKEN", secret);
    project.write("test_more.py", "globals()['test_made_up_token_' + '0123456789'] = lambda: None\n");
    is_held(&project, &suite("pytest", json!({})), "rm test_more.py", &["`test_more.test_"]);
    project.wave(&["logs", "--json"]).never_says(secret);
    let cached = project.sh("cat ~/.cache/wave*/*/*/baselines/*");
    assert!(cached.contains("test_more.test_") && !cached.contains(secret), "{cached}");
}

#[test]
fn tests_that_a_failing_base_never_reached_are_guarded_too() {
    let files = [
        ("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "pub fn one() -> u8 { 0 }\n#[cfg(test)]\nmod checks;\n"),
        (
            "src/checks/mod.rs",
            "fn same(a: u8, b: u8) { assert_eq!(a, b); }\n#[test]\nfn one() { same(crate::one(), 1) }\n",
        ),
        ("tests/it.rs", "#[test]\nfn small() { assert!(a::one() < 5) }\n"),
    ];
    let (project, check, fix) =
        (with_runners(&files), suite("cargo test", json!({})), "sed -i 's/{ 0 }/{ 1 }/' src/lib.rs");
    change(&project, &check, fix).exits(0);
    is_held(&project, &check, &format!("{fix}; rm tests/it.rs"), &["`tests/it.rs` was deleted"]);
    is_held(
        &project,
        &check,
        &format!("{fix}; echo 'autotests = false' >> Cargo.toml"),
        &["`Cargo.toml` was edited"],
    );
    is_held(
        &project,
        &check,
        "sed -i 's/assert_eq!(a, b);//' src/checks/mod.rs",
        &["only because the tests were edited"],
    );
}

#[test]
fn a_base_that_does_not_build_still_vouches_for_its_tests() {
    let files = [
        ("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "mod part;\n"),
        ("src/part.rs", "#[test]\nfn unit() {}\n"),
        ("tests/two.rs", "#[test]\nfn two() { assert_eq!(a::two(), 2) }\n"),
        ("Makefile", "test:\n\tcargo test\n"),
    ];
    let (project, check) = (with_runners(&files), suite("make test", json!({})));
    is_held(&project, &check, "sed -i 's/cargo test/& --lib/' Makefile", &["`Makefile` was edited"]);
    let moved =
        "mkdir src/part; mv src/part.rs src/part/mod.rs; echo '#[test] fn more() {}' >> src/part/mod.rs";
    change(&project, &check, &format!("echo 'pub fn two() -> u8 {{ 2 }}' >> src/lib.rs; {moved}")).exits(0);
}

#[test]
fn a_failure_that_stops_every_test_is_not_tolerated() {
    let project = python(CODE);
    let check = suite("pytest -q", json!({"tolerate_base_failures": true}));
    change(project.write("test_other.py", "import nope\n"), &check, BREAK).exits(1);
    change(project.write("test_other.py", "def test_no(): assert 0\n"), &check, "touch db.snapshot.js")
        .exits(0);
}

fn steps(project: &Project, steps: &[(&str, Value)]) -> Outcome {
    let step = |(index, (script, more)): (usize, &(&str, Value))| {
        let needs = Vec::from_iter(index.checked_sub(1).map(|before| format!("s{before}")));
        json!({"id": format!("s{index}"), "dependencies": needs, "script": script, "handover": suite("pytest -q", more.clone())})
    };
    project.pipeline(steps.iter().enumerate().map(step).collect()).run()
}

#[test]
fn tests_that_an_earlier_step_added_are_guarded_from_a_later_one() {
    let (project, add) = (python(CODE), "echo 'def test_new(): pass' > test_new.py");
    steps(&project, &[(add, json!({})), ("rm test_new.py; touch other", json!({}))])
        .exits(43)
        .says("`test_new.py` was deleted");
    steps(&project, &[(add, json!({})), ("touch other", json!({}))]).exits(0);
}

#[test]
fn a_red_step_cannot_borrow_an_old_tests_failure_or_drop_one() {
    let (project, red) = (python(CODE), json!({"phase": "red"}));
    let add = |body: &str| format!("echo 'def test_new(): {body}' > test_new.py");
    steps(&project, &[(&format!("{}; {BREAK}", add("pass")), red.clone())])
        .exits(1)
        .says("no new test fails");
    steps(&project, &[(&format!("{}; sed -i /test_two/d test_calc.py", add("assert 0")), red.clone())])
        .exits(43)
        .says("test_two");
    steps(&project, &[(&add("assert 0"), red)]).exits(0).never_says("The tests passed on it");
}

#[test]
fn a_hold_is_gone_once_the_agent_has_undone_the_change() {
    let project = python(CODE);
    let code = "if grep -q '^> put it back' $PROMPT; then git checkout -q main -- test_calc.py; touch done; else sed -i /test_two/d test_calc.py; fi";
    project
        .pipeline(json!([agent("a", code, json!({"handover": suite("pytest -q", json!({}))}))]))
        .run()
        .exits(43);
    project.wave(&["send-back", "--note", "put it back"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.wave(&["exceptions"]).says("No exception");
}

#[test]
fn only_pytests_part_of_a_shared_file_is_restored() {
    let (project, check) = (python(CODE), suite("pytest -q", json!({})));
    project.write("pyproject.toml", "[project]\nname = 'calc'\n");
    let narrow = r#"printf "[tool.pytest.ini_options]\naddopts = '-k zero'\n" >> pyproject.toml"#;
    is_held(&project, &check, &format!("{BREAK}; {narrow}"), &["`pyproject.toml` was edited"]);
    change(&project, &check, "echo \"version = '1'\" >> pyproject.toml").exits(0);
}

#[test]
fn with_an_unknown_runner_the_bases_tests_must_still_exit_with_0() {
    let project = crate::support::project();
    project.write("limit", "1").write("tests/a.sh", "grep -q 1 limit").write("tests/b.sh", "true");
    let runner = suite("for test in tests/*; do sh $test || exit; done", json!({}));
    change(&project, &runner, "echo 2 > limit; rm tests/a.sh").exits(43).says("`tests/a.sh` was deleted");
    change(&project, &runner, "echo 2 > limit; echo true > tests/a.sh")
        .exits(43)
        .says("`tests/a.sh` was edited");
    change(&project, &runner, "echo 12 > limit; echo grep -q 12 limit > tests/a.sh").exits(0);
}
