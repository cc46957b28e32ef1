//! Lets a new run take over the finished steps of an earlier one.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use wavelock_core::event::{Carried, Start};
use wavelock_core::forge::Deed;
use wavelock_core::plan::{Check, Plan, Step};
use wavelock_core::{AttemptKey, Line, Node, Run, StepKey, Work};

use crate::Engine;
use crate::refusal::refuse;

pub struct Carry {
    /// The earlier run's id.
    pub run: String,
    /// Those of them that it completed are taken over. A gate, or a step that runs one, never is.
    pub steps: BTreeSet<String>,
}

impl Engine {
    /// Fills in `start.carried`, and gives the new run its own copy of the files and commits.
    pub(crate) fn carry(&self, carry: &Carry, plan: &Plan, start: &mut Start) -> Result<()> {
        let earlier = self.journal()?.load(Some(&carry.run))?.run;
        refuse_unusable(&earlier, start.simulated)?;

        let (from, to) = (self.files(&carry.run), self.files(&start.run));
        for step in
            plan.steps.iter().filter(|step| carry.steps.contains(&step.id) && !step.holds(Step::is_gate))
        {
            let needed = needed_by(plan, step);
            let node = earlier.node(&StepKey::top(&step.id));
            let Some(mut carried) = node.and_then(|node| carried(&earlier, node, step, start, &needed))
            else {
                continue;
            };
            let output = &carried.output;
            let artifacts = output.artifacts.values().map(|artifact| &artifact.digest);
            for digest in output
                .files
                .values()
                .chain(output.subjects.values())
                .chain(artifacts)
                .chain(&output.answer)
                .chain(&output.speech)
                .chain(carried.writes.iter().filter_map(Deed::write).map(|write| &write.order))
            {
                to.store(&from.read(digest)?)?;
            }
            // Now, since this run may make the commits again under other ids.
            for work in [&mut carried.input, &mut carried.output.work] {
                work.commit = self.notary().fold(&earlier, work)?;
                self.repo.pin(&start.run, &work.commit)?;
            }
            start.notes.extend(earlier.notes().iter().filter(|note| note.to.is_within(&step.id)).cloned());
            start.carried.insert(step.id.clone(), carried);
        }
        Ok(())
    }
}

pub(crate) fn refuse_unusable(earlier: &Run, is_simulated: bool) -> Result<()> {
    let id = &earlier.start().run;
    let message = if earlier.is_cleaned() {
        format!("run {id} has been cleaned, so its work is gone")
    } else if earlier.start().simulated && !is_simulated {
        format!("run {id} was simulated, so a real run cannot build on it")
    } else {
        return Ok(());
    };
    Err(refuse(message, "start a new run"))
}

/// The steps that it needs, directly or not.
pub(crate) fn needed_by(plan: &Plan, step: &Step) -> BTreeSet<String> {
    let mut needed = BTreeSet::from_iter(step.needs.iter().cloned());
    for other in plan.steps.iter().rev() {
        if needed.contains(&other.id) {
            needed.extend(other.needs.iter().cloned());
        }
    }
    needed
}

/// A part of a plan, less the file and line of each rule, which move with any edit.
pub(crate) fn essence(part: impl Serialize) -> Value {
    let mut value = json!(part);
    remove_everywhere(&mut value, "reasons");
    value
}

pub(crate) fn remove_everywhere(value: &mut Value, key: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_everywhere(item, key)),
        Value::Object(fields) => {
            fields.remove(key);
            fields.values_mut().for_each(|field| remove_everywhere(field, key));
        }
        _ => {}
    }
}

/// Whether its verdicts stand. Those that a person overruled do not.
pub(crate) fn is_judged(node: &Node, step: &Step) -> bool {
    essence(&node.step.checks) == essence(&step.checks) && node.approvals.is_empty()
}

fn is_among(node: &Node, steps: &BTreeSet<String>) -> bool {
    steps.contains(node.key.path.first().unwrap_or(&node.key.step))
}

/// Only its own work can be taken over, not the branches of the steps that it runs.
pub(crate) fn is_whole(earlier: &Run, node: &Node, needed: &BTreeSet<String>) -> bool {
    earlier.leading_to(&node.key).iter().all(|other| !earlier.is_result(other) || is_among(other, needed))
}

fn inner_checks(step: &Step) -> Vec<&Check> {
    step.inner().into_iter().flat_map(|inner| inner.checks.iter().chain(inner_checks(inner))).collect()
}

fn carried(
    earlier: &Run,
    node: &Node,
    step: &Step,
    start: &Start,
    needed: &BTreeSet<String>,
) -> Option<Carried> {
    let mut output = node.output.clone().filter(|_| node.is_completed())?;
    // A branch that was named after the earlier run is named after this one.
    let renamed = |work: &Work| {
        let name = work.line.name.replace(&earlier.start().run, &start.run);
        Work { line: Line { name, ..work.line.clone() }, ..work.clone() }
    };
    output.work = renamed(&output.work);
    // Whatever went into its work is held again: here, unless a step that it needs brings the hold along.
    let sources = earlier.leading_to(&node.key);
    output.holds = sources
        .iter()
        .filter(|other| !is_among(other, needed))
        .flat_map(|other| other.holds.clone())
        .collect();
    // The checks of the steps that it runs cannot be made again alone.
    if !is_whole(earlier, node, needed) || essence(inner_checks(&node.planned)) != essence(inner_checks(step))
    {
        return None;
    }
    if node.is_expanded() {
        output.files = earlier.files_for(&node.key);
    }
    let is_own = |at: &AttemptKey| {
        at.key.is_within(&step.id) && sources.iter().any(|own| (&own.key, own.visit) == (&at.key, at.visit))
    };
    let writes = earlier.deeds().iter().filter(|(at, deed)| is_own(at) && deed.write().is_some());
    let is_judged = is_judged(node, step);
    let verdicts = node
        .verdicts
        .iter()
        .enumerate()
        .map(|(index, verdict)| (verdict.clone(), node.evidence.get(&index).cloned()));
    Some(Carried {
        run: node.carried_from.clone().unwrap_or_else(|| earlier.start().run.clone()),
        input: renamed(node.input.as_ref()?),
        output,
        verdicts: verdicts.filter(|_| is_judged).collect(),
        writes: writes.map(|(_, deed)| deed.clone()).collect(),
    })
}
