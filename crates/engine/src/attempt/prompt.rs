//! The text that we put around a persona and a step's prompt. What changes least comes first.

use wavelock_core::evidence::TestPhase;
use wavelock_core::plan::CheckKind;
use wavelock_core::service::Service;
use wavelock_core::{Cause, Failure, Note, Output, Pattern};

use super::holds::EXCEPTIONS;
use super::resolver::Resolver;
use super::spec::{Expected, Setting};
use crate::text::head;

const MAX_THREAD_BYTES: usize = 100_000;

const PREAMBLE: &str = "\
You are one step of an automated pipeline. Nobody can answer questions: finish the task, or say plainly why you \
could not. You have a private copy of the project. The files as you leave them are collected and \
checked, whether or not you commit. Pipeline, prompt, schema, commit-hook and CI files and the scripts that checks run \
are protected: unless the step names one, leave it as it is, and if it needs a change, say so in your final message.";

pub(super) fn system(persona: &str, instructions: &str) -> String {
    sections([PREAMBLE, instructions, persona])
}

pub(super) fn task(resolver: &Resolver, request: &str, setting: &Setting, expected: &[Expected]) -> String {
    let step = &resolver.node.step;
    let mut notes = Vec::new();
    for mount in &setting.mounts {
        let access = if mount.writable { "writable" } else { "read-only" };
        notes.push(format!("The project's `{}` is at `./{}` ({access}).", mount.source, mount.target));
    }
    if !setting.mounts.is_empty() {
        notes.push("Other files that you make here are thrown away, but for those named below.".into());
    }
    for input in resolver.run.outwards(resolver.node).flat_map(|giver| &giver.step.inputs) {
        if let Some(path) = input.paths.first().filter(|path| setting.files.contains_key(path)) {
            notes.push(format!(
                "`{path}` holds `{}` from step `{}`.",
                input.artifact,
                input.step.trim_start_matches("../")
            ));
        }
    }
    notes.extend(
        step.failure_file.iter().map(|path| format!("`{path}` holds the failure that you are to mend.")),
    );
    if !resolver.node.conflicts.is_empty() && !resolver.node.is_merge() {
        notes.push(format!(
            "The base has moved on. First resolve the conflicts in {}.",
            resolver.node.conflicts.join(", ")
        ));
    }
    notes.extend(resolver.policy().iter().flat_map(|policy| scope(&policy.write, &policy.deny_write)));
    let mut places: Vec<_> = setting.network.iter().map(ToString::to_string).collect();
    let plan = resolver.run.plan();
    places
        .extend(plan.setup.command.iter().map(|_| "the project's package registries, for downloads".into()));
    notes.push(if places.is_empty() {
        "There is no network.".into()
    } else {
        format!("You can reach only {}.", places.join(", "))
    });
    for Service { name, ports, env, .. } in &plan.services {
        let names: Vec<_> = env.iter().map(|(name, _)| format!(" See `{name}`.")).collect();
        notes.push(format!("The service `{name}` runs for you alone, on the local ports {ports:?}. Checks get a fresh one.{}", names.concat()));
    }
    for Expected { path, is_json, schema } in expected {
        let what = if *is_json { "JSON" } else { "result" };
        let mut note = match path {
            Some(path) => format!("Write your {what} to `{path}`."),
            None => format!("Give your {what} as your final message."),
        };
        note.extend(
            schema.iter().map(|schema| format!(" It must fit this JSON Schema: {}", compact(schema))),
        );
        notes.push(note);
    }
    for check in &step.checks {
        notes.extend(crate::checks::instructions(&check.kind).map(String::from));
        if let CheckKind::TestSuite { script, dir, rules, .. } = &check.kind {
            let place = if dir.is_root() { String::new() } else { format!(" in `{dir}`") };
            let must = if rules.phase == Some(TestPhase::Red) {
                "fail, through the tests that you add,"
            } else {
                "pass"
            };
            notes.push(format!(
                "This must {must}{place} on a fresh copy of your work:\n{}",
                quoted(&script.code)
            ));
        }
    }
    let notes: Vec<_> = notes.iter().map(|note| format!("- {note}")).collect();

    sections([
        &thread(resolver),
        request,
        "## For this step",
        &notes.join("\n"),
        &earlier_notes(resolver),
        &last_failure(resolver),
    ])
}

/// The oldest answers are dropped first.
fn thread(Resolver { run, node, workshop }: &Resolver) -> String {
    let bytes_each =
        node.step.agent().and_then(|agent| agent.thread.as_ref()).map_or(0, |thread| thread.bytes_each);
    let mut entries = Vec::new();
    for (member, answer) in run.thread_of(node).filter(|_| bytes_each > 0) {
        let text = workshop.files.read(answer).unwrap_or_default();
        let text = head(String::from_utf8_lossy(&text).trim(), bytes_each.min(MAX_THREAD_BYTES / 2));
        entries.push(format!("Step `{}` answered:\n{}", member.key, quoted(&text)));
    }
    let mut bytes = 0;
    let dropped = entries.iter().rposition(|entry| {
        bytes += entry.len();
        bytes > MAX_THREAD_BYTES
    });
    match &entries[dropped.map_or(0, |last| last + 1).min(entries.len().saturating_sub(1))..] {
        [] => String::new(),
        kept => format!("## Earlier in this thread\n\n{}\n\n## Your task", kept.join("\n\n")),
    }
}

fn scope(write: &[Pattern], denied: &[Pattern]) -> Vec<String> {
    let list = |patterns: &[Pattern]| {
        patterns.iter().map(|pattern| format!("`{}`", pattern.as_str())).collect::<Vec<_>>().join(", ")
    };
    let allowed = match write {
        [] => Some("Change no project files. Ignored build output and `/tmp` are fine.".into()),
        _ if write.contains(&Pattern::everything()) => None,
        _ => Some(format!(
            "Change only {}. If the task cannot be done without another file, first add a line `PATH: reason` to {EXCEPTIONS}; a person will then have to approve the run.",
            list(write)
        )),
    };
    let refused =
        (!denied.is_empty() && !write.is_empty()).then(|| format!("Do not change {}.", list(denied)));
    allowed.into_iter().chain(refused).collect()
}

/// What is sent to a step that runs others is meant for their agents.
fn failure_of<'a>(Resolver { run, node, .. }: &Resolver<'a>) -> Option<&'a Failure> {
    run.outwards(node).find_map(|place| place.failure.as_ref())
}

/// A fresh context must not undo what a person asked for.
fn earlier_notes(resolver: &Resolver) -> String {
    let latest = failure_of(resolver).filter(|failure| failure.cause == Cause::SentBack);
    let notes =
        resolver.run.notes_for(resolver.node).filter(|note| latest.is_none_or(|it| it.message != note.text));
    standing_notes(notes)
}

pub(crate) fn standing_notes<'a>(notes: impl Iterator<Item = &'a Note>) -> String {
    let notes: Vec<_> = notes.map(|note| quoted(&note.text)).collect();
    if notes.is_empty() {
        return String::new();
    }
    format!("## What a person has asked for since\n\n{}\n\nThat is part of the request.", notes.join("\n\n"))
}

fn last_failure(resolver: &Resolver) -> String {
    let Some(failure) = failure_of(resolver) else {
        let note = |output: &Output| {
            sections(["An earlier attempt was cut short. Its work so far is here.", &quoted(&output.message)])
        };
        return resolver.node.output.as_ref().map(note).unwrap_or_default();
    };
    let advice = match failure.cause {
        Cause::Policy(_) => "Those changes were left out and the rest was kept. Do the task without them.",
        Cause::Conflict(_) => {
            "Resolve each conflict and remove any markers. What you leave unchanged goes to a person."
        }
        Cause::Doubt => {
            "If you can put that right, do. If it is right as it is, leave it and say why: a person will decide."
        }
        Cause::Review => "A reviewer refused the work, which is still here. Deal with each finding.",
        Cause::SentBack => "A person sent the work back with this note. The work is still here.",
        Cause::Routed => "That is why the work has come to you. It is still here.",
        _ => "The work so far is still here. Fix the cause.",
    };
    let said =
        resolver.node.output.as_ref().map(|output| output.message.as_str()).filter(|said| !said.is_empty());
    let said = said.map(|said| format!("Its last words were:\n{}", quoted(said))).unwrap_or_default();
    let heading = match failure.cause {
        Cause::Routed => "## An earlier step failed",
        Cause::SentBack => "## A person asks for more",
        _ => "## The previous attempt failed",
    };
    sections([heading, &quoted(&failure.message), &said, advice])
}

/// Quoted, so that output cannot pass for our own instructions.
pub(crate) fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

fn compact(json: &str) -> String {
    serde_json::from_str::<serde_json::Value>(json).map_or_else(|_| json.into(), |value| value.to_string())
}

fn sections<const N: usize>(parts: [&str; N]) -> String {
    parts.map(str::trim_end).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        + "\n"
}
