//! Contracts and hooks, as they are written.

use insta::assert_snapshot;
use serde_json::json;
use wavelock_core::plan::CheckKind;
use wavelock_formats::schema::specification;

use crate::scratch::{Scratch, brief};

#[test]
fn faults_in_contracts_and_hooks_say_what_to_write() {
    let errors = Scratch::new(
        "hooks:
  - {name: a, event: run_start, type: command}
  - {name: a, event: step_start, type: http, url: 'ftp://example.invalid', matcher: '('}
steps:
  - id: s
    script: x
    handover:
      contracts:
        - {type: format, schema_path: issue.json}
        - {type: spec_derived_test, test_persona: auditor}
        - {type: event_contains}
        - {type: event_contains, events: [{state: runing}]}
        - {type: source_diff, max_test_deletions: 1}
        - {type: typescript_interface}
",
    )
    .errors();
    assert_snapshot!(brief(&errors), @"
    p.yaml:2 <{name: a, event: run_start, type: command}> this `command` hook has no `command` / add `command`
    p.yaml:3 <a> an earlier hook has the same `name` / give each hook its own
    p.yaml:3 <'ftp://example.invalid'> this `url` names no host that a hook can reach / start it with `https://` or `http://`
    p.yaml:3 <'('> `matcher` must be a regular expression / correct it: unclosed group
    p.yaml:9 <format> Wavelock has no `format` contract / use `json_schema` with a schema that says what the file must hold, or `llm_judge`
    p.yaml:10 <spec_derived_test> Wavelock has no `spec_derived_test` contract / have one step write tests under `test_suite` with `phase: red`, and the next pass them with `phase: green`
    p.yaml:11 <{type: event_contains}> this `event_contains` contract has no `events` / add `events`, such as `events: [{state: stream_activity, contains: cargo test}]`
    p.yaml:12 <runing> unknown value `runing` for `state` / did you mean `running`?
    p.yaml:13 <1> a `source_diff` contract does not use `max_test_deletions` / remove it, or move it to a `test_diff` contract
    p.yaml:14 <{type: typescript_interface}> this contract has no file to check / name a TypeScript file in `schema_path` or `source`
    ");
}

#[test]
fn only_the_projects_own_suite_is_quickened_and_never_for_tests_written_first() {
    let plan = Scratch::new(
        "steps:
  - id: s
    script: x
    handover:
      contracts:
        - {type: test_suite, command: '{{ project.test_command }}', on_failure: warn}
        - {type: test_suite, command: all}
        - {type: test_suite, command: all, phase: red}
        - {type: test_suite, command: all, command_args: [more]}
",
    )
    .with("wave.yaml", "project: {test_command: all, quick_test_command: sh few.sh}")
    .plan();
    let checks = plan.steps[0].checks.iter().chain(&plan.final_checks).map(|check| match &check.kind {
        CheckKind::TestSuite { script, .. } => format!("{} {:?}", script.code, check.on_failure),
        other => other.name().into(),
    });
    assert_eq!(
        Vec::from_iter(checks),
        ["sh few.sh Warn", "sh few.sh Fail", "all Fail", "all 'more' Fail", "all Fail"]
    );
    assert!(plan.protected.iter().any(|pattern| pattern.as_str() == "few.sh"));
}

#[test]
fn a_specification_is_sorted_by_its_headings() {
    let text = "# Leap years\n## User Stories\n### One\n- **As a** clerk, **I want** dates, so that bills are right.\n  - [ ] 1900 is not
As an auditor\nI want a log\n## Notes\n- not kept\n## Data model\n```sh\n# a comment\n```\n## Implementation steps\n1. Fix it\n";
    let expected = json!({
        "title": "Leap years",
        "user_stories": [
            {"as_a": "clerk", "i_want": "dates", "so_that": "bills are right", "acceptance_criteria": ["1900 is not"]},
            {"as_a": "auditor", "i_want": "a log", "acceptance_criteria": []},
        ],
        "data_model": "```sh\n# a comment\n```",
        "implementation_steps": ["Fix it"],
    });
    assert_eq!(specification(text), Some(expected));
    assert_eq!(specification(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), specification(text));
}
