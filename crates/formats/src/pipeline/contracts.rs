//! The checks on a step's work.

mod changes;
mod tracing;

use std::time::Duration;

use wavelock_core::plan::{Check, CheckKind, Logged, Mount, OnCheckFailure, Subject};
use wavelock_core::{Digest, RelPath, Template};

use super::compiler::Compiler;
use super::templates::{Field, Scope};
use super::workspace::through_mounts;
use crate::files::relative;
use crate::source::{Source, Span};
use crate::yaml::Node;
use crate::{schema, shell};

const REVIEWS: &[&str] = &["agent_review", "llm_judge"];

/// Types, and the keys that would check nothing under any other.
const OWN_KEYS: &[(&[&str], &[&str])] = &[
    (&["json_schema", "markdown_spec"], &["schema"]),
    (&["json_schema", "markdown_spec", "typescript_interface"], &["schema_path"]),
    (
        &["test_diff", "test_count_baseline"],
        &["test_file_pattern", "test_func_pattern", "max_test_deletions", "base_ref"],
    ),
    (&["source_diff"], &["min_files", "append_only", "pending_mark"]),
    (&["source_diff", "coverage"], &["glob", "exclude"]),
    (&["coverage"], &["every", "named_by", "earlier"]),
    (&["findings"], &["report"]),
    (&["demo"], &["demos"]),
    (&["event_contains"], &["events"]),
    (
        &["test_suite"],
        &[
            "command",
            "command_args",
            "phase",
            "tolerate_base_failures",
            "may_rewrite_tests",
            "expected_tests",
            "adds_tests",
        ],
    ),
    (&["mutation"], &["tool"]),
    (&["mutation", "llm_judge"], &["threshold"]),
    (&["agent_review"], &["persona"]),
    (REVIEWS, &["criteria", "criteria_path", "model"]),
];

/// Types that are refused, and what to write instead.
const REPLACED: &[(&str, &str)] = &[
    ("format", "use `json_schema` with a schema that says what the file must hold, or `llm_judge`"),
    (
        "spec_derived_test",
        "have one step write tests under `test_suite` with `phase: red`, and the next pass them with `phase: green`",
    ),
];

pub(super) fn of(step: &Node) -> &[Node] {
    let (single, list) = (step.at("handover.contract"), step.at("handover.contracts").items());
    if list.is_empty() && single.is_set() { std::slice::from_ref(single) } else { list }
}

fn titled(kind: &str) -> String {
    format!("{} `{kind}` contract", if REVIEWS.contains(&kind) || kind.starts_with('e') { "an" } else { "a" })
}

impl Compiler<'_> {
    /// Those on single artifacts come first, and the step's own `review` last.
    pub(super) fn checks(&mut self, scope: &Scope, mounts: &[Mount], timeout: Duration) -> Vec<Check> {
        let step = self.graph.steps[scope.step].node;
        let artifacts = step.get("output_artifacts").items();
        let mut checks: Vec<_> = artifacts.iter().filter_map(|node| self.artifact_check(node)).collect();
        checks.extend(of(step).iter().filter_map(|node| self.check(node, scope, mounts, timeout)));
        let review = Some(step.get("review")).filter(|node| node.is_set());
        let review = review.and_then(|node| self.review(node, scope));
        checks.extend(review.map(|kind| Check { kind, on_failure: OnCheckFailure::Fail }));
        self.refuse_idle_rewrite(step);
        checks
    }

    fn artifact_check(&mut self, artifact: &Node) -> Option<Check> {
        let node = artifact.get("contract");
        let from_root = self.errors.keep(relative(node.text()?, &node.span))?;
        let in_layouts =
            [self.layout, ".wave"].map(|dir| RelPath::new(dir).unwrap_or_default().join(&from_root));
        let path = in_layouts.into_iter().find(|path| self.files.has(path, &node.span)).unwrap_or(from_root);
        let schema = self.schema_file(path, &node.span)?;
        let subject = Subject::Artifact(artifact.get("name").text()?.into());
        Some(Check { kind: CheckKind::JsonSchema { subject, schema }, on_failure: OnCheckFailure::Fail })
    }

    fn check(&mut self, node: &Node, scope: &Scope, mounts: &[Mount], timeout: Duration) -> Option<Check> {
        let name = node.get("type").text()?;
        if let Some((_, instead)) = REPLACED.iter().find(|(old, _)| *old == name) {
            self.errors.add(&node.get("type").span, format!("Wavelock has no `{name}` contract"), *instead);
            return None;
        }
        for (owners, keys) in OWN_KEYS.iter().filter(|(owners, _)| !owners.contains(&name)) {
            for key in keys.iter().filter(|key| node.get(key).is_set()) {
                let suggestion = format!("remove it, or move it to {}", titled(owners[0]));
                self.errors.add(
                    &node.get(key).span,
                    format!("{} does not use `{key}`", titled(name)),
                    suggestion,
                );
            }
        }
        let timeout = node.get("timeout").duration().filter(|own| !own.is_zero()).unwrap_or(timeout);
        let kind = match name {
            "json_schema" => {
                let (subject, schema) = (self.subject(node, scope), self.schema_of(node));
                CheckKind::JsonSchema { subject: subject?, schema: schema? }
            }
            "non_empty_file" => CheckKind::NonEmptyFile { subject: self.subject(node, scope)? },
            "mutation" => CheckKind::Mutation { mutation: self.mutation(node), timeout },
            "markdown_spec" => {
                let has_schema = node.get("schema").or(node.get("schema_path")).is_set();
                let schema = has_schema.then(|| self.schema_of(node)).flatten();
                CheckKind::MarkdownSpec { subject: self.subject(node, scope)?, schema }
            }
            "typescript_interface" => {
                CheckKind::TypeScript { files: self.typescript_files(node, scope), timeout }
            }
            "test_diff" | "test_count_baseline" => CheckKind::TestCount(changes::test_count(node)),
            "source_diff" => CheckKind::SourceDiff(changes::source_diff(node)),
            "event_contains" => CheckKind::Events(self.events(node)),
            "findings" => self.findings(node, scope)?,
            "citations" => self.citations(node, scope, timeout)?,
            "coverage" => self.coverage(node, scope)?,
            "demo" => {
                if !node.get("demos").is_set() {
                    self.errors.add(
                        &node.span,
                        "this `demo` contract has no `demos`",
                        "add `demos`, such as `\"{{ STEP.out.NAME.PATH }}\"`",
                    );
                }
                CheckKind::Demo {
                    demos: self.expand(node.get("demos"), Field::Value, scope)?.template,
                    timeout,
                }
            }
            _ if REVIEWS.contains(&name) => self.review(node, scope)?,
            _ => self.test_suite(node, scope, mounts, timeout)?,
        };
        let on_failure = self.on_check_failure(node, scope);
        Some(self.quickened(Check { kind, on_failure }))
    }

    fn typescript_files(&mut self, contract: &Node, scope: &Scope) -> Vec<Template> {
        let named = [contract.get("schema_path"), contract.get("source")];
        if !named.iter().any(|node| node.is_set()) {
            let suggestion = "name a TypeScript file in `schema_path` or `source`";
            self.errors.add(&contract.span, "this contract has no file to check", suggestion);
        }
        // An artifact is often JSON, which tsc does not take.
        let is_typescript =
            |node: &&Node| node.text().is_some_and(|path| path.ends_with("ts") || path.ends_with("tsx"));
        let files = named.into_iter().filter(|node| is_typescript(node) || !named.iter().any(is_typescript));
        files.filter_map(|node| Some(self.path(node, scope)?.0)).collect()
    }

    fn events(&mut self, contract: &Node) -> Vec<Logged> {
        let events = contract.get("events");
        if events.items().is_empty() && !events.is_faulty() {
            let suggestion =
                "add `events`, such as `events: [{state: stream_activity, contains: cargo test}]`";
            self.errors.add(&contract.span, "this `event_contains` contract has no `events`", suggestion);
        }
        let text = |event: &Node, key| event.get(key).text().unwrap_or_default().to_owned();
        let logged = |event| Logged { state: text(event, "state"), contains: text(event, "contains") };
        events.items().iter().map(logged).collect()
    }

    fn subject(&mut self, contract: &Node, scope: &Scope) -> Option<Subject> {
        if contract.get("source").is_set() {
            let (path, _) = self.path(contract.get("source"), scope)?;
            let declared =
                self.outputs[scope.step].artifacts().find(|artifact| artifact.path.as_ref() == Some(&path));
            return Some(
                declared.map_or(Subject::File(path), |artifact| Subject::Artifact(artifact.name.clone())),
            );
        }
        let outputs = &self.outputs[scope.step];
        if outputs.declared.is_empty() && outputs.is_complete {
            let suggestion = "add `source`, or declare the file in `output_artifacts`";
            self.errors.add(&contract.span, "this contract has no file to check", suggestion);
        }
        Some(Subject::Artifact(outputs.artifacts().next()?.name.clone()))
    }

    fn schema_of(&mut self, contract: &Node) -> Option<Digest> {
        let (inline, path) = (contract.get("schema"), contract.get("schema_path"));
        if inline.is_set() == path.is_set() {
            let message = "a `json_schema` contract needs exactly one schema";
            self.errors.add(&contract.span, message, "give either `schema_path` or `schema`");
        }
        let Some(text) = inline.text() else { return self.schema_at(path) };
        let digest = Digest::of(text);
        if !self.plan.texts.contains_key(&digest) {
            schema::check(&Source::new("", text), Some(&inline.span), self.errors)?;
            self.plan.add_text(text);
        }
        Some(digest)
    }

    /// The schema in the file that `node` names.
    pub(super) fn schema_at(&mut self, node: &Node) -> Option<Digest> {
        let path = self.errors.keep(relative(node.text()?, &node.span))?;
        self.schema_file(path, &node.span)
    }

    fn schema_file(&mut self, path: RelPath, named_at: &Span) -> Option<Digest> {
        let source = self.errors.keep(self.files.read(&path, named_at))?;
        let load = || schema::check(&source, None, self.errors).map(|()| self.plan.add_text(&source.text));
        // A built-in file and one of the project may be asked for by the same path.
        self.schemas.entry(RelPath::new(&source.name).unwrap_or(path)).or_insert_with(load).clone()
    }

    fn test_suite(
        &mut self,
        node: &Node,
        scope: &Scope,
        mounts: &[Mount],
        timeout: Duration,
    ) -> Option<CheckKind> {
        let rules = self.test_rules(node, scope.step);
        let dir = self.test_dir(node.get("dir"), scope, mounts);
        if !node.get("command").is_set() {
            let suggestion = "add `command`, such as `command: \"{{ project.test_command }}\"`";
            self.errors.add(&node.span, "this `test_suite` contract has no `command`", suggestion);
        }
        let mut code = self.expand(node.get("command"), Field::TestCommand, scope);
        for argument in node.get("command_args").items() {
            let word = self.expand(argument, Field::TestArgument, scope).unwrap_or_default();
            code.iter_mut().for_each(|code| code.push_word(&word));
        }
        let (script, dir) = (self.script(&code?)?, dir?);
        if shell::runs_nothing(&script.code) {
            let message = "this test command runs nothing, so it would always pass";
            self.errors.add(&node.get("command").span, message, "write the command that runs the tests");
        }
        self.files.protect_executed(&script.code, &dir);
        Some(CheckKind::TestSuite { script, dir, timeout, rules })
    }

    fn test_dir(&mut self, node: &Node, scope: &Scope, mounts: &[Mount]) -> Option<RelPath> {
        if node.text().is_none_or(|dir| dir == "project_root") {
            return Some(RelPath::default());
        }
        let dir = self.constant(node, scope)?;
        let mounted =
            RelPath::new(dir.trim_start_matches('/')).ok().and_then(|dir| through_mounts(&dir, mounts));
        mounted.or_else(|| self.errors.keep(relative(&dir, &node.span)))
    }
}
