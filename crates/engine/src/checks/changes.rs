//! Checks on a step's diff.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::event::Verdict;
use wavelock_core::plan::{SourceDiff, TestCount};
use wavelock_core::{Commit, Node, Pattern, Policy, WriteRules};

use super::{Judged, start_of, work_of};
use crate::repo::git::Git;
use crate::text::head;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ChangeCheck {
    from: Commit,
    to: Commit,
    rule: Rule,
}

#[derive(Debug, Serialize, Deserialize)]
enum Rule {
    Tests(TestCount),
    Sources(SourceDiff),
}

impl ChangeCheck {
    pub(super) fn of_tests(node: &Node, rule: &TestCount) -> Result<Self> {
        Self::new(node, Rule::Tests(rule.clone()))
    }

    pub(super) fn of_sources(node: &Node, rule: &SourceDiff) -> Result<Self> {
        Self::new(node, Rule::Sources(rule.clone()))
    }

    fn new(node: &Node, rule: Rule) -> Result<Self> {
        Ok(Self { from: start_of(node)?, to: work_of(node)?.commit.clone(), rule })
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Judged> {
        match &self.rule {
            Rule::Tests(rule) => self.count_tests(workshop, rule),
            Rule::Sources(rule) => self.judge_sources(&workshop.plumbing.git, rule),
        }
    }

    fn judge_sources(&self, git: &Git, rule: &SourceDiff) -> Result<Judged> {
        let SourceDiff { min_files, files, exclude, is_append_only, pending_mark } = rule;
        let paths = changed(git, [&self.from, &self.to], std::slice::from_ref(files), exclude)?;
        let agreeing = if paths.len() == 1 { "file matches" } else { "files match" };
        let found = format!("{} changed {agreeing} `{}`", paths.len(), files.as_str());
        if paths.len() < *min_files {
            return Ok(Verdict::Failed(format!("{found}, exclusions aside, but {min_files} must")).into());
        }
        if !is_append_only && pending_mark.is_none() {
            return Ok(Judged::passed(found));
        }
        let versions = texts(git, &self.from, &paths)?.into_iter().zip(texts(git, &self.to, &paths)?);
        let mut details = Vec::new();
        for (path, (old, new)) in paths.iter().map(|path| path.display()).zip(versions) {
            let now: Vec<_> = new.split_whitespace().collect();
            if *is_append_only && !now.starts_with(&Vec::from_iter(old.split_whitespace())) {
                let from = &self.from;
                return Ok(Verdict::Failed(format!(
                    "`{path}` may only grow at its end. Put back what it held: `git show {from}:{path}`"
                ))
                .into());
            }
            let Some(mark) = pending_mark.as_deref().filter(|mark| old.contains(mark)) else { continue };
            if !only_loses(&old, mark, &now) {
                details.push(format!(
                    "the pending tests in `{path}` changed by more than losing their `{mark}` lines"
                ));
            }
        }
        Ok(match details.is_empty() {
            true => Judged::passed(format!("{found}, and keep what they must")),
            false => Verdict::Doubtful(Hold { kind: HoldKind::Tests, details }).into(),
        })
    }

    fn count_tests(&self, workshop: &Workshop, rule: &TestCount) -> Result<Judged> {
        let git = &workshop.plumbing.git;
        let from = rule.base.as_ref().map_or(Ok(self.from.clone()), |base| self.fork_from(workshop, base))?;
        let (files, test) =
            (changed(git, [&from, &self.to], &rule.files, &[])?, regex::Regex::new(&rule.test)?);
        let tests_in = |commit: &str| {
            let mut tests = Vec::new();
            for (path, content) in files.iter().zip(texts(git, commit, &files)?) {
                let starts = content.lines().filter(|line| test.is_match(line));
                tests.extend(starts.map(|line| format!("{}: {}", path.display(), line.trim())));
            }
            anyhow::Ok(tests)
        };
        let (mut gone, now) = (tests_in(&from)?, tests_in(&self.to)?);
        let counts = format!("tests in the changed files: {} before, {} now", gone.len(), now.len());
        if gone.len() <= now.len() + rule.max_deletions {
            return Ok(Judged::passed(counts));
        }
        for kept in now {
            gone.iter().position(|test| *test == kept).map(|index| gone.remove(index));
        }
        let (allowed, gone) = (rule.max_deletions, head(&gone.join("\n"), 4000));
        Ok(Verdict::Failed(format!("{counts}; at most {allowed} may go. Put these back:\n{gone}")).into())
    }

    /// Where the work left `base`, so that tests which `base` has gained since are not missed.
    fn fork_from(&self, workshop: &Workshop, base: &str) -> Result<Commit> {
        let git = &workshop.repo.git;
        let revision = base.strip_prefix("HEAD").map_or(base.into(), |steps| format!("{}{steps}", self.to));
        let base =
            git.commit_of(&revision)?.with_context(|| format!("the `base_ref` `{base}` names no commit"))?;
        git.run(["merge-base", &base, &self.to]).text()
    }
}

/// Whether `now` is the words of `old`, less any of the lines that hold `mark`.
fn only_loses(old: &str, mark: &str, now: &[&str]) -> bool {
    // A marked line may be kept or gone, so the lines so far can end at several of the words.
    let mut ends = BTreeSet::from([0]);
    for line in old.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let kept = ends.iter().filter(|end| now[**end..].starts_with(&words)).map(|end| end + words.len());
        ends = kept.chain(ends.iter().copied().filter(|_| line.contains(mark))).collect();
    }
    ends.contains(&now.len())
}

pub(super) fn changed(
    git: &Git,
    [from, to]: [&str; 2],
    wanted: &[Pattern],
    unwanted: &[Pattern],
) -> Result<Vec<PathBuf>> {
    let scope = Policy { write: wanted.into(), deny_write: unwanted.into(), ..Policy::default() };
    let scope = WriteRules::new(&scope, &[], Vec::new())?;
    Ok(git.edits(from, to)?.into_keys().filter(|path| scope.judge(&[path]).is_none()).collect())
}

/// A file that the commit lacks is empty.
pub(super) fn texts(git: &Git, commit: &str, paths: &[PathBuf]) -> Result<Vec<String>> {
    let names = paths.iter().map(|path| format!("{commit}:{}", path.display()).replace('\n', " "));
    let text = |content: Option<Vec<u8>>| {
        String::from_utf8_lossy(&content.unwrap_or_default()).trim_start_matches('\u{feff}').to_owned()
    };
    Ok(git.read_files(&names.collect::<Vec<_>>())?.into_iter().map(text).collect())
}

#[test]
fn any_pending_lines_may_go_and_nothing_else_may_change() {
    let allows = |new: &str| only_loses("x MARK\na\nx MARK\nb", "MARK", &Vec::from_iter(new.split(' ')));
    for new in ["a b", "x MARK a b", "a x MARK b"] {
        assert!(allows(new), "{new}");
    }
    for new in ["a", "x a b", "a b x MARK", "x MARK x MARK a b", "x MARK a c"] {
        assert!(!allows(new), "{new}");
    }
}
