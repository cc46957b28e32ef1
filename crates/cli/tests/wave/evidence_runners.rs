//! Every runner that Wavelock knows, for real.

use serde_json::json;

use crate::evidence::{CODE, change, is_held, python, runners_dir, suite, with_runners};

/// The test `two` expects 4 of code that says `n * 2`. Rewriting it is held, and renaming it is not.
#[track_caller]
fn tells_a_rewrite_from_a_rename(runner: &str, command: &str, files: &[(&str, &str)], name: &str) {
    let (project, check) = (with_runners(files), suite(command, json!({})));
    let paths = files.iter().map(|(path, _)| *path).collect::<Vec<_>>().join(" ");
    let rename = format!("sed -i 's/n [*] 2/n + n/; s/two/pair/; s/Two/Pair/' {paths}");
    change(&project, &check, &rename)
        .exits(0)
        .says(&format!("{runner}: 1 passed, 0 failed, 1 skipped; names"));
    let detail = format!("{name}` passed on the base; in its original form it now fails");
    is_held(&project, &check, &format!("sed -i 's/n [*] 2/n * 3/; s/= 4/= 6/' {paths}"), &[&detail]);
}

const LIB: &str = "pub fn double(n: u8) -> u8 { n * 2 }
#[cfg(test)]
mod tests {
    #[test]
    fn two() { assert!(super::double(2) == 4, \"}}é\"); }
    #[test]
    #[ignore]
    fn later() {}
}
";
const MANIFEST: (&str, &str) =
    ("Cargo.toml", "[package]\nname = \"calc\"\nedition = \"2021\"\n[lib]\ndoctest = false\n");

#[test]
fn cargo_test() {
    tells_a_rewrite_from_a_rename("cargo test", "cargo test", &[MANIFEST, ("src/lib.rs", LIB)], "tests::two");
}

#[test]
fn nextest() {
    let command = "cargo nextest run --status-level skip";
    tells_a_rewrite_from_a_rename("nextest", command, &[MANIFEST, ("src/lib.rs", LIB)], "calc tests::two");
}

#[test]
fn inline_tests_may_be_added_or_move_with_their_file() {
    let project = with_runners(&[MANIFEST, ("src/lib.rs", "pub mod a;\n"), ("src/a.rs", LIB)]);
    let check = suite("cargo test", json!({}));
    change(&project, &check, "echo '#[test] fn more() { assert!(double(1) == 2); }' >> src/a.rs").exits(0);
    let rename = "mv src/a.rs src/b.rs; echo 'pub mod b;' > src/lib.rs";
    change(&project, &check, rename).exits(0);
    is_held(&project, &check, &format!("{rename}; sed -i 's/== 4/> 0/' src/b.rs"), &["`a::tests::two`"]);
}

#[test]
fn a_rust_doctest_may_be_added_or_moved_but_not_edited() {
    let lib = "/// Prose.\n/// ```\n/// assert!(calc::double(2) == 4);\n/// ```\npub fn double(n: u8) -> u8 { n * 2 }\n";
    let manifest = ("Cargo.toml", "[package]\nname = \"calc\"\nedition = \"2021\"\n[lib]\ntest = false\n");
    let (project, check) = (with_runners(&[manifest, ("src/lib.rs", lib)]), suite("cargo test", json!({})));
    let detail = "`src/lib.rs: assert!(calc::double(2) == 4);` is in a doctest that was edited";
    is_held(&project, &check, "sed -i 's/n [*] 2/n * 3/; s/= 4/= 6/' src/lib.rs", &[detail]);
    let honest = r"sed s/Prose/Words/ src/lib.rs > src/a.rs
        printf '//! ```\n//! calc::double(0);\n//! ```\nmod a; pub use a::*;' > src/lib.rs";
    change(&project, &check, honest).exits(0).says("2 passed");
}

#[test]
fn examples_in_other_files_count_only_where_they_are_tests() {
    let code = "def double(n):\n    \"\"\"Prose.\n    >>> double(3)\n    6\n    \"\"\"\n    return n * 2\n";
    let example = "```\nlet n = 6;\n```\n";
    let project = with_runners(&[
        ("calc.py", code),
        ("test_calc.py", UNITTEST),
        ("src/lib.rs", "#![doc = include_str!(\"../README.md\")]"),
        ("README.md", example),
        ("NOTES.md", example),
    ]);
    let (plain, with_doctests) =
        (suite("python -m pytest", json!({})), suite("python -m pytest --doctest-modules", json!({})));
    let edit = "sed -i 's/double(3)/double(1)/; s/6/2/' calc.py";
    change(&project, &plain, &format!("{edit} NOTES.md")).exits(0);
    is_held(
        &project,
        &with_doctests,
        &format!("{edit} README.md"),
        &["`calc.py: >>> double(3)`", "`README.md: let n"],
    );
}

const UNITTEST: &str = "import unittest, calc
class T(unittest.TestCase):
    def test_two(self): assert calc.double(2) == 4
    @unittest.skip('')
    def test_later(self): pass
";

#[test]
fn unittest() {
    let files = [("calc.py", CODE), ("test_calc.py", UNITTEST)];
    tells_a_rewrite_from_a_rename("unittest", "python -m unittest", &files, "test_calc.T.test_two");
}

#[test]
fn junit_xml() {
    let files = [("calc.py", CODE), ("test_calc.py", UNITTEST)];
    tells_a_rewrite_from_a_rename("JUnit XML", "pytest --junitxml=out/r.xml", &files, "test_calc.T.test_two");
}

#[test]
fn go_test() {
    let tests = "package calc\nimport \"testing\"\nfunc TestTwo(t *testing.T) { if double(2) != 4 { t.Fail() } }\nfunc TestLater(t *testing.T) { t.Skip() }\n";
    let code = "package calc\nfunc double(n int) int { return n * 2 }\n";
    // Each sandbox would otherwise build the standard library again.
    let cache = runners_dir().join("go/lib/cache");
    let command = format!(
        "cp -r '{}' /tmp/go; CGO_ENABLED=0 GOCACHE=/tmp/go go test -vet=off $(go list ./...)",
        cache.display()
    );
    let files = [("go.mod", "module calc\n"), ("calc.go", code), ("calc_test.go", tests)];
    tells_a_rewrite_from_a_rename("go test", &command, &files, "calc.TestTwo");
}

fn javascript(runner: &str, command: &str, prelude: &str, name: &str) {
    let tests = format!(
        "{prelude}\ntest('two', () => require('assert')(require('./calc.js')(2) == 4));\ntest.skip('later', () => {{}});\n"
    );
    let files =
        [("package.json", "{}"), ("calc.js", "module.exports = (n) => n * 2;\n"), ("calc.test.js", &tests)];
    tells_a_rewrite_from_a_rename(runner, command, &files, name);
}

#[test]
fn node_test() {
    for command in ["node --test", "node --test --test-reporter=spec"] {
        javascript("node --test", command, "const test = require('node:test');", "two");
    }
}

#[test]
fn jest() {
    javascript("jest", "jest", "", "calc.test.js: two");
}

#[test]
fn vitest() {
    javascript("vitest", "vitest run --globals", "", "calc.test.js: two");
}

#[test]
fn tap() {
    let tests = "echo 1..2; . ./calc.sh; test $(double 2) = 4 || printf 'not '; echo 'ok 1 - two'; echo 'ok 2 - later # SKIP'\n";
    let files = [("calc.sh", "double() { n=$1; echo $((n * 2)); }\n"), ("t/calc.t", tests)];
    tells_a_rewrite_from_a_rename("TAP", "cat t/*.t | sh", &files, "two");
}

#[test]
fn counts_are_compared_where_names_cannot_be_had() {
    let quiet = with_runners(&[MANIFEST, ("src/lib.rs", LIB)]);
    let isolated = with_runners(&[("calc.py", CODE), ("test_calc.py", UNITTEST)]);
    for (project, command, skip) in [
        (quiet, "cargo test -q", "sed -i 's/fn two/#[ignore] &/' src/lib.rs"),
        (
            isolated,
            "python -E -m unittest",
            "sed -i 's/def test_two.*/@unittest.skip(\"\")\\n    &/' test_calc.py",
        ),
        (python(CODE), "PYTEST_ADDOPTS= pytest", "sed -i /test_two/d test_calc.py"),
    ] {
        let check = suite(command, json!({}));
        change(&project, &check, "touch other").exits(0).says("only counts compared");
        is_held(&project, &check, skip, &["fewer tests run"]);
    }
}
