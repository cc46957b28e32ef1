//! The Test Anything Protocol.

use super::node;
use crate::checks::tests::report::{State, Tests};

pub(super) fn read(output: &str) -> Tests {
    // Without a plan or a version, a line that starts with "ok" is only prose.
    let is_plan = |line: &str| line.strip_prefix("1..").is_some_and(|n| n.trim().parse::<u32>().is_ok());
    if !output.lines().any(|line| is_plan(line) || line.starts_with("TAP version ")) {
        return Tests::new();
    }
    let lines: Vec<_> = output.lines().collect();
    let parse = |(place, line): (usize, &&str)| {
        let line = line.trim_start();
        let failed = line.strip_prefix("not ");
        let rest = failed.unwrap_or(line).strip_prefix("ok")?;
        // `go test` ends a package with "ok" and a tab.
        if !rest.is_empty() && !rest.starts_with(' ') || rest.starts_with("  \t") {
            return None;
        }
        let (rest, directive) = rest.split_once(" #").unwrap_or((rest, ""));
        let name =
            rest.trim().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches([' ', '-']);
        let name = if name.is_empty() { format!("test{rest}") } else { name.into() };
        let directive = directive.trim_start().to_ascii_lowercase();
        let state = match failed {
            _ if directive.starts_with("skip") || directive.starts_with("todo") => State::Skipped,
            // tape reports what a test threw as one more assertion, named by the error.
            Some(_) if lines.get(place + 2).is_some_and(|line| line.trim() == "operator: error") => {
                State::Broken
            }
            Some(_) => node::failure(&name),
            None => State::Passed,
        };
        Some((name, state))
    };
    lines.iter().enumerate().filter_map(parse).collect()
}

#[test]
fn what_a_test_threw_is_a_failure_whose_name_a_fix_need_not_keep() {
    let output = "TAP version 13\nnot ok 1 is equal\n  ---\n    operator: equal\n  ...\n\
                  not ok 2 TypeError: xs is null\n  ---\n    operator: error\n  ...\n1..2\n";
    let expected = [("is equal".to_string(), State::Failed), ("TypeError: xs is null".into(), State::Broken)];
    assert_eq!(read(output), expected);
}
