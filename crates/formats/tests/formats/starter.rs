//! What `wave init` detects and writes.

use wavelock_formats::Options;
use wavelock_formats::starter::{self, Detected};

use crate::scratch::{Scratch, brief};

fn initialised(test_command: Option<&str>) -> Scratch {
    let detected = Detected {
        language: None,
        setup_command: Some("a && (b: #c)".into()),
        test_command: test_command.map(String::from),
    };
    Scratch::empty().with("wave.yaml", starter::manifest("a: \"b\" #c".as_ref(), &detected))
}

#[test]
fn the_starter_compiles() {
    let scratch = initialised(Some("sh -c 'x: #y'"));
    let project = scratch.project();
    assert!(project.has_manifest() && project.check().is_empty());
    let plan = project.compile("fix", &Options::default()).unwrap();
    assert_eq!(plan.setup.command.as_deref(), Some("a && (b: #c)"));
}

#[test]
fn without_a_test_command_it_says_what_to_set() {
    let errors = initialised(None).project().compile("fix", &Options::default()).unwrap_err();
    assert!(brief(&errors).contains("is not set / set `project.test_command` in wave.yaml"), "{errors}");
}

#[test]
fn test_commands_are_detected() {
    let node = ("package.json", r#"{"scripts": {"test": "vitest"}}"#);
    let stub = ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#);
    let unit = "class TestA(unittest.TestCase): pass";
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[], ""),
        (&[("Cargo.toml", "[package]")], "cargo test"),
        (&[("Cargo.toml", "[workspace]")], "cargo test --workspace"),
        (&[("go.mod", "")], "go test ./..."),
        (&[("pom.xml", ""), ("mvnw", "")], "./mvnw test"),
        (&[node], "npm test"),
        (&[node, ("pnpm-lock.yaml", "")], "pnpm test"),
        (&[stub], ""),
        (&[stub, ("Makefile", ".PHONY: test\nlint test: all\n")], "make test"),
        (&[("Makefile", ".PHONY: test\ntest := 1\n")], ""),
        (&[("app.py", "")], ""),
        (&[("pyproject.toml", "[tool.pytest.ini_options]")], "python3 -m pytest"),
        (&[stub, ("tests/test_a.py", "def test_a(): pass")], "python3 -m pytest"),
        (&[("test_a.py", unit)], "python3 -m unittest discover"),
        (&[("tests/test_a.py", unit), ("tests/__init__.py", "")], "python3 -m unittest discover"),
        (
            &[("tests/test_a.py", unit), ("src/a.py", "")],
            "PYTHONPATH=src:$PYTHONPATH python3 -m unittest discover -s tests",
        ),
        (&[("a_test.py", unit)], "python3 -m unittest discover -p '*test*.py'"),
        (&[("test_a.py", unit), ("tests/test_b.py", unit)], "python3 -m unittest test*.py tests/test*.py"),
    ];
    for (files, expected) in cases {
        let scratch = files.iter().fold(Scratch::empty(), |scratch, (path, text)| scratch.with(path, text));
        assert_eq!(starter::detect(scratch.root()).test_command.unwrap_or_default(), *expected, "{files:?}");
    }
}

#[test]
fn installs_are_detected() {
    let (node, bare) = (("package.json", r#"{"scripts": {"test": "vitest"}}"#), ("package.json", "{}"));
    let member = ("packages/a/package.json", node.1);
    let project = "[build-system]\r\n[project.optional-dependencies]\r\ndocs = []\r\ntest = [\"pytest\"]\r\n";
    let venv = "python3 -m venv --clear .venv && .venv/bin/pip install";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: &[(Files, &str, &str)] = &[
        (
            &[("Cargo.toml", "[workspace]")],
            "cargo fetch && (cargo test --workspace --no-run || true)",
            "cargo test --workspace",
        ),
        (&[node, ("package-lock.json", "")], "npm ci --no-audit", "npm test"),
        (&[node, ("yarn.lock", ""), (".yarnrc.yml", "")], "yarn install --immutable", "yarn test"),
        (&[bare, member, ("pnpm-workspace.yaml", "")], "pnpm install", "pnpm -r test"),
        (&[bare, ("pnpm-workspace.yaml", "")], "pnpm install", ""),
        (
            &[("package.json", r#"{"workspaces": []}"#), member],
            "npm install --no-audit",
            "npm test --workspaces --if-present",
        ),
        (&[("pyproject.toml", project), ("uv.lock", "")], "uv sync --extra test", "uv run python -m pytest"),
        (
            &[("pyproject.toml", project), ("src/a.py", "")],
            &format!("{venv} -e '.[test]' pytest"),
            ".venv/bin/python -m pytest",
        ),
        (
            &[("requirements.txt", ""), ("test_a.py", "")],
            &format!("{venv} -r requirements.txt"),
            ".venv/bin/python -m unittest discover",
        ),
        (&[("test_a.py", "")], "", "python3 -m unittest discover"),
    ];
    for (files, install, test) in cases {
        let scratch = files.iter().fold(Scratch::empty(), |scratch, (path, text)| scratch.with(path, text));
        let Detected { setup_command, test_command, .. } = starter::detect(scratch.root());
        assert_eq!([setup_command, test_command].map(Option::unwrap_or_default), [*install, *test]);
    }
}
