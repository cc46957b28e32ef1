//! The checks that are made once, on work that is about to ship.

use wavelock_core::evidence::TestRules;
use wavelock_core::plan::{Check, CheckKind, OnCheckFailure};

use super::compiler::Compiler;
use crate::shell;

impl Compiler<'_> {
    /// Called once, when the plan has all of its steps.
    pub(super) fn plan_final_checks(&mut self) {
        self.plan.skips_commit_hooks = self.manifest.at("project.commit_hooks").flag() == Some(false);
        let quick = self.manifest.at("project.quick_test_command");
        if quick.text().is_some_and(|code| !code.is_empty() && shell::runs_nothing(code)) {
            let message = "this test command runs nothing, so it would always pass";
            self.errors.add(&quick.span, message, "write the command that runs the fast tests, or remove it");
        }
    }

    /// Puts the project's quick tests in place of its full suite, which becomes a final check.
    pub(super) fn quickened(&mut self, mut check: Check) -> Check {
        let command = |key| self.manifest.get("project").get(key).text().filter(|code| !code.is_empty());
        let (Some(quick), CheckKind::TestSuite { script, dir, timeout, rules }) =
            (command("quick_test_command"), &mut check.kind)
        else {
            return check;
        };
        let code = Some(script.code.trim());
        let is_full = ["test_command", "contract_test_command"].into_iter().any(|key| command(key) == code);
        // The quick command may leave out the very tests that were written first, or are expected.
        let needs_all = rules.phase.is_some() || rules.expected_tests.is_some() || rules.adds_tests;
        if !is_full || code == Some(quick) || needs_all {
            return check;
        }
        let is_advice = matches!(check.on_failure, OnCheckFailure::Warn | OnCheckFailure::SkipRest);
        self.add_final(Check {
            kind: CheckKind::TestSuite {
                script: script.clone(),
                dir: dir.clone(),
                timeout: *timeout,
                rules: TestRules { may_rewrite_tests: false, ..rules.clone() },
            },
            on_failure: if is_advice { OnCheckFailure::Warn } else { OnCheckFailure::Fail },
        });
        self.files.protect_executed(quick, dir);
        (script.code, rules.is_quick) = (quick.into(), true);
        check
    }

    /// A suite runs once, by the strictest rules and with the longest time that any step gave it.
    fn add_final(&mut self, new: Check) {
        for known in &mut self.plan.final_checks {
            if let CheckKind::TestSuite { script, dir, timeout, rules } = &mut known.kind
                && let CheckKind::TestSuite { script: other, dir: there, timeout: time, rules: theirs } =
                    &new.kind
                && (&*script, &*dir) == (other, there)
            {
                *timeout = (*timeout).max(*time);
                rules.tolerate_base_failures &= theirs.tolerate_base_failures;
                if new.on_failure == OnCheckFailure::Fail {
                    known.on_failure = OnCheckFailure::Fail;
                }
                return;
            }
        }
        self.plan.final_checks.push(new);
    }
}
