//! Test-first steps: the new tests are seen to fail, then locked, then seen to pass.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::{Commit, Node};

use super::report::{State, listed};
use super::restore::Restoration;
use super::suite::{Suite, Trial};
use crate::attempt::Resolver;
use crate::checks::Bench;

/// A step that writes failing tests.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Red {
    step: String,
    from: Commit,
    to: Commit,
    /// Empty where the tests did not build, or the runner named none.
    failing: Vec<String>,
}

impl Red {
    pub(super) fn of(node: &Node) -> Result<Self> {
        let step = node.key.to_string();
        let work = &node.output.as_ref().with_context(|| format!("step `{step}` wrote no tests"))?.work;
        // A later visit starts from the tests of the earlier one.
        let input = node.input.as_ref().filter(|_| node.visit == 1);
        let from = input.map_or(&work.line.origin, |input| &input.commit).clone();
        let failing = node.evidence.values().flat_map(|evidence| evidence.red.clone()).collect();
        Ok(Self { step, from, to: work.commit.clone(), failing })
    }

    pub(super) fn named(resolver: &Resolver, step: &str) -> Result<Self> {
        // A merge repeats the check, and may lie outside the sub-plan that the step is in.
        let earlier =
            || resolver.run.leading_to(&resolver.node.key).into_iter().rfind(|node| node.key.step == step);
        let node = resolver.run.node(&resolver.node.key.sibling(step)).or_else(earlier);
        Self::of(node.with_context(|| format!("there is no step `{step}`"))?)
    }

    /// The new tests that fail, or why the step has not shown any.
    pub(super) fn seen(
        &self,
        bench: &Bench,
        base: &Trial,
        now: &Trial,
    ) -> Result<Result<Vec<String>, String>> {
        let changes = Restoration::between(bench.workshop, &self.from, &self.to)?.changes;
        // A test that passed before fails for the right reason only if the step left the code alone.
        let edits = bench.workshop.plumbing.git.edits(&self.from, &self.to)?;
        let left_code_alone = edits.keys().all(|path| changes.iter().any(|(test, _)| test == path));
        let is_new = |name: &&String| match base.report.state(name) {
            Some(State::Passed) => left_code_alone,
            state => !state.is_some_and(State::is_failure),
        };
        let could_not_start = |how: &String| how.starts_with("exited with code 127");
        Ok(if changes.iter().all(|(_, how)| *how == "deleted") {
            Err("this step must add a failing test, and it added or edited no test".into())
        } else if now.passed() {
            Err("the new tests must fail before the code is written, but the suite passes".into())
        } else if now.timed_out || now.failure.as_ref().is_some_and(could_not_start) {
            Err(format!("no test was seen to fail: the suite {}", now.complaint()))
        } else if now.report.has_names() && !now.report.failures().any(|name| is_new(&name)) {
            Err(format!("no new test fails: the suite {}", now.complaint()))
        } else {
            Ok(now.report.named(State::Failed).filter(is_new).cloned().collect())
        })
    }

    /// Whether the step took any line out of a file that holds tests.
    pub(super) fn removes_test_lines(&self, bench: &Bench) -> Result<bool> {
        let plumbing = &bench.workshop.plumbing;
        let changes = Restoration::between(bench.workshop, &self.from, &self.to)?.changes;
        let counts = plumbing
            .git
            .run(["diff-tree", "-r", "-z", "--numstat", "--no-renames", &self.from, &self.to])
            .text()?;
        let removes = |line: &str| match *line.splitn(3, '\t').collect::<Vec<_>>() {
            [_, removed, path] => removed != "0" && changes.iter().any(|(test, _)| test.as_os_str() == path),
            _ => false,
        };
        Ok(counts.split('\0').any(removes))
    }

    /// What a person must see of the implementer's changes to tests, or why the work does not answer these.
    pub(super) fn answered(
        &self,
        suite: &Suite,
        bench: &Bench,
        base: &Trial,
        now: &Trial,
    ) -> Result<Result<Vec<String>, String>> {
        let (plumbing, commit, step) = (&bench.workshop.plumbing, &suite.setting.work.commit, &self.step);
        let locked = Restoration::between(bench.workshop, &self.from, &self.to)?.changes;
        let since = Restoration::between(bench.workshop, &self.to, commit)?;
        let name = |(path, _): &(PathBuf, &str)| path.display().to_string();
        let changed: Vec<_> = since.changes.iter().map(name).collect();
        let touched: Vec<_> = locked.iter().map(name).filter(|path| changed.contains(path)).collect();
        let refusal = |otherwise: String| match listed(&touched) {
            files if files.is_empty() => otherwise,
            files => format!(
                "the tests of step `{step}` are locked. Put back those in {files}, and change the code instead. \
                 If they are wrong, a person can have them written anew: `wave fork --from-step {step}`"
            ),
        };
        let unmet = |trial: &Trial| {
            let name = self.failing.iter().find(|name| trial.report.state(name) != Some(State::Passed))?;
            Some(format!("`{name}` from step `{step}` must pass, but it {}", trial.report.fate(name)))
        };
        if let Some(objection) = unmet(now) {
            return Ok(Err(refusal(objection)));
        }
        let is_added = |name: &String| base.report.state(name) != Some(State::Passed);
        let only_adds = locked.iter().all(|(_, how)| *how == "added");
        if only_adds && now.report.has_names() && !now.report.named(State::Passed).any(is_added) {
            return Ok(Err(refusal(format!("none of the tests from step `{step}` was seen to pass"))));
        }
        // Another file, such as a new `conftest.py`, may be what makes them pass.
        let restored = since.commit(plumbing, commit)?;
        let trial = match restored == *commit {
            true => now.clone(),
            false => suite.settle(bench, &restored, "locked.", |trial| Ok(trial.fails_only_as(now)))?,
        };
        let fails = !trial.passed() && !trial.fails_only_as(now);
        let Some(objection) =
            unmet(&trial).or_else(|| fails.then(|| format!("the suite {}", trial.complaint())))
        else {
            return Ok(if touched.is_empty() { Ok(Vec::new()) } else { Err(refusal(String::new())) });
        };

        // An old test may assert the very bug. Without names, it cannot be told from a new one.
        let others: Vec<_> = trial.report.failures().filter(|name| !now.report.fails(name)).collect();
        if !self.failing.is_empty() && unmet(&trial).is_none() && !trial.timed_out && !others.is_empty() {
            let tests = others.iter().map(|name| format!("`{name}` fails as step {step} left it"));
            let files = touched.iter().map(|path| format!("`{path}` was locked by step {step}, and changed"));
            return Ok(Ok(tests.chain(files).collect()));
        }
        Ok(Err(refusal(format!(
            "what counts as tests was put back in {} (`project.not_tests` in wave.yaml exempts source files), \
             and with the tests as step `{step}` left them, {objection}\n\
             Leave those tests alone. Or a person can exempt a file and run `wave fork`, or have the tests \
             written anew: `wave fork --from-step {step}`",
            listed(&changed)
        ))))
    }
}
