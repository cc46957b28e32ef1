//! Compares a run with what its scenario expects.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use wavelock_core::event::{Event, Outcome, Verdict};
use wavelock_core::plan::names;
use wavelock_core::{Node, Phase, Run};
use wavelock_formats::scenario::{Content, Expectation, Expected};

use super::play::Player;
use super::played::{Played, name_of};
use crate::terminal::count;

const MAX_LINES: usize = 20;

/// Each says what was expected and what happened.
pub(super) fn faults(player: &Player, played: &Played) -> Result<Vec<String>> {
    let Player { scenario, stage, .. } = player;
    if scenario.is_smoke() {
        let hint = "If placeholders cannot carry it, give it a scenario under .wave/tests/.";
        let is_well = ["completed", "declined"].contains(&played.result());
        return Ok((!is_well)
            .then(|| format!("expected the run to complete, but {}\n{hint}", ending(played)))
            .into_iter()
            .collect());
    }
    let mut faults = Vec::new();
    for Expectation { place, what } in &scenario.expected {
        faults.extend(
            compare(player, played, what)?
                .map(|(wanted, found)| format!("{place}: expected {wanted}, but {found}")),
        );
    }
    // What is left over after another fault only follows from that.
    if faults.is_empty() {
        let scenes = scenario.own("steps").into_iter().filter(|(key, ..)| !player.commands.contains(key));
        let scenes = scenes.map(|own| (stage.times_played(&played.run.start().run, &own.0), "scene", own));
        let given = |key: &str| played.answered.get(key).copied().unwrap_or_default();
        let answers = scenario.own("answers").into_iter().map(|own| (given(&own.0), "answer", own));
        for (used, noun, (key, place, listed)) in scenes.chain(answers) {
            faults.extend((used < listed).then(|| {
                format!("{place}: expected `{key}` to use {}, but it used {used}", count(listed, noun))
            }));
        }
    }
    Ok(faults)
}

/// How the run ended, and why.
pub(super) fn ending(played: &Played) -> String {
    let run = &played.run;
    let failed =
        run.steps().filter(|node| node.expansion().is_none() && node.phase == Phase::Ended(Outcome::Failed));
    let waiting = run.parked().map(|(node, question)| {
        let asked = if *question == wavelock_core::approval::Question::Holds {
            "holds".into()
        } else {
            node.key.to_string()
        };
        (format!("`{asked}` has no answer"), node)
    });
    let reasons =
        failed.map(|node| (format!("`{}` failed", node.key), node)).chain(waiting).map(|(what, node)| {
            node.failure
                .as_ref()
                .map_or(format!("\n{what}"), |failure| format!("\n{what}:{}", excerpt(&failure.message)))
        });
    let reasons: String = reasons.chain(run.error().map(|error| format!("\n{error}"))).collect();
    format!("it ended as {}, by the route {}{reasons}", played.result(), list(&played.route))
}

fn compare(player: &Player, played: &Played, expected: &Expected) -> Result<Option<(String, String)>> {
    let (run, engine) = (&played.run, &player.stage.engine);
    let unless = |holds: bool, wanted: String, found: String| (!holds).then_some((wanted, found));
    Ok(match expected {
        Expected::Result(result) => {
            unless(played.result() == result, format!("the result {result}"), ending(played))
        }
        Expected::Route(groups) => {
            let taken: Vec<_> = played
                .route
                .iter()
                .filter(|name| groups.iter().flatten().any(|key| names(key, name)))
                .collect();
            let wanted: Vec<_> = groups
                .iter()
                .map(|group| if group.len() == 1 { group.concat() } else { list(group) })
                .collect();
            unless(
                follows(groups, &taken),
                format!("the route {}", list(&wanted)),
                format!("it was {}", list(&taken)),
            )
        }
        Expected::Held(keys) => {
            let held: Vec<_> = run.held().map(|node| node.key.to_string()).collect();
            let is_same = held.iter().all(|name| keys.iter().any(|key| names(key, name)))
                && keys.iter().all(|key| held.iter().any(|name| names(key, name)));
            let holds = run.held().flat_map(|node| node.holds.iter().map(move |hold| (node, hold)));
            let holds = holds.map(|(node, hold)| {
                format!("\n`{}`, {}:{}", node.key, hold.kind.title(), excerpt(&hold.details.join("\n")))
            });
            unless(
                is_same,
                format!("holds on {}", list(keys)),
                format!("they are on {}{}", list(&held), holds.collect::<String>()),
            )
        }
        Expected::Outcome(key, wanted) => {
            let mut found: BTreeSet<_> = latest(run, key).into_iter().map(outcome).collect();
            found.extend(found.is_empty().then_some("unreached"));
            let found = Vec::from_iter(found).join(" and ");
            unless(found == *wanted, format!("`{key}` to be {wanted}"), format!("it is {found}"))
        }
        Expected::Attempts(key, wanted) => {
            let found = played.route.iter().filter(|name| names(key, name)).count();
            unless(
                found == *wanted,
                format!("{} at `{key}`", count(*wanted, "attempt")),
                format!("it had {found}"),
            )
        }
        Expected::Refusals(key, wanted) => {
            let is_refusal =
                |event: &Event| matches!(event, Event::CheckEnded { verdict: Verdict::Refused(_), .. });
            let found =
                played.endings.iter().filter(|(name, event)| names(key, name) && is_refusal(event)).count();
            unless(
                found == *wanted,
                format!("{} of `{key}`", count(*wanted, "refusal")),
                format!("it had {found}"),
            )
        }
        Expected::Failure(key, words) => {
            let all: Vec<_> =
                played.failures().filter(|(name, _)| names(key, name)).map(|(_, why)| why).collect();
            let found = if all.is_empty() {
                "it never failed".into()
            } else {
                format!("it failed with:{}", excerpt(&all.join("\n")))
            };
            unless(
                all.iter().any(|why| why.contains(words)),
                format!("`{key}` to fail with {words:?}"),
                found,
            )
        }
        Expected::File(path, content) => {
            let read =
                |commit: &str| engine.read_git(&["cat-file", "blob", &format!("{commit}:{path}")]).ok();
            let origin = &run.start().line.origin;
            judge(&format!("`{path}`"), content, read(furthest(played).unwrap_or(origin)), read(origin))
        }
        Expected::Artifact { step, name, content } => {
            let stored = latest(run, step)
                .into_iter()
                .rev()
                .find_map(|node| node.output.as_ref()?.artifacts.get(name));
            let found =
                stored.map(|artifact| engine.files(&run.start().run).read(&artifact.digest)).transpose()?;
            judge(&format!("the artifact `{step}/{name}`"), content, found, None)
        }
    })
}

fn judge(
    subject: &str,
    content: &Content,
    now: Option<Vec<u8>>,
    before: Option<Vec<u8>>,
) -> Option<(String, String)> {
    let text = now.as_deref().map(String::from_utf8_lossy);
    let (holds, wanted) = match content {
        Content::Present => (text.is_some(), "exist".into()),
        Content::Absent => (text.is_none(), "be absent".into()),
        Content::Changed => (now != before, "be changed".into()),
        Content::Unchanged => (now == before && now.is_some(), "be unchanged".into()),
        Content::Contains(part) => {
            (text.as_ref().is_some_and(|text| text.contains(part)), format!("contain {part:?}"))
        }
        Content::Lacks(part) => {
            (text.as_ref().is_some_and(|text| !text.contains(part)), format!("lack {part:?}"))
        }
        Content::Is(whole) => {
            (text.as_ref().is_some_and(|text| text.trim_end() == whole.trim_end()), format!("be {whole:?}"))
        }
    };
    let found = text.map_or("it does not exist".into(), |text| format!("it is:{}", excerpt(&text)));
    (!holds).then(|| (format!("{subject} to {wanted}"), found))
}

/// The result or, where there is none, the work that was captured last.
fn furthest(played: &Played) -> Option<&String> {
    let captured = played.endings.iter().rev().find_map(|(_, event)| match event {
        Event::AttemptEnded { output: Some(output), .. } if output.work.has_changes() => Some(&output.work),
        _ => None,
    });
    let result = played.run.last_result().and_then(Node::work);
    result.or(captured).map(|work| &work.commit)
}

fn follows(groups: &[Vec<String>], mut taken: &[&String]) -> bool {
    for group in groups {
        let Some((now, later)) = taken.split_at_checked(group.len()) else { return false };
        let (mut open, mut keys) = (now.to_vec(), Vec::from_iter(group));
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        for key in keys {
            let Some(place) = open.iter().position(|name| names(key, name)) else { return false };
            open.remove(place);
        }
        taken = later;
    }
    taken.is_empty()
}

/// The steps that a key names, each in its last round.
fn latest<'a>(run: &'a Run, key: &str) -> Vec<&'a Node> {
    let named = run.steps().filter(|node| names(key, &node.key.to_string()) || names(key, &name_of(node)));
    let rounds_aside = |node: &Node| {
        node.key
            .to_string()
            .split('/')
            .map(|part| part.split('#').next().map(String::from))
            .collect::<Vec<_>>()
    };
    named.map(|node| (rounds_aside(node), node)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn outcome(node: &Node) -> &'static str {
    match node.phase {
        Phase::Ended(Outcome::Completed) => "completed",
        Phase::Ended(Outcome::Failed) => "failed",
        Phase::Ended(Outcome::Skipped) => "skipped",
        Phase::Ended(Outcome::Blocked) => "blocked",
        Phase::Ended(Outcome::Diverted) => "diverted",
        Phase::Ended(Outcome::Declined) => "declined",
        Phase::Ended(Outcome::Bypassed) => "unreached",
        Phase::Waiting if !node.is_expanded() => "unreached",
        _ => "waiting",
    }
}

fn list(names: &[impl AsRef<str>]) -> String {
    format!("[{}]", names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "))
}

/// On lines of its own, each marked, so that none can pass for a part of the report.
pub(super) fn excerpt(text: &str) -> String {
    let more = text.lines().count().saturating_sub(MAX_LINES);
    let lines = text.lines().take(MAX_LINES).map(|line| format!("\n  | {line:.300}"));
    lines.chain((more > 0).then(|| format!("\n  and {}", count(more, "more line")))).collect()
}
