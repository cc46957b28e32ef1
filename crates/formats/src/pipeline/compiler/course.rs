//! Cuts a pipeline down to the stages that a run goes through, and to the checks that its rigor asks for.

use std::collections::{HashMap, HashSet};

use wavelock_core::plan::{Course, Rigor};

use crate::diagnostics::Diagnostics;
use crate::pipeline::contracts;
use crate::suggestion::suggest;
use crate::yaml::{Data, Node};

/// The flag's, else the project's, else the pipeline's.
pub(super) fn rigor(course: &Course, manifest: &Node, pipeline: &Node) -> Option<Rigor> {
    course.rigor.or(level(manifest.at("runtime.rigor"))).or(level(pipeline.get("rigor")))
}

fn level(node: &Node) -> Option<Rigor> {
    node.text()?.parse().ok()
}

/// Gives the ids of the steps that are left out.
pub(crate) fn follow(
    pipeline: &mut Node,
    course: &Course,
    manifest: &Node,
    errors: &mut Diagnostics,
) -> Vec<String> {
    let (rigor, has_own) = (rigor(course, manifest, pipeline), pipeline.get("rigor").is_set());
    let stages = pipeline.get("stages").clone();
    let taken = stages_taken(&stages, course, errors);
    let is_taken = |node: &Node, errors: &mut Diagnostics| {
        let places = node.get("stage").items().iter().filter_map(|name| place(&stages, name, errors));
        places.filter(|place| !taken[*place]).count() == 0
    };
    let mut gone = Vec::new();
    if let Some(steps) = items_at(pipeline, "steps") {
        gone.extend(steps.extract_if(.., |step| !is_taken(step, errors)));
    }
    let by_id: HashMap<_, _> = gone.iter().filter_map(|step| Some((step.get("id").text()?, step))).collect();
    for_each_step(pipeline, false, &mut |step, is_in_loop| {
        if is_in_loop && step.get("stage").is_set() {
            errors.add(&step.get("stage").span, "a step in a loop has the loop's stage", "remove it");
        }
        refuse_weakening(step, has_own, errors);
        do_without(step, &by_id);
        let mut stays = |contract: &Node| is_taken(contract, errors) && level(contract.get("rigor")) <= rigor;
        let has_list = !step.at("handover.contracts").items().is_empty();
        // An emptied list must not bring back the single contract that it replaced.
        if (has_list || !stays(step.at("handover.contract")))
            && let Some(single) = step.get_mut("handover").and_then(|handover| handover.get_mut("contract"))
        {
            single.data = Data::Null;
        }
        items_at(step, "handover.contracts").into_iter().for_each(|listed| listed.retain(&mut stays));
    });
    gone.iter().filter_map(|step| step.get("id").text()).map(String::from).collect()
}

/// For each stage in order, whether the run goes through it.
fn stages_taken(stages: &Node, course: &Course, errors: &mut Diagnostics) -> Vec<bool> {
    let mut place = |name: &Node| place(stages, name, errors);
    let (default, entry) = (place(stages.get("default")), place(&Node::of_text(course.stage.as_deref())));
    let optional: Vec<_> = stages.get("optional").items().iter().filter_map(&mut place).collect();
    let (all, named): (Vec<_>, Vec<_>) = course.with.iter().partition(|name| *name == Course::ALL);
    let asked: Vec<_> =
        named.into_iter().filter_map(|name| place(&Node::of_text(Some(name)))).chain(entry).collect();
    let first = entry.or(default).unwrap_or_default();
    let is_taken =
        |stage| !all.is_empty() || asked.contains(&stage) || stage >= first && !optional.contains(&stage);
    (0..stages.get("order").items().len()).map(is_taken).collect()
}

fn place(stages: &Node, named: &Node, errors: &mut Diagnostics) -> Option<usize> {
    let (name, order) = (named.text()?, stages.get("order"));
    let known = || order.items().iter().map(|stage| stage.text().unwrap_or_default());
    let found = known().position(|stage| stage.eq_ignore_ascii_case(name));
    if found.is_none() && !order.is_faulty() {
        let suggestion = suggest(name, known(), "a pipeline lists its stages under `stages.order`");
        errors.add(&named.span, format!("there is no stage `{name}`"), suggestion);
    }
    found
}

/// Rigor can only add: a review beside one that is always made, or mutation.
fn refuse_weakening(step: &Node, has_default: bool, errors: &mut Diagnostics) {
    let is_review =
        |contract: &Node| matches!(contract.get("type").text(), Some("agent_review" | "llm_judge"));
    let is_certain = |contract: &Node| !contract.get("rigor").is_set() && !contract.get("stage").is_set();
    let is_reviewed = step.get("review").is_set()
        || contracts::of(step).iter().any(|contract| is_review(contract) && is_certain(contract));
    for contract in contracts::of(step).iter().filter(|contract| contract.get("rigor").text().is_some()) {
        let (message, suggestion) = match contract.get("type").text() {
            _ if is_review(contract) && !is_reviewed => (
                "a lower rigor would leave this step without a reviewer",
                "remove `rigor`, or add a review that has none",
            ),
            Some(kind) if kind != "mutation" && !is_review(contract) => {
                ("only a review or `mutation` can depend on the rigor", "remove `rigor`")
            }
            _ if !has_default => {
                ("this pipeline has no rigor of its own", "add `rigor: standard` beside `steps`")
            }
            _ => continue,
        };
        errors.add(&contract.get("rigor").span, message, suggestion);
    }
}

/// In place of a step that is gone stand those that it depended on.
fn do_without(step: &mut Node, gone: &HashMap<&str, &Node>) {
    let find = |name: &Node| gone.get_key_value(name.text()?);
    if let Some(dependencies) = items_at(step, "dependencies") {
        let (mut pending, mut seen) = (Vec::from_iter(dependencies.drain(..).rev()), HashSet::new());
        while let Some(name) = pending.pop() {
            match find(&name) {
                Some((id, step)) if seen.insert(id) => {
                    pending.extend(step.get("dependencies").items().iter().rev().cloned())
                }
                Some(_) => {}
                None => dependencies.push(name),
            }
        }
    }
    if let Some(injected) = items_at(step, "memory.inject_artifacts") {
        injected.retain(|wanted| !wanted.get("optional").is_true() || find(wanted.get("step")).is_none());
    }
}

fn for_each_step(holder: &mut Node, is_loop: bool, change: &mut impl FnMut(&mut Node, bool)) {
    for step in items_at(holder, "steps").into_iter().flatten() {
        change(step, is_loop);
        step.get_mut("loop").into_iter().for_each(|inner| for_each_step(inner, true, change));
    }
}

fn items_at<'a>(node: &'a mut Node, path: &str) -> Option<&'a mut Vec<Node>> {
    if let Data::List(items) = &mut path.split('.').try_fold(node, Node::get_mut)?.data {
        Some(items)
    } else {
        None
    }
}
