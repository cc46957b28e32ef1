//! Runs a result's tests once more, on its merge with what the user has done since the run began.

use std::sync::Arc;

use anyhow::Result;
use wavelock_core::evidence::TestPhase;
use wavelock_core::plan::{Action, CheckKind, OnCheckFailure, Plan, Step};
use wavelock_core::{Node, Run};

use super::{Kind, TestCheck, memory};
use crate::Engine;
use crate::attempt::Resolver;
use crate::checks::Bench;
use crate::refusal::refuse;
use crate::workshop::Workshop;

impl Engine {
    pub fn tests_before_landing(&self, run: &Run) -> Result<bool> {
        let head = self.repo.git.commit_of("HEAD")?;
        Ok(run.landed().is_none() && head.as_ref() != Some(&run.start().head) && !suites(run).is_empty())
    }

    /// Refuses unless each passes on `commit`. Says whether there was any.
    pub(crate) fn test_merge(&self, run: &Run, commit: &str, branch: &str) -> Result<bool> {
        let suites = suites(run);
        if suites.is_empty() {
            return Ok(false);
        }
        // No agent works, so this takes no account, and no consent but for what the tests use.
        let bare = |(node, _): &(&Node, _)| {
            Arc::new(Step { policy: node.step.policy.clone(), ..Step::new(&node.key.step, Action::Pass) })
        };
        let plan = Plan {
            steps: suites.iter().map(bare).collect(),
            hooks: Vec::new(),
            requirements: Default::default(),
            ..Plan::clone(run.plan())
        };
        let preparation = self.prepare_for(&plan, &[])?;
        let workshop = &Workshop::new(self, Arc::new(plan), run.start(), run.usage(), preparation)?;
        let log = workshop.scratch.path().join("landing.");
        let bench =
            &Bench { workshop, reporter: Arc::new(drop), log, stop: &workshop.stop, runs_tests: true };
        for (node, index) in suites {
            let Kind::Suite(mut check) = TestCheck::new(&Resolver { run, node, workshop }, index)?.0 else {
                continue;
            };
            // A run that was cleaned has no artifacts left.
            for suite in [&mut check.suite, &mut check.base] {
                suite.setting.files.retain(|_, _| !run.is_cleaned());
            }
            let now = memory::trial(&check.suite, bench, commit, "", |_| Ok(false))?;
            if !now.passed() && !check.tolerates(bench, &now)? {
                let (code, id) = (check.suite.code.trim(), &run.start().run);
                return Err(refuse(
                    format!("`{code}` fails on the merge with your later changes: it {}", now.complaint()),
                    format!(
                        "`wave continue {id} \"mend the merge\"` gives it to the agent, or merge {branch} yourself"
                    ),
                ));
            }
        }
        Ok(true)
    }
}

/// The full suites that vouch for the result, each as a step and its place among that step's checks.
fn suites(run: &Run) -> Vec<(&Node, usize)> {
    let result =
        run.last_result().filter(|last| last.work().is_some_and(|work| run.was_tested(&work.commit)));
    let steps = result.map(|last| run.leading_to(&last.key)).unwrap_or_default();
    let mut all = Vec::new();
    // What a deploy environment grants is for its own step alone.
    for node in steps.into_iter().filter(|node| node.step.policy.environment.is_none()) {
        for (index, (check, (_, result, _))) in node.step.checks.iter().zip(node.check_results()).enumerate()
        {
            if let CheckKind::TestSuite { rules, .. } = &check.kind
                && !rules.is_quick
                && rules.phase != Some(TestPhase::Red)
                && !matches!(check.on_failure, OnCheckFailure::Warn | OnCheckFailure::SkipRest)
                && result == "passed"
            {
                all.push((node, index));
            }
        }
    }
    let commit = |(node, _): &(&Node, usize)| node.work().map(|work| work.commit.clone());
    let last = all.last().and_then(commit);
    all.retain(|suite| commit(suite) == last);
    all
}
