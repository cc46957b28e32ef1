//! The text that we put around a persona and a step's prompt. What changes least comes first.

use wavelock_core::plan::CheckKind;
use wavelock_core::{Cause, Output, Pattern};

use super::holds::EXCEPTIONS;
use super::resolver::Resolver;
use super::spec::{Expected, Setting};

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
    for input in &step.inputs {
        if let Some(path) = input.paths.first().filter(|path| setting.files.contains_key(path)) {
            notes.push(format!("`{path}` holds `{}` from step `{}`.", input.artifact, input.step));
        }
    }
    notes.extend(scope(&step.policy.write, &step.policy.deny_write));
    let places: Vec<_> = setting.network.iter().map(ToString::to_string).collect();
    notes.push(if places.is_empty() {
        "There is no network.".into()
    } else {
        format!("You can reach only {}.", places.join(", "))
    });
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
        if let CheckKind::TestSuite { script, dir, .. } = &check.kind {
            let place = if dir.is_root() { String::new() } else { format!(" in `{dir}`") };
            notes.push(format!(
                "This must pass{place} on a fresh copy of your work:\n{}",
                quoted(&script.code)
            ));
        }
    }
    let notes: Vec<_> = notes.iter().map(|note| format!("- {note}")).collect();

    sections([request, "## For this step", &notes.join("\n"), &last_failure(resolver)])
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

fn last_failure(resolver: &Resolver) -> String {
    let Some(failure) = &resolver.node.failure else {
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
            "If you can do the task without that, put the tests back. If it is right, leave it and say why: a person will decide."
        }
        Cause::Review => "A reviewer refused the work, which is still here. Deal with each finding.",
        Cause::SentBack => "A person sent the work back with this note. The work is still here.",
        _ => "The work so far is still here. Fix the cause.",
    };
    let said =
        resolver.node.output.as_ref().map(|output| output.message.as_str()).filter(|said| !said.is_empty());
    let said = said.map(|said| format!("Its last words were:\n{}", quoted(said))).unwrap_or_default();
    sections(["## The previous attempt failed", &quoted(&failure.message), &said, advice])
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
