//! Jest's JSON report, which Vitest and our shim for unittest write too.

use serde_json::Value;

use crate::checks::tests::report::{State, Tests};

pub(super) fn read(json: &str, root: &str) -> Tests {
    let report: Value = serde_json::from_str(json).unwrap_or_default();
    let mut tests = Tests::new();
    for file in report["testResults"].as_array().into_iter().flatten() {
        let path = file["name"].as_str().unwrap_or_default();
        let path = path.strip_prefix(root).unwrap_or(path).trim_start_matches('/');
        let results = file["assertionResults"].as_array().map_or(&[][..], Vec::as_slice);
        if results.is_empty() && file["status"] == "failed" {
            tests.push((path.into(), State::Broken));
        }
        for test in results {
            let state = match test["status"].as_str() {
                Some("passed") => State::Passed,
                Some("failed") => State::Failed,
                _ => State::Skipped,
            };
            let name = test["fullName"].as_str().unwrap_or_default().trim();
            tests.push((if path.is_empty() { name.into() } else { format!("{path}: {name}") }, state));
        }
    }
    tests
}
