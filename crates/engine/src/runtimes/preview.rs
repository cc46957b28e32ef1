//! What an agent would be started with, read off the invocation itself.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_core::Digest;
use wavelock_core::kit::Skill;
use wavelock_core::plan::{Plan, Runtime, Step};
use wavelock_core::tuning::CodexSandbox;
use wavelock_formats::argument;
use wavelock_sandbox::Mount;

use super::{KIT, real_agent, vet};
use crate::accounts::Seat;
use crate::kit::{Outfit, skills};

/// The value of `launch-preview.json`, and the overlay files by name.
pub(crate) fn preview(
    outfit: &Outfit,
    seat: &Seat,
    plan: &Plan,
    step: &Step,
) -> Result<(Value, BTreeMap<String, String>)> {
    let executor = outfit.executor;
    let (runtime, is_local) = (executor.runtime.name(), executor.is_local());
    let mut notes: Vec<_> =
        vet(executor, outfit.host)?.iter().map(|what| format!("left out: {what}")).collect();
    if executor.tuning.codex.as_ref().is_some_and(|codex| codex.sandbox == CodexSandbox::ReadOnly) {
        notes.push("the workspace is mounted read-only".into());
    }
    let invocation = real_agent(outfit, seat)?;
    let mut files = BTreeMap::new();
    for mount in &invocation.files {
        if let Mount::File { target, content } = mount
            && let Some(name) = overlay_name(target, runtime)
        {
            files.insert(name, String::from_utf8_lossy(content).into_owned());
        }
    }

    let bundles: Vec<_> = outfit.skills.iter().map(|skill| describe(skill)).collect();
    let (catalog, spelled) =
        (skills::catalog(&outfit.skills, runtime), skills::spelled_out(&outfit.skills, runtime, plan));
    let given = if executor.runtime == Runtime::Claude && outfit.kit.spells_out_skills {
        format!("{catalog}\n{spelled}")
    } else {
        catalog.clone()
    };
    let mut about_skills = json!({
        "ids": outfit.skills.iter().map(|skill| &skill.name).collect::<Vec<_>>(),
        "role": null,
        "runtime": runtime,
        "deployKind": null,
        "promptHash": (!bundles.is_empty()).then(|| Digest::of(json!(bundles).to_string())),
        "bundles": bundles,
        "artifacts": [],
    });
    if !outfit.skills.is_empty() {
        let artifacts = [
            ("skills.resolved.md".into(), catalog),
            ("skills.expanded.md".into(), spelled),
            ("skills.metadata.json".into(), format!("{:#}\n", about_skills["bundles"])),
            (format!("{runtime}-skills.txt"), given),
        ];
        about_skills["artifacts"] = artifacts.iter().map(|(name, _)| String::clone(name)).collect();
        files.extend(artifacts);
    }

    let turns = executor.tuning.max_turns.and_then(|turns| match executor.runtime {
        Runtime::Claude => Some((turns, "claude.maxTurns")),
        Runtime::Opencode { .. } => Some((turns, "opencode.steps")),
        _ => None,
    });
    let line = invocation.command.iter().map(|word| argument(word)).collect::<Vec<_>>().join(" ");
    let value = json!({
        "executorId": runtime,
        "command": executor.program(),
        "env": invocation.env.into_iter().collect::<Value>(),
        "useRateLimitRetries": !is_local,
        "invocationLines": Vec::from_iter((!is_local).then_some(line)),
        "promptVia": "stdin",
        "log": executor.tuning.log,
        "mcpServers": outfit.servers,
        "skills": about_skills,
        "limits": {
            "attemptTimeoutMinutes": step.timeout.as_secs().div_ceil(60),
            "knownTurnLimit": turns.map(|(turns, _)| turns),
            "turnLimitSource": turns.map(|(_, source)| source),
            "notes": notes,
        },
    });
    Ok((value, files))
}

fn describe(skill: &Skill) -> Value {
    json!({
        "id": skill.name,
        "title": skill.bundle.as_ref().map(|bundle| &bundle.title),
        "description": skill.description,
        "bundlePath": skill.dir,
        "files": skill.files.keys().collect::<Vec<_>>(),
        "hash": skill.digest(),
    })
}

/// Those that are made from the executor's settings: not our hook, a dummy login or the project's own files.
fn overlay_name(target: &Path, runtime: &str) -> Option<String> {
    let name = target.strip_prefix(KIT).ok()?.to_str()?;
    let family = runtime.split('-').next()?;
    (name.starts_with(family) && (!name.contains('/') || name.ends_with("config.toml")))
        .then(|| name.replace('/', "-"))
}
