//! The keys by which steps run other steps, and hand on their results.

use super::keys::TEXTS;
use crate::shape::Shape::{self, Choice, Count, Duration, Flag, List, Map, Ref, Text, Valid};
use crate::shape::keys;

/// Named, because a loop holds steps in turn.
pub(super) const STEP: Shape = Ref("step", || super::keys::STEP);

pub(super) const EDGE: Shape = keys! {
    Required "target": Text, "a step, `_complete` or `_fail`";
    Optional "condition": Valid("a condition", |text| super::edges::outcomes(text).map(drop)), "`outcome=success` or `outcome=failure`; either by default";
};

pub(super) const INPUT_REF: Shape = keys! {
    Optional "from": Text, "`STEP.OUTPUT`, or a path in it";
    Optional "literal": Text, "the request itself";
};

pub(super) const CONFIG: Shape = keys! {
    Optional "env": Map(&Text), "values for `{{ env.KEY }}`, there and in what it calls";
    Optional "inject": TEXTS, "earlier artifacts to offer it, besides those of the dependencies";
    Optional "extract": TEXTS, "its artifacts that dependents also get as `artifacts/PIPELINE.NAME`";
    Optional "timeout": Duration, "the time allowed for all of it";
    Optional "max_cycles": Count, "for its loops that set no `max_iterations`";
    Ignored "stop_condition": Text, "a loop's `until` ends it";
};

pub(super) const ITERATE: Shape = keys! {
    Required "over": Text, "text that expands to a JSON array";
    Optional "mode": Choice(&["sequential", "serial", "parallel"]), "`sequential` by default: each item builds on the last";
    Optional "max_concurrent": Count, "for `parallel`, how many items at once; all by default";
    Optional "on_failure": Choice(&["fail", "continue"]), "`continue` leaves a failed item out";
};

pub(super) const MATRIX: Shape = keys! {
    Required "type": Choice(&["matrix"]), "`matrix`";
    Required "items_source": Text, "`STEP/PATH`, or a file of the project";
    Optional "item_key": Text, "where in that JSON the array is";
    Optional "max_concurrency": Count, "how many items at once; all by default";
    Optional "child_pipeline": Text, "a pipeline to run for each, in place of the step's agent";
    Optional "input_template": Text, "its request, such as `{{.id}}`; the item by default";
    Optional "item_id_key": Text, "the field that holds an item's id";
    Optional "dependency_key": Text, "the field that lists the ids that an item needs";
    Optional "stacked": Flag, "an item's branch builds on the branches of those";
};

pub(super) const AGGREGATE: Shape = keys! {
    Required "from": Text, "the text to start from, such as `{{ STEP.output }}`";
    Required "into": Text, "the artifact's file, which gives it its name";
    Optional "strategy": Choice(&["merge_arrays", "concat", "reduce"]), "`merge_arrays` flattens one level; the others change nothing";
    Optional "key": Text, "join the arrays under this key of each element";
};

pub(super) const BRANCH: Shape = keys! {
    Required "on": Text, "the value to choose by";
    Required "cases": Map(&Text), "a pipeline or `skip` for each value, and for `default`";
};

pub(super) const LOOP: Shape = keys! {
    Optional "max_iterations": Count, "the most rounds; reaching them is no failure";
    Optional "until": Text, "stop after a round if this is `true`, `done` or `yes`, or if its comparison holds";
    Optional "steps": List(&STEP), "run in order in each round";
};

pub(super) const VALIDATION: Shape = keys! {
    Required "type": Choice(&["json_schema", "non_empty_file", "test_suite", "typescript_interface", "markdown_spec"]), "as for a contract";
    Optional "target": Text, "the file to check, or the test command";
    Optional "schema": Text, "a JSON Schema, or its path";
    Optional "on_failure": Choice(&["fail", "retry", "warn", "continue", "skip"]), "as for a contract";
    Optional "max_retries": Count, "as for a contract";
};

pub(super) const OUTCOME: Shape = keys! {
    Required "type": Choice(&["pr", "issue", "url", "deployment", "file", "artifact"]), "what it is, such as `pr`";
    Required "extract_from": Text, "a file that the step writes";
    Optional "json_path": Text, "where the link is in it; one `[*]` takes every element";
    Optional "label": Text, "its type by default";
    Optional "json_path_label": Text, "where each element's label is";
};

pub(super) const OUTPUT: Shape = keys! {
    Required "step": Text, "the step that makes it";
    Required "artifact": Text, "that step's name for it";
    Optional "field": Text, "a JSON path, to take only a part";
    Ignored "type": Text, "what it refers to";
};

const CLASS: Shape = Choice(&[
    "transient",
    "deterministic",
    "contract_failure",
    "test_failure",
    "budget_exhausted",
    "canceled",
]);

pub(super) const BREAKER: Shape = keys! {
    Optional "limit": Count, "how many times in a row; 3 by default";
    Optional "tracked_classes": List(&CLASS), "`deterministic`, `contract_failure` and `test_failure` by default";
};
