//! Python has no one test command, and `unittest` passes when it looks in the wrong place.

use std::path::Path;

use super::detect::{Detected, text_of};
use crate::files::{files_under, names_in};
use crate::shell::argument;

const CONFIGURATION: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile"];
const REQUIREMENTS: &[&str] = &[
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
];
const EXTRAS: &str = "[project.optional-dependencies]";

pub(super) fn detect(root: &Path) -> Option<Detected> {
    let names = names_in(root);
    let tests = test_files(root, &names);
    let configuration: Vec<_> =
        CONFIGURATION.iter().chain(REQUIREMENTS).filter_map(|file| text_of(root, file)).collect();
    if tests.is_empty() && configuration.is_empty() && !names.iter().any(|name| name.ends_with(".py")) {
        return None;
    }
    let has = |file: &str| root.join(file).is_file();
    let is_pytest_style = |text: String| {
        let is_plain =
            text.lines().any(|line| line.starts_with("def test") || line.starts_with("class Test"));
        text.contains("import pytest")
            || text.contains("from pytest")
            || is_plain && !text.contains("TestCase")
    };
    let uses_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].into_iter().any(has)
        || configuration.iter().any(|text| text.contains("pytest"))
        || tests.iter().filter_map(|file| text_of(root, file)).any(is_pytest_style);
    let arguments = if uses_pytest { Some("pytest".into()) } else { unittest(root, &tests) };

    let (install, python) = match (has("uv.lock"), has("poetry.lock")) {
        (true, _) => (Some(uv_sync(root)), "uv run python"),
        (_, true) => (Some("poetry install".into()), "poetry run python"),
        _ => match pip_install(root, uses_pytest) {
            None => (None, "python3"),
            install => (install, ".venv/bin/python"),
        },
    };
    let finds_itself = has("uv.lock") || has("poetry.lock") || is_package(root);
    let path = if !finds_itself && root.join("src").is_dir() && !has("src/__init__.py") {
        // The engine learns the names of tests through its own entry there.
        "PYTHONPATH=src:$PYTHONPATH "
    } else {
        ""
    };
    let test = arguments.map(|arguments| format!("{path}{python} -m {arguments}"));
    Some(Detected::new("python", test.as_deref()).after(install.as_deref()))
}

fn is_package(root: &Path) -> bool {
    root.join("setup.py").is_file()
        || text_of(root, "pyproject.toml").is_some_and(|text| text.contains("[build-system]"))
}

/// The keys of a table in `pyproject.toml` that usually name what the tests need.
fn test_groups(root: &Path, table: &str) -> Vec<String> {
    let text = text_of(root, "pyproject.toml").unwrap_or_default();
    let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with(table)).skip(1);
    let keys = lines
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| Some(line.split_once('=')?.0.trim()));
    keys.filter(|key| ["dev", "test", "tests", "testing"].contains(key)).map(String::from).collect()
}

fn uv_sync(root: &Path) -> String {
    let is_workspace =
        text_of(root, "pyproject.toml").is_some_and(|text| text.contains("[tool.uv.workspace]"));
    let extras = test_groups(root, EXTRAS).into_iter().map(|extra| format!(" --extra {extra}"));
    let groups = test_groups(root, "[dependency-groups]").into_iter().filter(|group| group != "dev");
    let options: String = extras.chain(groups.map(|group| format!(" --group {group}"))).collect();
    format!("uv sync{}{options}", if is_workspace { " --all-packages" } else { "" })
}

/// Nothing for a project that declares no dependencies, which is tested with the user's own Python.
fn pip_install(root: &Path, add_pytest: bool) -> Option<String> {
    let files = REQUIREMENTS.iter().filter(|file| root.join(file).is_file());
    let mut wanted: Vec<_> = files.map(|file| format!("-r {file}")).collect();
    let declares = wanted.is_empty()
        && text_of(root, "pyproject.toml").is_some_and(|text| text.contains("\ndependencies"));
    // Editable, so that a step's own sources are the ones imported.
    if is_package(root) || declares {
        let extras = test_groups(root, EXTRAS).join(",");
        wanted.push(if extras.is_empty() { "-e .".into() } else { format!("-e '.[{extras}]'") });
    }
    let pytest = if add_pytest { " pytest" } else { "" };
    // pip removes nothing, so without `--clear` a dropped requirement would still be there for the checks.
    (!wanted.is_empty()).then(|| {
        format!("python3 -m venv --clear .venv && .venv/bin/pip install {}{pytest}", wanted.join(" "))
    })
}

/// Those at the root, and under its packages and usual test directories.
fn test_files(root: &Path, names: &[String]) -> Vec<String> {
    let is_searched = |name: &&String| {
        matches!(name.as_str(), "tests" | "test" | "src") || root.join(name).join("__init__.py").is_file()
    };
    let under = |dir: &String| {
        files_under(&root.join(dir)).iter().map(|file| format!("{dir}/{file}")).collect::<Vec<_>>()
    };
    let files = names.iter().cloned().chain(names.iter().filter(is_searched).flat_map(under));
    files.filter(|path| is_prefixed(path) || path.ends_with("_test.py")).collect()
}

fn is_prefixed(path: &str) -> bool {
    path.ends_with(".py") && path.rsplit('/').next().is_some_and(|name| name.starts_with("test"))
}

/// Discovery descends only into packages, so it has to start in the last directory that is not one.
fn unittest(root: &Path, tests: &[String]) -> Option<String> {
    fn start_of<'a>(root: &Path, test: &'a str) -> &'a str {
        let mut dirs = test.rmatch_indices('/').map(|(slash, _)| &test[..slash]);
        dirs.find(|dir| !root.join(dir).join("__init__.py").is_file()).unwrap_or(".")
    }
    let start = start_of(root, tests.first()?);
    if tests.iter().any(|test| start_of(root, test) != start) {
        // No one discovery reaches them all, so each directory's tests are named.
        let glob = |test: &String| {
            let dir = test.rsplit_once('/').map(|(dir, _)| argument(dir) + "/").unwrap_or_default();
            dir + if is_prefixed(test) { "test*.py" } else { "*_test.py" }
        };
        let globs: std::collections::BTreeSet<_> = tests.iter().map(glob).collect();
        return Some(format!("unittest {}", Vec::from_iter(globs).join(" ")));
    }
    let from = if start == "." { String::new() } else { format!(" -s {}", argument(start)) };
    let pattern = if tests.iter().all(|test| is_prefixed(test)) { "" } else { " -p '*test*.py'" };
    Some(format!("unittest discover{from}{pattern}"))
}
