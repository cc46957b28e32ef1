//! The `spec` reporter of `node --test`, the default since Node 23. Earlier versions print TAP.

use crate::checks::tests::report::{State, Tests};

pub(super) fn read(output: &str) -> Tests {
    // Failures are repeated after the totals.
    let Some((results, _)) = output.split_once("\nℹ tests ") else { return Tests::new() };
    let parse = |line: &str| {
        let (mark, rest) = line.trim_start().split_once(' ')?;
        let (name, after) = rest.rsplit_once("ms)")?;
        let name = name.rsplit_once(" (")?.0;
        let state = match mark {
            "✔" | "✖" | "﹣" | "⚠" if after.contains('#') => State::Skipped,
            "✔" => State::Passed,
            "✖" => failure(name),
            _ => return None,
        };
        Some((name.into(), state))
    };
    results.lines().filter_map(parse).collect()
}

/// Node reports a file that it could not load as a test of that name.
pub(super) fn failure(name: &str) -> State {
    let is_file = name.rsplit_once('.').is_some_and(|(_, end)| ["js", "cjs", "mjs", "ts"].contains(&end));
    if is_file && !name.contains(' ') { State::Broken } else { State::Failed }
}
