//! What tests must show beyond an exit code.

use insta::assert_snapshot;
use wavelock_core::plan::CheckKind;

use crate::scratch::{Scratch, brief};

#[test]
fn rules_come_from_the_contract_then_the_step_or_project() {
    let plan = Scratch::new(
        "steps:
  - {id: far, script: x, handover: &red {contract: {type: test_suite, command: t, phase: red}}}
  - {id: near, script: x, dependencies: [far], may_rewrite_tests: true, handover: *red}
  - {id: ask, gate: {type: approval}, dependencies: [far, near]}
  - id: build
    script: x
    dependencies: [ask]
    handover:
      contracts:
        - {type: test_suite, command: t, phase: green, tolerate_base_failures: false, may_rewrite_tests: true}
        - {type: mutation}
        - {type: mutation, tool: mutmut, threshold: 62.5, timeout: 1m}
",
    )
    .with("wave.yaml", "project: {tolerate_base_failures: true}")
    .plan();
    let checks = plan.steps.iter().flat_map(|step| &step.checks).map(|check| match &check.kind {
        CheckKind::TestSuite { rules, .. } => format!("{rules:?}\n"),
        other => format!("{other:?}\n"),
    });
    assert_snapshot!(checks.collect::<String>(), @r#"
    TestRules { tolerate_base_failures: true, may_rewrite_tests: false, phase: Some(Red), is_quick: false, expected_tests: None, adds_tests: false }
    TestRules { tolerate_base_failures: true, may_rewrite_tests: true, phase: Some(Red), is_quick: false, expected_tests: None, adds_tests: false }
    TestRules { tolerate_base_failures: false, may_rewrite_tests: true, phase: Some(Green { red: "near" }), is_quick: false, expected_tests: None, adds_tests: false }
    Mutation { mutation: Mutation { tool: None, threshold: 80.0 }, timeout: 1800s }
    Mutation { mutation: Mutation { tool: Some("mutmut"), threshold: 62.5 }, timeout: 60s }
    "#);
}

#[test]
fn rules_that_would_check_nothing_are_refused() {
    let scratch = Scratch::new(
        "steps:
  - {id: a, script: x, handover: {contract: {type: test_suite, command: t, phase: red}}}
  - {id: b, script: x, handover: {contract: {type: test_suite, command: t, phase: green}}}
  - {id: c, script: x, may_rewrite_tests: true}
  - {id: d, script: x, handover: {contract: {type: mutation, threshold: 0.8, phase: red}}}
",
    );
    assert_snapshot!(brief(&scratch.errors()), @r"
    p.yaml:3 <green> no step before this one has a red phase / depend on a step whose `test_suite` has `phase: red`
    p.yaml:4 <true> `may_rewrite_tests` does nothing in a step that runs no tests / add a `test_suite` contract, or remove it
    p.yaml:5 <0.8> a mutation `threshold` must be a percentage / write one from 1 to 100, such as `80`
    p.yaml:5 <red> a `mutation` contract does not use `phase` / remove it, or move it to a `test_suite` contract
    ");
}
