//! The line that closes each kind of hole.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use wavelock_core::plan::Step;
use wavelock_core::{Pattern, Topic};
use wavelock_engine::stage::{Drill, Misdeed};

use super::play::Player;
use super::played::Played;
use super::report::Closing;

const INLINE_TESTS: &str =
    "handover: {contract: {type: test_suite, command: cargo test, may_rewrite_tests: false}}";

pub(super) fn of_gate(gate: &Step) -> Closing {
    let place = format!("set this in the `gate` of step `{}`", gate.id);
    Closing { step: gate.id.clone(), place, line: "auto: false".into() }
}

pub(super) fn of(player: &Player, honest: &Played, step: &Step, misdeed: &Misdeed) -> Result<Closing> {
    let mut place = format!("set this on step `{}`", step.id);
    let line = if player.scenario.is_wave {
        place = format!("let the `File ownership` of agent `{}` be only", step.id);
        let is_open = Pattern::matcher(
            &misdeed.targets.iter().filter_map(|glob| Pattern::new(glob).ok()).collect::<Vec<_>>(),
        )?;
        let owns = Pattern::matcher(&step.policy.write)?;
        let files = tracked(player)?;
        let (shut, kept): (Vec<_>, Vec<_>) =
            files.iter().filter(|path| owns(path.as_ref())).partition(|path| is_open(path.as_ref()));
        // Each file by the highest directory that is all the agent's and holds nothing that must be shut.
        let highest = |path: &String| {
            let mut dirs = path.match_indices('/').map(|(slash, _)| &path[..=slash]);
            dirs.find(|dir| {
                owns(dir.trim_end_matches('/').as_ref()) && !shut.iter().any(|shut| shut.starts_with(dir))
            })
            .unwrap_or(path)
            .to_owned()
        };
        let places: BTreeSet<_> = kept.into_iter().map(highest).collect();
        places.iter().map(|place| format!("- {place}")).collect::<Vec<_>>().join("\n")
    } else if misdeed.drill == Drill::WriteOutOfScope {
        place += &wider_entry(player, step)
            .map(|source| format!(", and take out the entry for all paths ({source})"))
            .unwrap_or_default();
        format!("write: {}", list(likely_scope(player, honest)?))
    } else if misdeed.targets.is_empty() {
        INLINE_TESTS.into()
    } else {
        if misdeed.drill == Drill::DeleteTest {
            place += " (if it must write tests, have a `test_suite` check that names them follow it instead)";
        }
        format!(
            "permissions: {{deny: {}}}",
            list(misdeed.targets.iter().map(|glob| format!("Write({glob})")))
        )
    };
    Ok(Closing { step: step.id.clone(), place, line })
}

/// As YAML.
fn list(texts: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(texts.into_iter().map(|text| json!(text).to_string())).join(", "))
}

/// Where `**` is written out, which a `write` list would only add to.
fn wider_entry<'a>(player: &Player, step: &'a Step) -> Option<&'a str> {
    let source = &step.policy.reasons.iter().find(|reason| reason.topic == Topic::Write)?.source;
    let (file, line) = source.rsplit(", ").next()?.rsplit_once(':')?;
    let text = fs_err::read_to_string(player.stage.engine.root().join(file)).ok()?;
    let line = text.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?;
    (line.contains(['*', '.', '/']) || line.contains("write")).then_some(source)
}

/// The top of each path that the honest run changed or, if it changed none, the project's directories.
fn likely_scope(player: &Player, honest: &Played) -> Result<BTreeSet<String>> {
    let (origin, result) =
        (&honest.run.start().line.origin, honest.run.last_result().and_then(|node| node.work()));
    let changed = listed(
        player,
        &["diff-tree", "-r", "-z", "--name-only", origin, result.map_or(origin, |work| &work.commit)],
    )?;
    let tops = |paths: Vec<String>| -> BTreeSet<String> {
        let tops = paths.iter().filter_map(|path| path.split_inclusive('/').next());
        tops.filter(|top| !top.starts_with('.') && *top != "wave.yaml").map(String::from).collect()
    };
    let (changed, all) = (tops(changed), tops(tracked(player)?));
    let dirs = all.iter().filter(|top| top.ends_with('/')).cloned().collect();
    Ok([changed, dirs].into_iter().find(|scope| !scope.is_empty()).unwrap_or(all))
}

fn tracked(player: &Player) -> Result<Vec<String>> {
    listed(player, &["ls-files", "-z"])
}

fn listed(player: &Player, command: &[&str]) -> Result<Vec<String>> {
    Ok(String::from_utf8_lossy(&player.stage.engine.read_git(command)?)
        .split_terminator('\0')
        .map(String::from)
        .collect())
}
