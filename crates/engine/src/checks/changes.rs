//! Checks on a step's diff.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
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
            Rule::Sources(SourceDiff { min_files, files, exclude }) => {
                let git = &workshop.plumbing.git;
                let count = changed(git, [&self.from, &self.to], std::slice::from_ref(files), exclude)?.len();
                let found = format!("{count} changed files match `{}`", files.as_str());
                Ok(match count >= *min_files {
                    true => Judged::passed(found),
                    false => {
                        Verdict::Failed(format!("{found} and are not excluded, but {min_files} must")).into()
                    }
                })
            }
        }
    }

    fn count_tests(&self, workshop: &Workshop, rule: &TestCount) -> Result<Judged> {
        let git = &workshop.plumbing.git;
        let from = rule.base.as_ref().map_or(Ok(self.from.clone()), |base| self.fork_from(workshop, base))?;
        let (files, test) =
            (changed(git, [&from, &self.to], &rule.files, &[])?, regex::Regex::new(&rule.test)?);
        let tests_in = |commit: &str| {
            let name = |path: &Path| format!("{commit}:{}", path.display()).replace('\n', " ");
            let mut tests = Vec::new();
            let contents = git.read_files(&files.iter().map(|path| name(path)).collect::<Vec<_>>())?;
            for (path, content) in files.iter().zip(contents) {
                let content = String::from_utf8_lossy(content.as_deref().unwrap_or_default());
                let starts =
                    content.trim_start_matches('\u{feff}').lines().filter(|line| test.is_match(line));
                tests.extend(starts.map(|line| format!("{}: {}", path.display(), line.trim())));
            }
            anyhow::Ok(tests)
        };
        let (mut gone, now) = (tests_in(&from)?, tests_in(&self.to)?);
        let counts = format!("the changed files had {} tests, and have {}", gone.len(), now.len());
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
