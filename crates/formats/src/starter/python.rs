//! Python has no one test command, and `unittest` passes when it looks in the wrong place.

use std::path::Path;

use super::detect::{Detected, text_of};
use crate::files::{files_under, names_in};

const CONFIGURATION: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "Pipfile",
    "requirements.txt",
    "requirements-dev.txt",
];

pub(super) fn detect(root: &Path) -> Option<Detected> {
    let names = names_in(root);
    let tests = test_files(root, &names);
    let configuration: Vec<_> = CONFIGURATION.iter().filter_map(|file| text_of(root, file)).collect();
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
    let python = match (has("uv.lock"), has("poetry.lock")) {
        (true, _) => "uv run python",
        (_, true) => "poetry run python",
        _ if root.join("src").is_dir() && !has("src/__init__.py") => "PYTHONPATH=src python3",
        _ => "python3",
    };
    Some(Detected::new("python", arguments.map(|arguments| format!("{python} -m {arguments}")).as_deref()))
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
    let quoted = |path: &str| match path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => path.into(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    };
    if tests.iter().any(|test| start_of(root, test) != start) {
        // No one discovery reaches them all, so each directory's tests are named.
        let glob = |test: &String| {
            let dir = test.rsplit_once('/').map(|(dir, _)| quoted(dir) + "/").unwrap_or_default();
            dir + if is_prefixed(test) { "test*.py" } else { "*_test.py" }
        };
        let globs: std::collections::BTreeSet<_> = tests.iter().map(glob).collect();
        return Some(format!("unittest {}", Vec::from_iter(globs).join(" ")));
    }
    let from = if start == "." { String::new() } else { format!(" -s {}", quoted(start)) };
    let pattern = if tests.iter().all(|test| is_prefixed(test)) { "" } else { " -p '*test*.py'" };
    Some(format!("unittest discover{from}{pattern}"))
}
