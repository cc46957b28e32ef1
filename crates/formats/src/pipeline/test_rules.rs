//! What a step's tests must show beyond an exit code.

use std::collections::HashSet;

use wavelock_core::evidence::{Mutation, TestPhase, TestRules};

use super::compiler::Compiler;
use super::contracts;
use super::graph::Graph;
use super::templates::Scope;
use crate::yaml::Node;

const DEFAULT_THRESHOLD: f64 = 80.0;

impl Compiler<'_> {
    pub(super) fn test_rules(&mut self, contract: &Node, step: usize) -> TestRules {
        let (graph, phase) = (self.graph, contract.get("phase"));
        let flag = |key, outer: &Node| contract.get(key).or(outer.get(key)).is_true();
        let passing = contract.get("expected_tests").or(contract.get("adds_tests"));
        if phase.text() == Some("red") && passing.is_set() {
            self.errors.add(
                &passing.span,
                "in a red phase no test is expected to pass",
                "move it to the green phase",
            );
        }
        let scope = Scope { is_afterwards: true, ..Scope::of(step) };
        TestRules {
            tolerate_base_failures: flag("tolerate_base_failures", self.manifest.get("project")),
            may_rewrite_tests: flag("may_rewrite_tests", graph.steps[step].node),
            phase: match phase.text() {
                Some("red") => Some(TestPhase::Red),
                Some(_) => self.green(phase, step),
                None => None,
            },
            is_quick: false,
            expected_tests: self.array(contract.get("expected_tests"), &scope),
            adds_tests: contract.get("adds_tests").is_true(),
        }
    }

    fn green(&mut self, phase: &Node, step: usize) -> Option<TestPhase> {
        let red = nearest_red(self.graph, step);
        if red.is_none() && !self.graph.steps[step].is_adrift {
            let suggestion = "depend on a step whose `test_suite` has `phase: red`";
            self.errors.add(&phase.span, "no step before this one has a red phase", suggestion);
        }
        Some(TestPhase::Green { red: self.graph.steps[red?].id.into() })
    }

    pub(super) fn refuse_idle_rewrite(&mut self, step: &Node) {
        let flag = step.get("may_rewrite_tests");
        let may_test = |contract: &Node| contract.get("type").text().is_none_or(|kind| kind == "test_suite");
        if flag.is_true() && !contracts::of(step).iter().any(may_test) {
            let message = "`may_rewrite_tests` does nothing in a step that runs no tests";
            self.errors.add(&flag.span, message, "add a `test_suite` contract, or remove it");
        }
    }

    pub(super) fn mutation(&mut self, contract: &Node) -> Mutation {
        let node = contract.get("threshold");
        let threshold = node.positive().unwrap_or(DEFAULT_THRESHOLD);
        // `0.8`, meant as a share, would pass nearly anything.
        if !(1.0..=100.0).contains(&threshold) {
            let message = "a mutation `threshold` must be a percentage";
            self.errors.add(&node.span, message, "write one from 1 to 100, such as `80`");
        }
        Mutation { tool: contract.get("tool").text().map(String::from), threshold }
    }
}

/// The fewest dependencies away; of two as near, the one that comes after the other.
fn nearest_red(graph: &Graph<'_>, step: usize) -> Option<usize> {
    let is_red = |contract: &Node| contract.get("phase").text() == Some("red");
    let (mut level, mut seen) = (graph.steps[step].needs.clone(), HashSet::new());
    while !level.is_empty() {
        level.retain(|step| seen.insert(*step));
        let reds = level.iter().filter(|step| contracts::of(graph.steps[**step].node).iter().any(is_red));
        let latest = reds.copied().reduce(|a, b| if graph.is_ancestor(a, b) { b } else { a });
        if latest.is_some() {
            return latest;
        }
        level = level.iter().flat_map(|step| graph.steps[*step].needs.clone()).collect();
    }
    None
}
