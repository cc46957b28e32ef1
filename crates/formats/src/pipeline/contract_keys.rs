//! The keys of a contract.

use wavelock_core::plan::Rigor;

use super::keys::{ITEMS, TEXTS};
use crate::path_glob;
use crate::shape::Shape::{self, Choice, Count, Duration, Flag, List, Name, Number, OneOrList, Text, Valid};
use crate::shape::keys;

const CONTRACT_TYPE: Shape = Choice(&[
    "json_schema",
    "non_empty_file",
    "test_suite",
    "mutation",
    "agent_review",
    "llm_judge",
    "test_diff",
    "test_count_baseline",
    "source_diff",
    "event_contains",
    "typescript_interface",
    "markdown_spec",
    "findings",
    "citations",
    "coverage",
    "demo",
    "format",
    "spec_derived_test",
]);

pub(super) const REGEX: Shape = Valid("a regular expression", |text| {
    let fault = regex::Regex::new(text).err().map(|error| error.to_string());
    fault.map_or(Ok(()), |fault| {
        Err(fault.lines().last().unwrap_or_default().replace("error:", "correct it:"))
    })
});

const GLOB: Shape = Valid("a path or a glob", path_glob::check);

/// Those that a step can have logged by the time it is checked.
const STATE: Shape = Choice(&[
    "running",
    "stream_activity",
    "attempt_failed",
    "retrying",
    "contract_passed",
    "contract_failed",
]);

const EVENT: Shape = keys! {
    Required "state": STATE, "the kind of event, as `wave logs --json` names it";
    Optional "contains": Text, "text that the event must hold";
};

const CONTRACT_FAILURE: Shape = Choice(&["fail", "retry", "warn", "continue", "skip", "rework", "rejected"]);

pub(super) const CONTRACT: Shape = keys! {
    Required "type": CONTRACT_TYPE, "the kind of check, such as `test_suite` or `json_schema`";
    Optional "source": Text, "the file to check; the first artifact by default";
    Optional "schema_path": Text, "a file that holds a JSON Schema";
    Optional "schema": Text, "a JSON Schema, as a string";
    Optional "command": Text, "shell code that runs the tests";
    Optional "command_args": TEXTS, "further words for `command`";
    Optional "dir": Text, "where it runs; the project's root by default";
    Optional "timeout": Duration, "the time allowed; the step's by default";
    Optional "tolerate_base_failures": Flag, "beats the project's";
    Optional "may_rewrite_tests": Flag, "beats the step's";
    Optional "phase": Choice(&["red", "green"]), "new tests must fail, or those same tests pass";
    Optional "expected_tests": Text, "text that expands to a JSON array of the names of tests that must pass";
    Optional "adds_tests": Flag, "the change is held unless more tests pass than on the base";
    Optional "rigor": Choice(Rigor::NAMES), "for a further review or `mutation`: the least rigor at which it is checked";
    Optional "stage": OneOrList(&Text), "it is checked only if the run has these stages";
    Optional "tool": Choice(&["cargo-mutants", "stryker", "mutmut"]), "found from the project by default";
    Optional "threshold": Number, "the percentage of mutants to catch, or the share of criteria to meet";
    Optional "persona": Text, "who judges the work";
    Optional "criteria": OneOrList(&Text), "what to judge it by";
    Optional "criteria_path": Text, "a file that holds criteria";
    Optional "model": Text, "beats the reviewer's";
    Ignored "context": ITEMS, "a reviewer always sees the diff and the artifacts";
    Ignored "token_budget": Count, "the reviewer's `budget` limits it";
    Optional "on_failure": CONTRACT_FAILURE, "`fail` by default";
    Ignored "must_pass": Flag, "`on_failure` alone decides";
    Ignored "validate": Flag, "a contract is always checked";
    Optional "max_retries": Count, "further attempts, unless the step sets `retry.max_attempts`";
    Ignored "allow_recovery": Flag, "JSON is never repaired";
    Ignored "recovery_level": Text, "JSON is never repaired";
    Ignored "warn_on_recovery": Flag, "JSON is never repaired";
    Ignored "progressive_validation": Flag, "JSON is never repaired";
    Ignored "disable_wrapper_detection": Flag, "JSON is never repaired";
    Ignored "debug_mode": Flag, "errors are always given in full";
    Optional "rework_step": Text, "for `rework`, the step that mends the work";
    Ignored "convergence_window": Count, "rework ends with `max_retries`, or when an error repeats";
    Ignored "convergence_min_improvement": Number, "likewise";
    Optional "test_file_pattern": OneOrList(&GLOB), "the files that hold tests";
    Optional "test_func_pattern": REGEX, "matches the line that starts a test";
    Optional "max_test_deletions": Count, "how many tests may go; 0 by default";
    Optional "base_ref": Text, "the revision whose tests are counted; the step's start by default";
    Optional "min_files": Count, "how many files must change; 1 by default";
    Optional "append_only": Flag, "those files may only grow at their end";
    Optional "pending_mark": Text, "text that marks a test file as pending; a change to more than its marked lines is held";
    Optional "glob": GLOB, "the files that count";
    Optional "exclude": OneOrList(&GLOB), "files that do not count";
    Optional "events": List(&EVENT), "what the step's log must have";
    Optional "report": Name, "an artifact in which the engine sets the findings out for people";
    Optional "every": Text, "`STEP.ARTIFACT.PATH`: the names that must be covered";
    Optional "named_by": OneOrList(&Text), "likewise, the names that cover them; one such list or several";
    Optional "earlier": Flag, "each name must be named by an earlier element of the list";
    Optional "demos": Text, "text that expands to a JSON array of objects with `command` and `shows`";
    Ignored "spec_artifact": Text, "for `spec_derived_test`, which is refused";
    Ignored "test_persona": Text, "likewise";
    Ignored "implementation_step": Text, "likewise";
};
