//! Runs a test command on one commit, in a fresh sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::{Cause, RelPath};

use super::report::{Report, State, listed};
use super::{places, runners};
use crate::attempt::{Chamber, Setting};
use crate::checks::Bench;
use crate::runtimes;
use crate::scratch::Scratch;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Suite {
    pub(super) setting: Setting,
    pub(super) code: String,
    pub(super) dir: RelPath,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) report: Report,
    /// How the command failed, with the end of its output.
    pub(super) failure: Option<String>,
    pub(super) timed_out: bool,
    pub(super) flaky: Vec<String>,
    pub(super) passed_on_rerun: bool,
    #[serde(skip)]
    pub(super) is_reused: bool,
}

impl Trial {
    /// A report of failure counts even if the command hid it from the exit code.
    pub(super) fn passed(&self) -> bool {
        self.failure.is_none() && self.report.counts.failed == 0 && self.report.failures().next().is_none()
    }

    /// Whether tests failed, and only ones that fail in `base`.
    pub(super) fn fails_only_as(&self, base: &Self) -> bool {
        let mut failures = self.report.failures().peekable();
        !self.timed_out && failures.peek().is_some() && failures.all(|name| base.report.fails(name))
    }

    pub(super) fn complaint(&self) -> String {
        let how = self.failure.as_deref().unwrap_or("exited with code 0, but reported failures");
        match listed(self.report.failures()) {
            names if names.is_empty() => how.into(),
            names => format!("{how}\nFailing: {names}"),
        }
    }
}

impl Suite {
    /// Runs it, and once more if tests were reported and it failed in a way that was not `expected`.
    pub(super) fn settle(
        &self,
        bench: &Bench,
        commit: &str,
        label: &str,
        expected: impl FnOnce(&Trial) -> Result<bool>,
    ) -> Result<Trial> {
        let first = self.run(bench, commit, label)?;
        if first.passed() || first.timed_out || first.report.is_empty() || expected(&first)? {
            return Ok(first);
        }
        let mut second = self.run(bench, commit, &format!("{label}rerun."))?;
        if second.report.is_empty() {
            return Ok(first);
        }
        let flipped = |name: &&String| second.report.state(name) == Some(State::Passed);
        second.flaky = first.report.failures().filter(flipped).cloned().collect();
        // A failure that merely went missing has not been seen to pass.
        let is_gone = |name: &String| second.report.state(name).is_none_or(|state| state == State::Skipped);
        if second.passed() && first.report.named(State::Failed).any(is_gone) {
            return Ok(first);
        }
        second.passed_on_rerun = second.passed();
        Ok(second)
    }

    /// A variable as the user's command would have had it.
    pub(super) fn variable(&self, workshop: &Workshop, name: &str) -> Option<String> {
        let is_passed = self.setting.passed_env.iter().any(|passed| passed == name);
        workshop.passable_env.get(name).filter(|_| is_passed).cloned()
    }

    fn run(&self, bench: &Bench, commit: &str, label: &str) -> Result<Trial> {
        let workshop = bench.workshop;
        let mut setting = self.setting.clone();
        setting.work.commit = commit.into();
        let _place = places::take(bench)?;
        let chamber = Chamber::open(workshop, &setting)?;
        let scratch = Scratch::new_in(workshop.scratch.path())?;
        let started = fs_err::metadata(scratch.path())?.modified()?;
        let mut invocation = runtimes::shell(&self.code);
        runners::instrument(&mut invocation, scratch.path(), |name| self.variable(workshop, name));
        let (failure, output) = bench.run(&chamber, &setting, &self.dir, label, invocation)?;

        let read_new = |dir: Untrusted, ending: &str| {
            let mut files = dir.files_under(Path::new("")).unwrap_or_default();
            files.retain(|(path, found)| {
                path.to_string_lossy().ends_with(ending) && found.modified().is_ok_and(|time| time > started)
            });
            files.sort_by(|(a, _), (b, _)| a.cmp(b));
            let read = |(path, _): (PathBuf, _)| {
                let content = dir.read(&path).ok()??;
                Some((path.display().to_string(), String::from_utf8_lossy(&content).into_owned()))
            };
            files.into_iter().filter_map(read).collect::<Vec<_>>()
        };
        let files = read_new(Untrusted::new(scratch.path()), "");
        let found = || read_new(chamber.project_files(), ".xml").into_iter().map(|(_, xml)| xml).collect();
        let mut report = runners::read(&output, &files, &workshop.repo.root.to_string_lossy(), found);
        // After parsing, because a report may have held a secret in escapes.
        let mask = |(name, state): (String, _)| (workshop.broker.secrets.mask_text(&name), state);
        report.tests = report.tests.into_iter().map(mask).collect();
        Ok(Trial {
            report,
            timed_out: failure.as_ref().is_some_and(|failure| failure.cause == Cause::Timeout),
            failure: failure.map(|failure| failure.message),
            flaky: Vec::new(),
            passed_on_rerun: false,
            is_reused: false,
        })
    }
}
