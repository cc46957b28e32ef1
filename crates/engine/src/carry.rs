//! Lets a new run take over the finished steps of an earlier one.

use std::collections::BTreeSet;

use anyhow::Result;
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
        if earlier.is_cleaned() {
            return Err(refuse(
                format!("run {} has been cleaned, so its work is gone", carry.run),
                "start a new run",
            ));
        } else if earlier.start().simulated && !start.simulated {
            return Err(refuse(
                format!("run {} was simulated, so a real run cannot build on it", carry.run),
                "start a new run",
            ));
        }
        let (from, to) = (self.files(&carry.run), self.files(&start.run));
        for step in
            plan.steps.iter().filter(|step| carry.steps.contains(&step.id) && !step.holds(Step::is_gate))
        {
            let mut needed = BTreeSet::from_iter(step.needs.iter().cloned());
            for other in plan.steps.iter().rev() {
                if needed.contains(&other.id) {
                    needed.extend(other.needs.iter().cloned());
                }
            }
            let node = earlier.node(&StepKey { path: Vec::new(), step: step.id.clone() });
            let Some(carried) = node.and_then(|node| carried(&earlier, node, step, start, &needed)) else {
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
            self.repo.pin(&start.run, &output.work.commit)?;
            start.carried.insert(step.id.clone(), carried);
        }
        Ok(())
    }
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
    let is_brought = |other: &Node| needed.contains(other.key.path.first().unwrap_or(&other.key.step));
    let sources = earlier.leading_to(&node.key);
    output.holds =
        sources.iter().filter(|other| !is_brought(other)).flat_map(|other| other.holds.clone()).collect();
    // Only its own work and checks can be taken over, not those of the steps that it runs.
    let has_branches = sources.iter().any(|other| earlier.is_result(other) && !is_brought(other));
    if has_branches || inner_checks(&node.planned) != inner_checks(step) {
        return None;
    }
    if node.is_expanded() {
        output.files = earlier.files_for(&node.key);
    }
    let is_own = |at: &AttemptKey| {
        at.key.is_within(&step.id) && sources.iter().any(|own| (&own.key, own.visit) == (&at.key, at.visit))
    };
    let writes = earlier.deeds().iter().filter(|(at, deed)| is_own(at) && deed.write().is_some());
    let is_judged = node.step.checks == step.checks && node.approvals.is_empty();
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
