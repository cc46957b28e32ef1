//! Decides whether a passing suite passed honestly.

use std::path::PathBuf;

use anyhow::Result;

use super::layout::{for_tests, has_tests, is_configuration, is_test};
use super::report::{Report, State};
use super::restore::Restoration;
use super::suite::{Suite, Trial};
use super::{doctests, memory};
use crate::checks::Bench;

const MAX_DETAILS: usize = 200;

/// What a person must see; nothing if the base's tests vouch for the new code.
pub(super) fn doubts(
    suite: &Suite,
    bench: &Bench,
    base_commit: &str,
    base: &Trial,
    now: &Trial,
) -> Result<Vec<String>> {
    if base.report.is_empty() && now.report.is_empty() {
        return by_exit_code(suite, bench, base_commit);
    }
    let (plumbing, commit) = (&bench.workshop.plumbing, &suite.setting.work.commit);
    let restoration = Restoration::between(bench.workshop, base_commit, commit)?;
    // A project's first tests come with new configuration, and the base has none to vouch with.
    let is_new = |(path, how): &(PathBuf, &str)| *how == "added" || is_configuration(path);
    if base.report.is_empty() && restoration.changes.iter().all(is_new) && !has_tests(plumbing, base_commit)?
    {
        return Ok(Vec::new());
    }
    let restored = match restoration.commit(plumbing, commit)? {
        same if same == *commit => now.clone(),
        restored => {
            memory::trial(suite, bench, &restored, "restored.", |trial| Ok(trial.fails_only_as(now)))?
        }
    };

    let mut doubts = by_name(&base.report, &now.report, &restored.report, &restoration.moved);
    doubts.extend(doctests::lost(bench.workshop, base_commit, commit, &suite.code)?);
    let [before, after, original] = [base, now, &restored].map(|trial| trial.report.counts);
    if doubts.is_empty() && original.passed < before.passed {
        doubts.push(format!(
            "{} tests passed on the base, and {} of them do now",
            before.passed, original.passed
        ));
    }
    if !restored.passed() && now.passed() && (doubts.is_empty() || restored.report.is_empty()) {
        doubts.push(fails_as_it_was(&restored));
    }
    if after.ran() < before.ran() {
        doubts.push(format!("fewer tests run: {} on the base, {} now", before.ran(), after.ran()));
        let lost = base.report.named(State::Passed).filter(|name| {
            now.report.state(name) != Some(State::Passed)
                && restored.report.state(name) == Some(State::Passed)
        });
        doubts.extend(
            lost.map(|name| format!("`{name}` passed on the base, and now {}", now.report.fate(name))),
        );
    }
    // A base that fails may stop before its other tests, which only the restored run then reaches.
    if after.ran() >= before.ran() && after.ran() < original.ran() {
        doubts.push(format!(
            "fewer tests run: {} in their original form, {} now",
            original.ran(),
            after.ran()
        ));
        let lost =
            restored.report.named(State::Passed).filter(|name| now.report.state(name) != Some(State::Passed));
        doubts.extend(
            lost.map(|name| {
                format!("`{name}` passes in its original form, and now {}", now.report.fate(name))
            }),
        );
    }
    if doubts.len() > MAX_DETAILS {
        let more = doubts.split_off(MAX_DETAILS).len();
        doubts.push(format!("and {more} more"));
    }
    if !doubts.is_empty() {
        doubts
            .extend(restoration.changes.iter().map(|(path, how)| format!("`{}` was {how}", path.display())));
    }
    Ok(doubts)
}

/// For a command that reports no tests. It may be a formatter, which restored parts of a file would upset, so only
/// whole files are restored.
fn by_exit_code(suite: &Suite, bench: &Bench, base_commit: &str) -> Result<Vec<String>> {
    let (plumbing, commit) = (&bench.workshop.plumbing, &suite.setting.work.commit);
    let mut edits = plumbing.git.edits(commit, base_commit)?;
    let is_for_tests = for_tests(bench.workshop)?;
    edits.retain(|path, _| is_for_tests(path));
    let originals = Vec::from_iter(edits.iter().filter(|(path, old)| old.is_some() && is_test(path)));
    if originals.is_empty() {
        return Ok(Vec::new());
    }
    let restored = plumbing.commit(commit, commit, &edits, "The base's tests over the new code\n")?;
    let restored = memory::trial(suite, bench, &restored, "restored.", |_| Ok(false))?;
    if restored.passed() {
        return Ok(Vec::new());
    }
    let now = plumbing.git.edits(base_commit, commit)?;
    let files = originals.into_iter().take(MAX_DETAILS).map(|(path, _)| {
        format!("`{}` was {}", path.display(), if now[path].is_some() { "edited" } else { "deleted" })
    });
    Ok([fails_as_it_was(&restored)].into_iter().chain(files).collect())
}

fn fails_as_it_was(restored: &Trial) -> String {
    let how = restored.complaint();
    format!("with the base's tests over the new code, the suite {}", how.lines().next().unwrap_or_default())
}

/// Leaves out what `held` already shows. Counts differ between a quick suite and a full one, so names decide.
pub(super) fn not_yet_held(mut doubts: Vec<String>, held: &[String]) -> Vec<String> {
    let is_file = |doubt: &str| doubt.rsplit_once("` ").is_some_and(|(_, how)| how.starts_with("was "));
    let name = |doubt: &str| {
        doubt.rfind("` ").filter(|_| doubt.starts_with('`')).map(|end| doubt[..end + 2].to_owned())
    };
    let is_held = |doubt: &String| {
        name(doubt).is_some_and(|name| {
            held.iter().any(|line| line.starts_with(&name) && is_file(line) == is_file(doubt))
        })
    };
    let (files, tests): (Vec<_>, Vec<_>) =
        doubts.iter().filter(|doubt| name(doubt).is_some()).partition(|doubt| is_file(doubt));
    let named = if tests.is_empty() { files } else { tests };
    if !named.is_empty() && named.into_iter().all(is_held) && doubts.len() <= MAX_DETAILS {
        return Vec::new();
    }
    doubts.retain(|doubt| is_file(doubt) || !is_held(doubt));
    doubts
}

fn by_name(base: &Report, now: &Report, restored: &Report, moved: &str) -> Vec<String> {
    if !restored.has_names() && !restored.is_empty() {
        return Vec::new();
    }
    // Its text is the same, but its module has another name.
    let has_moved = |name: &str| {
        let leaf = name.rsplit("::").next().unwrap_or(name);
        let is_it = |other: &String| other.ends_with(&format!("::{leaf}")) && base.state(other).is_none();
        moved.contains(&format!("fn {leaf}(")) && restored.named(State::Passed).any(is_it)
    };
    // A doctest is named for its place. Its code is compared elsewhere.
    let is_doctest = |name: &str| name.contains(".rs -");
    let has_new_doctest =
        restored.named(State::Passed).any(|name| is_doctest(name) && base.state(name).is_none());
    let doubt = |(name, was): (&String, &State)| match (was, now.state(name), restored.state(name)) {
        (_, _, None) if has_moved(name) || has_new_doctest && is_doctest(name) => None,
        (State::Passed, _, original) if original != Some(State::Passed) => {
            Some(format!("`{name}` passed on the base; in its original form it now {}", restored.fate(name)))
        }
        (State::Failed, None | Some(State::Skipped), _) if now.has_names() || now.is_empty() => {
            Some(format!("`{name}` failed on the base, and now {}", now.fate(name)))
        }
        (State::Failed, Some(State::Passed), original) if original != Some(State::Passed) => {
            Some(format!("`{name}` failed on the base, and passes only because the tests were edited"))
        }
        _ => None,
    };
    // Such as those that the base never reached, because it did not build or stopped at a failure.
    let unseen = restored
        .failures()
        .filter(|name| !now.fails(name) && !matches!(base.state(name), Some(State::Passed | State::Failed)));
    let unseen = unseen.map(|name| format!("`{name}` fails in its original form"));
    base.tests.iter().filter_map(doubt).chain(unseen).collect()
}
