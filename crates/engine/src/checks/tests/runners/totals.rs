//! The closing lines of runners that named no tests.

use crate::checks::tests::report::{Counts, Report};

pub(super) fn read(output: &str) -> Report {
    let mut report = Report::default();
    let mut unittests = None;
    for line in output.lines().map(|line| line.trim_matches([' ', '='])) {
        let words: Vec<_> =
            line.split([' ', ',', ';', '(', ')', '=']).filter(|word| !word.is_empty()).collect();
        // Of the numbers at `offset` from each of these labels.
        let sum = |labels: &[&str], offset: usize| {
            let pairs = words.windows(2).filter(|pair| labels.contains(&pair[1 - offset]));
            pairs.filter_map(|pair| pair[offset].parse::<u32>().ok()).map(|n| n as usize).sum::<usize>()
        };
        let runner = match words[..] {
            ["test", "result:", ..] => "cargo test",
            ["Summary", ..] if line.contains(" run: ") => "nextest",
            ["Tests:", .., "total"] => "jest",
            ["Tests", ..] if line.ends_with(')') => "vitest",
            ["Ran", count, "test" | "tests", "in", _] => {
                unittests = count.parse::<u32>().ok();
                continue;
            }
            ["OK" | "FAILED", ..] if unittests.is_some() => "unittest",
            [_, "passed" | "failed" | "skipped", ..] if words.contains(&"in") => "pytest",
            _ => continue,
        };
        let Counts { passed, failed, skipped } = &mut report.counts;
        if let Some(ran) = unittests.take().filter(|_| runner == "unittest") {
            let expected = if line.contains("expected failures") { sum(&["failures"], 1) } else { 0 };
            let bad = if words[0] == "OK" { 0 } else { sum(&["failures", "errors"], 1) };
            let idle = sum(&["skipped"], 1) + if bad == 0 { expected } else { 0 };
            *passed += (ran as usize).saturating_sub(bad + idle);
            *failed += bad;
            *skipped += idle;
        } else {
            *passed += sum(&["passed"], 0);
            *failed += sum(&["failed"], 0);
            *skipped += sum(&["skipped", "ignored", "xfailed", "todo"], 0);
        }
        report.runners.insert(runner.into());
    }
    report
}
