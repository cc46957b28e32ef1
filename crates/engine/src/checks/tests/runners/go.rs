//! What `go test -v` prints, plain or wrapped by `-json`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::checks::tests::report::{State, Tests};

pub(super) fn read(output: &str) -> Tests {
    let mut tests = Tests::new();
    // A package is named after its tests, and `-json` interleaves packages.
    let mut waiting = BTreeMap::<String, Tests>::new();
    for line in output.lines() {
        let event = line.starts_with("{\"Time\"").then(|| serde_json::from_str::<Value>(line).ok()).flatten();
        let field = |name| event.as_ref().and_then(|event| event[name].as_str());
        let waiting = waiting.entry(field("Package").unwrap_or_default().into()).or_default();
        let line = field("Output").unwrap_or(line).trim();
        if let Some((status, rest)) = line.strip_prefix("--- ").and_then(|line| line.split_once(": ")) {
            let state = match status {
                "PASS" => State::Passed,
                "FAIL" => State::Failed,
                "SKIP" => State::Skipped,
                _ => continue,
            };
            waiting.extend(rest.rsplit_once(" (").map(|(name, _)| (name.into(), state)));
        } else if let Some(rest) = line.strip_prefix("ok  \t").or(line.strip_prefix("FAIL\t")) {
            let package = rest.split_whitespace().next().unwrap_or_default();
            if rest.ends_with(" failed]") {
                tests.push((package.into(), State::Broken));
            }
            tests.extend(waiting.drain(..).map(|(name, state)| (format!("{package}.{name}"), state)));
        }
    }
    tests
}
