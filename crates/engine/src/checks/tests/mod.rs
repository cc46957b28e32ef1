//! Runs a project's tests, and compares them with those of the commit that the work started from.

mod comparison;
mod doctests;
mod inline;
mod judgement;
mod landing;
mod layout;
mod memory;
mod mutation;
mod places;
mod report;
mod restore;
mod runners;
mod suite;
mod test_first;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use wavelock_core::approval::HoldKind;
use wavelock_core::event::{Activity, Verdict};
use wavelock_core::evidence::{TestPhase, TestRules};
use wavelock_core::plan::CheckKind;
use wavelock_core::{Node, RelPath, Script, Work};

use self::comparison::{SuiteCheck, TOLERATE, could_tolerate};
use self::mutation::MutationCheck;
use self::report::listed;
use self::suite::Suite;
use self::test_first::Red;
use super::{Bench, Judged, work_of};
use crate::attempt::{Resolver, Setting};
use crate::broker::Reporter;
use crate::workshop::Workshop;

/// Work that runs alongside an attempt, so that its checks need not wait for it.
pub(crate) type Preparation = Box<dyn FnOnce(&Workshop) + Send>;

/// Starts each suite on the base. Whatever goes wrong here is met again, and reported, by the check.
pub(crate) fn prepare(resolver: &Resolver, reporter: Reporter) -> Vec<Preparation> {
    let node = resolver.node;
    let prepare = |index: usize| -> Option<Preparation> {
        let CheckKind::TestSuite { script, dir, timeout, rules } = &node.step.checks[index].kind else {
            return None;
        };
        let base = base_suite(resolver, node.input.as_ref()?, script, dir, *timeout).ok()?;
        let (at, reporter, rules) = (node.at(), reporter.clone(), rules.clone());
        Some(Box::new(move |workshop| {
            let bench = Bench::for_check(workshop, reporter, &at, index);
            let Ok(trial) = memory::base(&base, &bench) else { return };
            if !trial.passed() && at.attempt <= 1 {
                let names = listed(trial.report.failures());
                let what = if names.is_empty() { names } else { format!(": {names}") };
                // A long line is cut short, so the command comes last.
                let notice =
                    format!("the suite already fails on the starting commit{what} (`{}`)", base.code.trim());
                (bench.reporter)(Activity::Notice(workshop.broker.secrets.mask_text(&notice)));
                if rules.phase != Some(TestPhase::Red) && could_tolerate(&bench, &rules, &trial) {
                    (bench.reporter)(Activity::Notice(format!("the step fails if that goes on; {TOLERATE}")));
                }
            }
        }))
    };
    (0..node.step.checks.len()).filter_map(prepare).collect()
}

/// The suite at the line's origin or after the last step that passed it, so that the tests which that step
/// added are guarded too, and nothing is held twice. A merge has several last steps, and takes one only if
/// its changes to tests were allowed or are held already.
fn base_suite(
    resolver: &Resolver,
    work: &Work,
    script: &Script,
    dir: &RelPath,
    timeout: Duration,
) -> Result<Suite> {
    let Resolver { run, node, .. } = resolver;
    let settles = |earlier: &&Node| {
        earlier.key != node.key
            && earlier.step.checks.iter().zip(&earlier.verdicts).any(|(check, verdict)| match &check.kind {
                CheckKind::TestSuite { script: theirs, dir: there, rules, .. } => {
                    let counts =
                        rules.may_rewrite_tests || !node.is_merge() && rules.phase != Some(TestPhase::Red);
                    let is_held = matches!(verdict, Verdict::Doubtful(_));
                    // A step that was free to rewrite the quick tests was free to rewrite the others.
                    let was_free = rules.is_quick && rules.may_rewrite_tests;
                    (theirs == script || was_free)
                        && there == dir
                        && (is_held || counts && *verdict == Verdict::Passed)
                }
                _ => false,
            })
    };
    let settled = run.leading_to(&node.key).into_iter().filter(settles).filter_map(Node::work);
    let base = settled.rev().find(|earlier| earlier.line.origin == work.line.origin).cloned();
    let mut setting =
        Setting::new(resolver, base.unwrap_or_else(|| Work::at_origin(work.line.clone())), timeout)?;
    setting.env = resolver.variables(script)?;
    setting.files.retain(|path, _| node.step.inputs.iter().any(|input| input.paths.contains(path)));
    Ok(Suite { setting, code: script.code.clone(), dir: dir.clone() })
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TestCheck(Kind);

#[derive(Debug, Serialize, Deserialize)]
enum Kind {
    Suite(Box<SuiteCheck>),
    Mutation(Box<MutationCheck>),
    /// This step has passed it on the very same commit.
    PassedBy(String),
}

impl TestCheck {
    pub(super) fn new(resolver: &Resolver, index: usize) -> Result<Self> {
        let Resolver { run, node, .. } = resolver;
        let work = work_of(node)?;
        let earlier = || {
            run.leading_to(&node.key).into_iter().filter(|earlier| node.is_merge() && earlier.key != node.key)
        };
        let planned = &node.step.checks[index].kind;
        let has_passed = |earlier: &&Node| {
            let mut results = earlier.step.checks.iter().zip(&earlier.verdicts);
            earlier.work().is_some_and(|theirs| theirs.commit == work.commit)
                && results.any(|(check, verdict)| {
                    check.kind == *planned && matches!(verdict, Verdict::Passed | Verdict::Doubtful(_))
                })
        };
        if let Some(earlier) = earlier().find(has_passed) {
            return Ok(Self(Kind::PassedBy(earlier.key.to_string())));
        }
        let setting = |timeout, code: &str| {
            let mut setting = Setting::new(resolver, work.clone(), timeout)?;
            // No flowing file is committed, so code that needed a stray one would pass here and nowhere else.
            let outputs = run.steps().flat_map(|node| &node.output);
            let declared =
                outputs.flat_map(|output| output.artifacts.values()).flat_map(|artifact| &artifact.path);
            let known: BTreeSet<_> =
                declared.chain(node.step.inputs.iter().flat_map(|input| &input.paths)).collect();
            setting.files.retain(|path, _| known.contains(path) || code.contains(path.as_str()));
            anyhow::Ok(setting)
        };
        let kind = match planned {
            CheckKind::TestSuite { script, dir, timeout, rules } => {
                let base = base_suite(resolver, work, script, dir, *timeout)?;
                let setting = Setting { env: base.setting.env.clone(), ..setting(*timeout, &script.code)? };
                let red = rules.phase.as_ref().map(|phase| match phase {
                    TestPhase::Red => Red::of(node),
                    TestPhase::Green { red } => Red::named(resolver, red),
                });
                let suite = Suite { setting, ..base.clone() };
                let holds =
                    earlier().flat_map(|earlier| &earlier.holds).filter(|hold| hold.kind == HoldKind::Tests);
                // The list belongs to the step that named it.
                let expected = rules.expected_tests.as_ref().filter(|_| !node.is_merge());
                Kind::Suite(Box::new(SuiteCheck {
                    suite,
                    base,
                    rules: TestRules { adds_tests: rules.adds_tests && !node.is_merge(), ..rules.clone() },
                    red: red.transpose()?,
                    held: holds.flat_map(|hold| hold.details.clone()).collect(),
                    starts_base: node.is_merge(),
                    expected: expected.map(|list| resolver.list(list)).transpose()?.unwrap_or_default(),
                }))
            }
            CheckKind::Mutation { mutation, timeout } => Kind::Mutation(Box::new(MutationCheck {
                setting: setting(*timeout, "")?,
                rules: mutation.clone(),
            })),
            _ => bail!("this check does not run tests"),
        };
        Ok(Self(kind))
    }

    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        match &self.0 {
            Kind::Suite(check) => std::thread::scope(|scope| {
                if check.starts_base {
                    // Whatever goes wrong here is met again by the comparison.
                    scope.spawn(|| memory::base(&check.base, bench).is_ok());
                }
                check.run(bench)
            }),
            Kind::Mutation(check) => places::take(bench).and_then(|_place| check.run(bench)),
            Kind::PassedBy(step) => {
                Ok(Judged::passed(format!("reused from step `{step}`, on the same commit")))
            }
        }
    }
}
