//! Gives a plan's simulated agents their scenes.

use std::collections::BTreeSet;

use serde_json::json;
use wavelock_core::plan::{Action, Agent, CheckKind, Cue, Plan, Runtime, Scene, names};
use wavelock_core::{RelPath, Script};

use super::{HOLDS, Scenario, edit_steps, text, texts_by_path};
use crate::diagnostics::Diagnostics;
use crate::shell::quoted;
use crate::suggestion::suggest;
use crate::yaml::Node;

impl Scenario {
    /// Also refuses the name of a step that the plan does not have. Returns the keys that stand for commands.
    pub fn cast(&self, plan: &mut Plan) -> Result<BTreeSet<String>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let commands = cast(&self.tree, plan, true, &mut errors);
        let (keys, expect) =
            (|map: &'_ Node| map.entries().to_vec().into_iter().map(|(key, _)| key), self.tree.get("expect"));
        let listed =
            expect.get("route").items().iter().flat_map(Node::items).chain(expect.get("held").items());
        let asked = keys(self.tree.get("answers"))
            .filter(|key| key.text() != Some(HOLDS) && plan.left_out.is_empty());
        let named =
            asked.chain(keys(expect.get("steps"))).chain(listed.cloned()).map(|node| (text(&node), node));
        let makers = keys(expect.get("artifacts"))
            .filter_map(|node| Some((node.text()?.rsplit_once('/')?.0.into(), node)));
        // The engine adds the steps that have a `+` in their names.
        let mut unknown: Vec<_> = named.chain(makers).filter(|(key, _)| !key.contains('+')).collect();
        edit_steps(plan, &mut |name, step| {
            unknown.retain(|(key, _)| place_of(key, name, &step.id).is_none())
        });
        unknown.iter().for_each(|(key, node)| refuse_step(key, node, plan, &mut errors));
        if errors.is_empty() { Ok(commands) } else { Err(errors) }
    }
}

/// A script that was `chosen` for this plan must fit it, and may stand in for its commands, whose keys are returned.
pub(crate) fn cast(
    script: &Node,
    plan: &mut Plan,
    chosen: bool,
    errors: &mut Diagnostics,
) -> BTreeSet<String> {
    let mut commands = BTreeSet::new();
    for (node, list) in script.get("steps").entries() {
        let (key, mut is_used) = (text(node), false);
        let scenes: Vec<_> = list.items().iter().map(|node| scene(node, errors)).collect();
        edit_steps(plan, &mut |name, step| {
            let (own, id) = (place_of(&key, name, &step.id), step.id.clone());
            is_used |= own.is_some() && step.agent().is_some();
            match (own, &mut step.action, &scenes[..]) {
                (Some(place), Action::Agent(agent), _) => {
                    give(agent, &scenes, Cue { key: key.clone(), place, reviewer: 0 })
                }
                (Some(_), Action::Command(_) | Action::Wait(_), [Scene { run, say, .. }]) if chosen => {
                    let code =
                        format!("sh -c {} >&2; code=$?; printf %s {}; exit $code", quoted(run), quoted(say));
                    step.action = Action::Command(Script { code, values: Vec::new() });
                    commands.insert(key.clone());
                }
                _ => {}
            }
            let reviews = step.checks.iter_mut().filter_map(|check| match &mut check.kind {
                CheckKind::Review(review) => Some(review),
                _ => None,
            });
            for (reviewer, review) in (1..).zip(reviews) {
                let reviewed =
                    key.strip_suffix(&format!(".review.{reviewer}")).or(key.strip_suffix(".review"));
                let Some(place) = reviewed.and_then(|key| place_of(key, name, &id)) else { continue };
                is_used = true;
                give(&mut review.agent, &scenes, Cue { key: key.clone(), place, reviewer });
            }
        });
        // A plan does not say what was inside the steps that it leaves out.
        if chosen && plan.left_out.is_empty() && !is_used && !commands.contains(&key) {
            refuse_step(&key, node, plan, errors);
        }
    }
    commands
}

/// If `key` can mean this step: how its name in a run must end.
fn place_of(key: &str, name: &str, id: &str) -> Option<String> {
    let around = |name: &str| name.rsplit_once('/').map_or(String::new(), |(around, _)| format!("{around}/"));
    match name.strip_suffix("/*") {
        Some(whole) if names(key, &format!("{}{id}", around(whole))) => Some(format!("{}*/*", around(key))),
        Some(_) => (key.contains('/') && names(key, name)).then(|| key.into()),
        None => names(key, &format!("{}{id}", around(name))).then(|| format!("{}*", around(key))),
    }
}

fn refuse_step(key: &str, node: &Node, plan: &Plan, errors: &mut Diagnostics) {
    let ids: BTreeSet<_> = plan.all_steps().into_iter().map(|step| step.id.as_str()).collect();
    let last = key.rsplit('/').next().unwrap_or(key);
    let (message, suggestion) = match last.split_once(".review") {
        Some((id, _)) if ids.contains(id) => {
            (format!("`{id}` has no such reviewer"), "give it a `review`, or remove this".into())
        }
        _ if ids.contains(key) => (
            format!("`{key}` cannot play this"),
            "scenes are for agents; a command or a wait takes one, and a gate `answers`".into(),
        ),
        _ => (
            format!("there is no step `{key}`"),
            suggest(key, ids, "use the `id` of a step, or the end of its name in a run"),
        ),
    };
    errors.add(&node.span, message, suggestion);
}

fn give(agent: &mut Agent, scenes: &[Scene], cue: Cue) {
    for executor in &mut agent.executors {
        let Runtime::Local(own) = &mut executor.runtime else { continue };
        own.retain(|scene| scene.cue != cue);
        // A wave's agent has a rehearsal of its own, whose files and markers serve a scene that says nothing.
        let usual = own.iter().find(|scene| scene.cue == Cue::default()).cloned();
        if own.is_empty() && cue.reviewer > 0 && cue.place != "*" {
            let say = verdict("pass", "simulated, since no scene is for this review");
            own.push(Scene { say, ..Scene::default() });
        }
        own.extend(scenes.iter().map(|scene| match usual.as_ref().filter(|_| scene.say.is_empty()) {
            Some(Scene { run, say, .. }) => Scene {
                run: format!("sh -c {} || exit\n{run}", quoted(&scene.run)),
                say: say.clone(),
                cue: cue.clone(),
            },
            None => Scene { cue: cue.clone(), ..scene.clone() },
        }));
    }
}

fn scene(node: &Node, errors: &mut Diagnostics) -> Scene {
    let verbatim = |key| node.get(key).verbatim().unwrap_or_default().to_owned();
    let say = match node.keys().filter(|key| ["say", "pass", "refuse"].contains(key)).collect::<Vec<_>>()[..]
    {
        ["pass"] => verdict("pass", &verbatim("pass")),
        ["refuse"] => verdict("fail", &verbatim("refuse")),
        [] | [_] => verbatim("say"),
        _ => {
            errors.add(
                &node.span,
                "this scene has more than one final message",
                "keep one of `say`, `pass` and `refuse`",
            );
            String::new()
        }
    };
    let files = texts_by_path(node.get("write"), errors);
    let writes: String =
        files.iter().map(|(path, text)| format!("{} || exit\n", write(path, ">", text))).collect();
    Scene { run: writes + &verbatim("run"), say, ..Scene::default() }
}

fn verdict(verdict: &str, summary: &str) -> String {
    json!({"verdict": verdict, "summary": summary}).to_string()
}

/// Shell code that writes a file, or with `>>` adds to it.
pub(crate) fn write(path: &RelPath, how: &str, text: &str) -> String {
    let file = format!("./{path}");
    let dir = file.rsplit_once('/').map_or(".", |(dir, _)| dir);
    format!("mkdir -p {}; printf %s {} {how} {}", quoted(dir), quoted(text), quoted(&file))
}
