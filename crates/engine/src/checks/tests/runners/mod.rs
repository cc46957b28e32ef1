//! Learns which tests ran without changing the user's command: a few variables go in, and reports come out.

mod cargo;
mod go;
mod jest;
mod junit;
mod node;
mod tap;
mod totals;

use std::path::Path;

use wavelock_sandbox::{Access, Mount};

use super::report::Report;
use crate::runtimes::Invocation;

/// Where a jail finds the directory for reports. The shims know it too.
const REPORTS: &str = "/run/wave/reports";

/// Asks each runner to name its tests, keeping what the user's own variables say.
pub(super) fn instrument(invocation: &mut Invocation, reports: &Path, own: impl Fn(&str) -> Option<String>) {
    invocation.files.extend([
        Mount::bind(reports, REPORTS, Access::Writable),
        Mount::file("/run/wave/python/sitecustomize.py", include_str!("sitecustomize.py")),
        Mount::file("/run/wave/reporter.cjs", include_str!("reporter.cjs")),
    ]);
    for (name, ours, separator) in [
        // pytest expands the variable, which the shim sets, so a command may run it more than once.
        ("PYTEST_ADDOPTS", "--junitxml=/run/wave/reports/pytest.${WAVE_PYTHON_PID}.xml", " "),
        ("PYTHONPATH", "/run/wave/python", ":"),
        ("GOFLAGS", "-v", " "),
        ("NODE_OPTIONS", "--require=/run/wave/reporter.cjs", " "),
    ] {
        let value = own(name).map_or(ours.into(), |theirs| [ours, &theirs].join(separator));
        invocation.env.push((name.into(), value));
    }
}

/// `files` are the shims' reports by name; `found` gives the XML files that the command wrote in the project.
pub(super) fn read(
    output: &str,
    files: &[(String, String)],
    root: &str,
    found: impl FnOnce() -> Vec<String>,
) -> Report {
    let output = without_colour(output);
    let mut report = Report::default();
    for (name, content) in files {
        match name.split('.').next().unwrap_or_default() {
            "pytest" => report.add("pytest", junit::read(content)),
            "unittest" => report.add("unittest", jest::read(content, root)),
            runner @ ("jest" | "vitest") => report.add(runner, jest::read(content, root)),
            _ => {}
        }
    }
    report.add("cargo test", cargo::libtest(&output));
    report.add("nextest", cargo::nextest(&output));
    report.add("go test", go::read(&output));
    report.add("node --test", node::read(&output));
    let is_node = output.contains("\n# duration_ms ");
    report.add(if is_node { "node --test" } else { "TAP" }, tap::read(&output));
    if report.is_empty() {
        found().iter().for_each(|content| report.add("JUnit XML", junit::read(content)));
    }
    if report.is_empty() { totals::read(&output) } else { report }
}

fn without_colour(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    let rest =
        parts.map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest));
    first.into_iter().chain(rest).collect()
}
