//! Compares what two plans say about a step. A field counts as an input unless it is listed here as none,
//! so one that is added to the plan is safe from the start.

use serde_json::{Value, json};
use wavelock_core::Run;
use wavelock_core::event::Start;
use wavelock_core::plan::{Check, CheckKind, Plan, Step};

use crate::carry::essence;

/// They bound a step or say what follows it. Checks are compared apart.
const NO_INPUT_OF_STEP: &[&str] =
    &["checks", "retry", "timeout", "routes", "max_visits", "max_shared_visits"];

const NO_INPUT_OF_PLAN: &[&str] = &[
    "name",
    "description",
    "file",
    "steps",
    "protected",
    "texts",
    "max_parallel",
    "limits",
    "warn_at",
    "hooks",
    "final_checks",
    "max_checks",
    "skips_commit_hooks",
    "left_out",
    "breaker",
    "course",
    "board",
    "label",
    "outputs",
];

/// What users call the parts of a step, by their JSON pointers.
const NAMES: &[(&str, &str)] = &[
    ("/action/agent/persona", "persona"),
    ("/action/agent/system_prompt", "persona's prompt"),
    ("/action/agent/prompt", "prompt"),
    ("/action/agent/executors", "model or runtime"),
    ("/action/agent/kit", "skills or tools"),
    ("/action/command", "script"),
    ("/needs", "dependencies"),
    ("/inputs", "injected artifacts"),
];

/// Why the work that `maker` did for this step does not stand under `plan`, if it does not.
pub(super) fn change(maker: &Run, plan: &Plan, start: &Start, step: &Step) -> Option<String> {
    let (before, was) = (maker.start(), super::node_of(maker, step)?);
    if before.input != start.input {
        return Some("the request changed".into());
    }
    if let Some(change) = of_step(&was.planned, step) {
        return Some(change);
    }
    let shared = |plan: &Plan| {
        let mut shared = json!(Plan { steps: Vec::new(), texts: Default::default(), ..plan.clone() });
        // Documentation is fetched when a run starts.
        shared["docs"].as_array_mut().into_iter().flatten().for_each(|docs| docs["text"] = Value::Null);
        essence(shared)
    };
    if let Some(key) = differing(&shared(maker.plan()), &shared(plan), NO_INPUT_OF_PLAN) {
        let name = if key == "requirements" { "shared skills or tools" } else { &key };
        return Some(format!("the project's {name} changed"));
    }
    let (parts, branch_differs) =
        (without_branches(json!(step)), before.launch_branch != start.launch_branch);
    if has(&parts, &|part| part.as_str() == Some("run_id")) {
        Some("it is given the run's id, which is new".into())
    } else if has(&parts, &|part| part.pointer("/answer/gate").is_some()) {
        Some("it is given the answer at a gate, which asks again".into())
    } else if branch_differs
        && has(&json!(step), &|part| matches!(part.as_str(), Some("launch_branch" | "feature_number")))
    {
        Some("it is given the name of your branch, which changed".into())
    } else {
        None
    }
}

fn of_step(before: &Step, now: &Step) -> Option<String> {
    let inner = before.inner().into_iter().zip(now.inner()).filter(|(before, now)| before.id == now.id);
    if let Some((id, change)) = inner.filter_map(|(old, new)| Some((&new.id, of_step(old, new)?))).next() {
        return Some(format!("in `{id}`, {change}; the steps in `{}` run again together", now.id));
    }
    let (old, new) = (essence(before), essence(now));
    let named = NAMES.iter().find(|(pointer, _)| old.pointer(pointer) != new.pointer(pointer));
    let part = named.map(|(_, name)| name.to_string()).or_else(|| differing(&old, &new, NO_INPUT_OF_STEP));
    let told =
        |step: &Step| essence(Vec::from_iter(step.checks.iter().filter_map(|it| shapes_work(step, it))));
    let part = part.or_else(|| (told(before) != told(now)).then(|| "checks or schemas".into()))?;
    Some(format!("its {} changed", if part == "action" { "definition" } else { &part }))
}

/// A check that the agent is told of, or for which an attempt must keep something.
fn shapes_work<'a>(step: &Step, check: &'a Check) -> Option<&'a CheckKind> {
    let is_told = step.agent().is_some() && matches!(check.kind, CheckKind::TestSuite { .. });
    (is_told || check.kind.subject().is_some() || matches!(check.kind, CheckKind::Claims(_)))
        .then_some(&check.kind)
}

pub(super) fn needs_an_attempt(step: &Step) -> bool {
    step.checks.iter().any(|check| matches!(check.kind, CheckKind::Events(_)))
}

/// The first key in which two objects differ, in words.
fn differing(old: &Value, new: &Value, ignored: &[&str]) -> Option<String> {
    let mut keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.find(|key| !ignored.contains(&key.as_str()) && old[key] != new[key]).map(|key| key.replace('_', " "))
}

/// Whether any part of `value`, at any depth, is like this.
pub(super) fn has(value: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    test(value)
        || match value {
            Value::Array(items) => items.iter().any(|item| has(item, test)),
            Value::Object(fields) => fields.values().any(|field| has(field, test)),
            _ => false,
        }
}

/// A branch that is named after a run is renamed when its work is taken over.
fn without_branches(mut step: Value) -> Value {
    crate::carry::remove_everywhere(&mut step, "branch");
    step
}
