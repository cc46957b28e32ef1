//! Judges a suite's result against its base.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::{Evidence, TestPhase, TestRules};

use super::report::{State, listed};
use super::suite::{Suite, Trial};
use super::test_first::Red;
use super::{judgement, memory};
use crate::checks::{Bench, Judged};

pub(super) const TOLERATE: &str =
    "to allow that, set `project.tolerate_base_failures: true` in wave.yaml, then `wave rerun`";

/// Whether [`TOLERATE`] would be of use, if the base fails as this does. Waves have no such key.
pub(super) fn could_tolerate(bench: &Bench, rules: &TestRules, trial: &Trial) -> bool {
    !rules.tolerate_base_failures
        && bench.workshop.plan.board.wave.is_none()
        && trial.report.named(State::Failed).next().is_some()
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SuiteCheck {
    pub(super) suite: Suite,
    pub(super) base: Suite,
    pub(super) rules: TestRules,
    /// This step, or the one whose tests it must pass.
    pub(super) red: Option<Red>,
    /// What the steps before a merge or the final checks have on hold.
    pub(super) held: Vec<String>,
    /// No attempt came first, beside which the base could have run.
    pub(super) starts_base: bool,
    /// Tests that must be seen to pass.
    pub(super) expected: Vec<String>,
}

impl SuiteCheck {
    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let Self { suite, rules, .. } = self;
        let is_tolerated = |trial: &Trial| self.tolerates(bench, trial);
        let now = memory::trial(suite, bench, &suite.setting.work.commit, "", is_tolerated)?;
        let runners = Vec::from_iter(now.report.runners.iter().map(String::as_str)).join(" and ");
        let mut notes =
            Vec::from_iter((!now.report.is_empty()).then(|| format!("{runners}: {}", now.report.counts)));
        if now.is_reused {
            notes.push("reused from an earlier pass on the same tree".into());
        }
        if !now.flaky.is_empty() {
            notes.push(format!("flaky: {}", listed(&now.flaky)));
        } else if now.passed_on_rerun {
            notes.push("flaky: it passed only when run again".into());
        }
        let mut evidence = Evidence { flaky: now.flaky.clone(), ..Evidence::default() };
        let verdict = if now.passed() || rules.phase == Some(TestPhase::Red) || is_tolerated(&now)? {
            self.compare(bench, &now, &mut notes, &mut evidence.red)?
        } else {
            let is_old =
                could_tolerate(bench, rules, &now) && now.fails_only_as(&memory::base(&self.base, bench)?);
            let hint = if is_old {
                format!("only what failed on the base fails; {TOLERATE}. ")
            } else {
                String::new()
            };
            Verdict::Failed(format!("{hint}`{}` {}", suite.code.trim(), now.complaint()))
        };
        if rules.may_rewrite_tests {
            notes.push("the step was free to rewrite tests".into());
        }
        evidence.summary = notes.join("; ").replace(char::is_control, " ");
        Ok(Judged { verdict, evidence: Some(evidence).filter(|_| !notes.is_empty()) })
    }

    /// A failure that stops every test from running leaves nothing to tolerate.
    pub(super) fn tolerates(&self, bench: &Bench, trial: &Trial) -> Result<bool> {
        Ok(self.rules.tolerate_base_failures
            && trial.report.counts.ran() > 0
            && trial.fails_only_as(&memory::base(&self.base, bench)?))
    }

    fn compare(
        &self,
        bench: &Bench,
        now: &Trial,
        notes: &mut Vec<String>,
        red: &mut Vec<String>,
    ) -> Result<Verdict> {
        let Self { suite, rules, .. } = self;
        let base = memory::base(&self.base, bench)?;
        if let (Some(TestPhase::Red), Some(step)) = (&rules.phase, &self.red) {
            return Ok(match step.seen(bench, &base, now)? {
                Ok(failing) => {
                    notes.push(match listed(&failing) {
                        names if names.is_empty() => "seen to fail, with no failing test named".into(),
                        names => format!("seen to fail: {names}"),
                    });
                    *red = failing;
                    let is_whole = now.report.has_names() && now.report.named(State::Broken).next().is_none();
                    let is_gone = |name: &&String| {
                        is_whole
                            && !rules.may_rewrite_tests
                            && matches!(now.report.state(name), None | Some(State::Skipped))
                    };
                    let gone = base.report.named(State::Passed).filter(is_gone);
                    let details: Vec<_> = gone
                        .map(|name| format!("`{name}` passed on the base, and now {}", now.report.fate(name)))
                        .collect();
                    // A runner that stops at the first failure leaves tests out too, so only a removal counts.
                    if !details.is_empty() && step.removes_test_lines(bench)? {
                        Verdict::Doubtful(Hold { kind: HoldKind::Tests, details })
                    } else {
                        Verdict::Passed
                    }
                }
                Err(reason) => Verdict::Failed(reason),
            });
        }

        if now.report.is_empty() && !base.report.is_empty() {
            let code = suite.code.trim();
            let reason =
                format!("`{code}` reported tests on the base ({}) and reports none now", base.report.counts);
            return Ok(Verdict::Failed(reason));
        }
        notes.push(match (&base.report, &now.report) {
            (_, now) if now.is_empty() => "no tests were reported, so only the exit code counts".into(),
            (base, _) if base.is_empty() => "the base reported no tests to compare".into(),
            (base, now) if base.has_names() && now.has_names() => "names compared with the base".into(),
            _ => "only counts compared with the base".into(),
        });
        if !now.passed() {
            notes.push(format!("tolerated, as on the base: {}", listed(now.report.failures())));
        }
        let passed = || now.report.named(State::Passed);
        let unseen = self.expected.iter().filter(|test| !passed().any(|name| is_called(name, test)));
        match listed(unseen) {
            _ if self.expected.is_empty() => {}
            _ if !now.report.has_names() => {
                notes.push("the runner names no tests, so the expected ones were not looked for".into())
            }
            unseen if unseen.is_empty() => notes.push(format!("seen to pass: {}", listed(&self.expected))),
            unseen => {
                return Ok(Verdict::Failed(format!("these tests must run and pass, and did not: {unseen}")));
            }
        }
        let mut details = Vec::new();
        if let Some(step) = &self.red {
            match step.answered(suite, bench, &base, now)? {
                Ok(doubts) => details = doubts,
                Err(objection) => return Ok(Verdict::Failed(objection)),
            }
            let how =
                if details.is_empty() { "are unchanged, and pass" } else { "pass as they were written" };
            notes.push(format!("the tests written first {how}"));
        }
        if !rules.may_rewrite_tests {
            details.extend(judgement::doubts(suite, bench, &self.base.setting.work.commit, &base, now)?);
        }
        let mut details = judgement::not_yet_held(details, &self.held);
        let (before, after) = (base.report.counts.passed, now.report.counts.passed);
        if rules.adds_tests && !now.report.is_empty() && after <= before {
            details.push(format!(
                "no new test was seen to pass: {before} passed on the base, and {after} now. \
                 Each must be a test of its own, in a file that `{}` runs",
                suite.code.trim()
            ));
        }
        Ok(if details.is_empty() {
            Verdict::Passed
        } else {
            Verdict::Doubtful(Hold { kind: HoldKind::Tests, details })
        })
    }
}

/// A runner puts a file, module or class before a test's own name, and its parameters after it.
fn is_called(reported: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    reported.match_indices(name).any(|(start, _)| {
        let after = &reported[start + name.len()..];
        !name.is_empty()
            && !reported[..start].ends_with(is_word)
            && (after.is_empty() || after.starts_with(['[', '/']) || after.starts_with(" ("))
    })
}
