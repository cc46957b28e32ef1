//! What a launch can take from the wave's last run.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::event::Status;
use wavelock_core::plan::{Action, Plan};
use wavelock_core::{Node, Work};
use wavelock_engine::{Carry, Engine, History};
use wavelock_formats::waves::{AgentLabel, Label};

use super::closing::node_of;

pub(super) enum Earlier {
    Nothing,
    /// It was interrupted, or waits for a person or to land, and nothing that it depends on has changed.
    Unfinished(Box<History>),
    Agents(Carry),
    Running(String),
}

pub(super) fn look_back(engine: &Engine, plan: &Plan, label: &Label) -> Result<Earlier> {
    let Some(history) = engine.runs_of(&plan.name)?.next().transpose()? else { return Ok(Earlier::Nothing) };
    let run = &history.run;
    if engine.is_live(history.id()) {
        return Ok(Earlier::Running(history.id().into()));
    }
    let is_spent = run.is_cleaned() || run.landed().is_some() || run.status() == Some(Status::Rejected);
    let Some(before) =
        Label::of(run.plan()).filter(|_| !is_spent && run.start().simulated == plan.is_simulated())
    else {
        return Ok(Earlier::Nothing);
    };
    let is_same = |agent: &&AgentLabel| {
        before.agents.iter().any(|it| (&it.step, &it.prompt_hash) == (&agent.step, &agent.prompt_hash))
    };
    let is_pending = matches!(run.status(), None | Some(Status::Waiting)) || !run.results().is_empty();
    let is_unchanged = label.agents.iter().filter(is_same).count() == label.agents.len()
        && (before.agents.len(), before.commits) == (label.agents.len(), label.commits);
    // A landing that was cut off has itself changed the working tree.
    if engine.is_landing(history.id())?
        || is_pending && is_unchanged && engine.still_stands_at(run.start(), &[])?
    {
        return Ok(Earlier::Unfinished(Box::new(history)));
    }

    let builders = |label: &Label| label.agents.iter().filter(|agent| !agent.role.closes()).count();
    let same = label.agents.iter().filter(|agent| !agent.role.closes()).filter(is_same);
    let mut finished: Vec<_> =
        same.filter_map(|agent| node_of(run, agent)).filter(|node| node.is_completed()).collect();
    // Work that was sent back has everyone else's in it, and what was held of theirs.
    let closers = before.agents.iter().filter(|agent| agent.role.closes());
    let is_whole = [builders(label), builders(&before)] == [finished.len(); 2]
        && closers.filter_map(|agent| node_of(run, agent)).all(|node| node.holds.is_empty());
    let started_alone = |node: &Node| {
        let needed = node.step.needs.iter().filter_map(|need| run.node(&node.key.sibling(need))?.work());
        let is_given =
            |input: &Work| !input.has_changes() || needed.clone().any(|work| work.commit == input.commit);
        // One that was itself reused is on its first visit whatever it once started from.
        node.visit == 1 && (node.carried_from.is_none() || node.input.as_ref().is_some_and(is_given))
    };
    finished.retain(|node| is_whole || started_alone(node));
    if finished.is_empty() || !engine.still_stands_at(run.start(), &label.definitions)? {
        return Ok(Earlier::Nothing);
    }
    let pauses = plan.steps.iter().filter(|step| matches!(step.action, Action::Command(_)));
    let steps: BTreeSet<_> =
        finished.iter().map(|node| &node.step).chain(pauses).map(|step| step.id.clone()).collect();
    Ok(Earlier::Agents(Carry { run: history.id().into(), steps }))
}
