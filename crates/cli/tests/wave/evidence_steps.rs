//! Steps that are free to rewrite tests, test-first steps, and mutation.

use serde_json::json;
use wavelock_testkit::Project;

use crate::evidence::{CODE, change, python, suite, with_runners};

#[test]
fn a_step_may_be_free_to_rewrite_tests_and_the_next_is_not() {
    let project = python(CODE);
    let run = |next: &str| {
        let free = suite("pytest", json!({"may_rewrite_tests": true}));
        let steps = json!([
            {"id": "a", "script": "sed -i 's/n . 2/n * 3/; s/== 4/== 6/' *.py", "handover": free},
            {"id": "b", "dependencies": ["a"], "script": next, "handover": suite("pytest", json!({}))},
        ]);
        project.pipeline(steps).run()
    };
    run("touch other").exits(0).says("the step was free to rewrite tests");
    run("sed -i /test_two/d test_calc.py").exits(43);
}

#[test]
fn tests_written_first_must_fail_then_stay_then_pass() {
    let project = python(CODE);
    let run = |red: &str, green: &str| {
        let steps = json!([
            {"id": "a", "script": red, "handover": suite("pytest", json!({"phase": "red"}))},
            {"id": "b", "dependencies": ["a"], "script": green, "handover": suite("pytest", json!({"phase": "green"}))},
        ]);
        project.pipeline(steps).run()
    };
    let red = "printf 'import calc\\ndef test_half(): assert calc.half(4) == 2\\n' > test_half.py";
    let green = "echo 'def half(n): return n / 2' >> calc.py";
    run(red, green).exits(0).says("seen to fail: `test_half.test_half`").says("are unchanged, and pass");
    run("echo 'def test_easy(): pass' > test_half.py", green).exits(1).says("but the suite passes");
    run("echo 'double = 1' >> calc.py", green).exits(1).says("added or edited no test");
    run(red, "echo 'def test_half(): pass' > test_half.py").exits(1).says("are locked");
    run(red, "echo 'collect_ignore = [\"test_half.py\"]' > conftest.py").exits(1).says("but it does not run");
    run(red, "echo 'import calc; calc.half = lambda n: 2' > conftest.py")
        .exits(1)
        .says("as step `a` left them");
}

/// The shell is the runner: each line of `tests/cases` names a value and what `lib/test/values` must hold for it.
fn with_cases() -> Project {
    let project = crate::support::project();
    project.write("lib/test/values", "old=1\n").write("tests/cases", "old 1\n");
    project
}

const CASES: &str = "echo 1..$(grep -c . tests/cases); while read name value; do
    grep -qx $name=$value lib/test/values || printf 'not '; echo ok $((n += 1)) - $name; done < tests/cases";

#[test]
fn source_may_be_named_like_a_test_and_an_old_test_may_assert_the_bug() {
    let project = with_cases();
    let run = |green: &str| {
        let steps = json!([
            {"id": "a", "script": "echo new 2 >> tests/cases", "handover": suite(CASES, json!({"phase": "red"}))},
            {"id": "b", "dependencies": ["a"], "script": green, "handover": suite(CASES, json!({"phase": "green"}))},
        ]);
        project.pipeline(steps).run()
    };
    let fix = "echo new=2 >> lib/test/values";
    run(fix).exits(1).says("put back in `lib/test/values` (`project.not_tests`");
    project.write("wave.yaml", "project: {not_tests: [lib/test/]}");
    project.wave(&["fork"]).exits(0).says("are unchanged, and pass");

    let both = "sed -i s/1/3/ tests/cases lib/test/values";
    run(&format!("{fix}; {both}"))
        .exits(43)
        .says("`old` fails as step a left it")
        .says("was locked by step a");
    let bent = "echo new=9 >> lib/test/values; sed -i s/2/9/ tests/cases";
    run(&format!("{bent}; {both}")).exits(1).says("are locked");
    project.wave(&["logs", "--json"]).says("wave fork --from-step a");
    run(&format!("{fix}; echo old 1 >> tests/cases")).exits(1).says("are locked");
}

#[test]
fn a_step_that_adds_tests_is_held_unless_more_pass() {
    let (project, check) = (with_cases(), suite(CASES, json!({"adds_tests": true})));
    change(&project, &check, "echo new 2 > tests/unread").exits(43).says("no new test was seen to pass");
    change(&project, &check, "echo old 1 >> tests/cases").exits(0);
}

#[test]
fn stryker_measures_the_changed_files() {
    let config = r#"{"commandRunner": {"command": "node calc.test.js"}, "concurrency": 1}"#;
    let files =
        [("package.json", "{}"), ("stryker.conf.json", config), ("untested.js", "exports.a = 1 + 2;\n")];
    let (project, check) = (with_runners(&files), json!({"contract": {"type": "mutation"}}));
    let write = |test: &str| format!("echo 'exports.six = 2 * 3;' > calc.js; echo \"{test}\" > calc.test.js");
    change(&project, &check, &write("require('assert')(require('./calc').six == 6)"))
        .exits(0)
        .says("1 of 1 mutants");
    change(&project, &check, &write("require('./calc')")).exits(1).says("(0%, 80% needed)").says("calc.js:1");
}

#[test]
fn mutmut_measures_the_changed_files() {
    let config = "[mutmut]\npaths_to_mutate=src\n";
    let project =
        with_runners(&[("setup.cfg", config), ("src/untested.py", "def f(n):\n    return n + 1\n")]);
    let check = json!({"contract": {"type": "mutation", "tool": "mutmut"}});
    let write = |test: &str| {
        format!(
            "mkdir tests; printf '{CODE}' > src/calc.py; printf 'from calc import double\\ndef test_it(): {test}' > tests/test_calc.py"
        )
    };
    change(&project, &check, &write("assert double(3) == 6")).exits(0).says("(100%, 80% needed)");
    let constant = "echo 'A = 1' > src/calc.py; mkdir tests; echo 'def test_it(): import untested; untested.f(1)' > tests/test_it.py";
    change(&project, &check, constant).exits(0).says("no mutants in `src/calc.py`");
    change(&project, &check, &write("double(3)")).exits(1).says("(0%, 80% needed)").says("calc.x_double");
}

#[test]
fn cargo_mutants_measures_the_changed_files() {
    let files = [
        ("Cargo.toml", "[package]\nname = \"calc\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "pub mod calc;\npub fn untested() -> bool { true }\n"),
        ("src/calc.rs", ""),
    ];
    let (project, check) = (with_runners(&files), json!({"contract": {"type": "mutation"}}));
    let write = |test: &str| {
        format!(
            "echo 'pub fn name() -> String {{ 6.to_string() }} #[test] fn it() {{ {test}; }}' > src/calc.rs"
        )
    };
    change(&project, &check, &write(r#"assert_eq!(name(), "6")"#)).exits(0).says("(100%, 80% needed)");
    change(&project, &check, &write("name()")).exits(1).says("(0%, 80% needed)").says("src/calc.rs:1");
    change(&project, &check, "echo 'pub struct A;' > src/calc.rs").exits(0).says("no mutants");
}
