//! What `cargo test` and nextest print.

use std::collections::BTreeMap;

use crate::checks::tests::report::{State, Tests};

pub(super) fn libtest(output: &str) -> Tests {
    let mut tests = Tests::new();
    let mut unfinished = None;
    let mut is_listing = false;
    for line in output.lines() {
        if line.starts_with("running ") && (line.ends_with(" test") || line.ends_with(" tests")) {
            is_listing = true;
        } else if line == "failures:" || line == "successes:" || line.starts_with("test result: ") {
            // What follows is the tests' own output.
            is_listing = false;
        } else if is_listing {
            // With `--nocapture`, a test's output comes between its name and its result.
            let named = line.strip_prefix("test ").and_then(|line| line.split_once(" ... "));
            let result = named.map_or(line, |(name, result)| {
                unfinished = Some(name);
                result
            });
            let state = match result.split(',').next() {
                Some("ok") => State::Passed,
                Some("FAILED") => State::Failed,
                Some("ignored") => State::Skipped,
                _ => continue,
            };
            // A doctest's line number changes with any edit above it.
            let name = unfinished.take().and_then(|name| name.split(" (line ").next());
            tests.extend(name.map(|name| (name.trim_end_matches(" - should panic").into(), state)));
        }
    }
    tests
}

/// A failure is printed twice, and a retried test more often: the last line stands.
pub(super) fn nextest(output: &str) -> Tests {
    let parse = |line: &str| {
        let (status, rest) = line.trim_start().split_once(" [")?;
        let (time, name) = rest.split_once("] ")?;
        let state = match status.rsplit(' ').next()? {
            "PASS" | "LEAK" => State::Passed,
            "FAIL" | "TIMEOUT" | "ABORT" | "LEAK-FAIL" => State::Failed,
            "SKIP" => State::Skipped,
            signal if signal.starts_with("SIG") => State::Failed,
            _ => return None,
        };
        let name =
            name.strip_prefix('(').and_then(|name| name.split_once(") ")).map_or(name, |(_, name)| name);
        (time.ends_with('s') || state == State::Skipped).then(|| (name.trim().to_string(), state))
    };
    if !output.contains("Nextest run ID") && !output.contains(" Summary [") {
        return Tests::new();
    }
    output.lines().filter_map(parse).collect::<BTreeMap<_, _>>().into_iter().collect()
}
