//! The steps that the engine adds: merges of parallel work, and the gathering of results.
//!
//! A merge is an ordinary step whose first attempt is made by git. A conflict or a failed check is
//! therefore retried like any failure, by an agent, and after that it waits for a person.

use std::sync::Arc;
use std::time::Duration;

use super::{Node, Run};
use crate::evidence::TestPhase;
use crate::plan::{Action, Agent, Check, CheckKind, Exhausted, Retry, Step};
use crate::{AttemptKey, Part, StepKey, Template, Value, Work};

impl Run {
    pub(super) fn merge_key(&self, before: &Node) -> AttemptKey {
        let stage = if before.children.is_some() { "+result" } else { "" };
        let key = before.key.sibling(format!("{}{stage}+merge", before.key.step));
        let visit = self.node(&key).map_or(1, |earlier| earlier.visit + 1);
        AttemptKey { key, visit, attempt: 1 }
    }

    /// Puts a merge in front of the node at `before`.
    pub(super) fn add_merge(&mut self, at: &AttemptKey, before: usize, onto: &Work, parts: &[Work]) -> usize {
        let needs = self.nodes[before].awaited().to_vec();
        let step = self.merge_step(&at.key, &needs, onto, parts);
        let mut node = Node::new(at.key.clone(), Arc::new(step), needs);
        node.visit = at.visit;
        node.merge = Some((onto.clone(), parts.to_vec()));
        node.sent_back_by = self.nodes[before].sent_back_by;
        let index = self.add_node(node);
        self.nodes[before].joined = Some(index);
        index
    }

    fn merge_step(&self, key: &StepKey, needs: &[usize], onto: &Work, parts: &[Work]) -> Step {
        let moved = parts.iter().any(|part| part.line.origin != onto.line.origin);
        let in_every_part =
            |work: &Work| !moved && parts.iter().all(|part| self.contains(&part.commit, &work.commit));
        let mut merged = self.lineage(needs);
        merged.retain(|node| node.work().is_some_and(|work| !in_every_part(work)));

        let (mut checks, mut inputs): (Vec<Check>, _) = (Vec::new(), Vec::new());
        for step in merged.iter().map(|node| &node.step) {
            for check in &step.checks {
                // Tests that were meant to fail are not expected to on the merge.
                let is_repeatable = matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.phase != Some(TestPhase::Red));
                if is_repeatable && !checks.contains(check) {
                    checks.push(check.clone());
                    inputs.extend(step.inputs.iter().cloned());
                }
            }
        }

        let changed = |node: &&&Node| node.work() != node.input.as_ref();
        let mender =
            merged.iter().rev().filter(changed).find_map(|node| Some((&node.step, node.step.agent()?)));
        let retry = |max_attempts| Retry {
            max_attempts,
            base_delay: Duration::ZERO,
            exhausted: Exhausted::Ask,
            ..Retry::default()
        };
        // The checks need what their own steps could reach.
        let checked = merged.iter().rev().find(|node| !node.step.checks.is_empty());
        let Some((maker, agent)) = mender else {
            let policy = checked.map(|node| node.step.policy.clone()).unwrap_or_default();
            return Step { checks, inputs, policy, retry: retry(1), ..Step::new(&key.step, nothing()) };
        };
        let prompt = Template(vec![
            Part::Text(
                "Work done in parallel has been merged here, and the merge needs mending. Keep what each side \
                 set out to do. The request was:\n\n"
                    .into(),
            ),
            Part::Value(Value::Input),
        ]);
        Step {
            checks,
            inputs,
            retry: retry(2),
            workspace: maker.workspace.clone(),
            policy: maker.policy.clone(),
            timeout: maker.timeout,
            ..Step::new(&key.step, Action::Agent(Agent { prompt, ..agent.clone() }))
        }
    }

    /// Adds a node for each result branch. Work on no named branch joins the last named one.
    pub(super) fn add_gatherers(&mut self) {
        let mut lines: Vec<(String, Vec<usize>)> = Vec::new();
        let mut unnamed = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let counts =
                node.is_completed() && node.merge.is_none() && !node.gathers && node.key.path.is_empty();
            let Some(name) = node.work().filter(|_| counts).map(|work| &work.line.name) else { continue };
            match lines.iter_mut().find(|(known, _)| known == name) {
                Some((_, members)) => members.push(index),
                None if *name == self.start.line.name => unnamed.push(index),
                None => lines.push((name.clone(), vec![index])),
            }
        }
        match lines.last_mut() {
            Some((_, members)) => members.extend(unnamed),
            None => lines.push((String::new(), unnamed)),
        }
        for (number, (_, needs)) in lines.into_iter().enumerate() {
            let id = if number == 0 { "+result".into() } else { format!("+result{}", number + 1) };
            let key = StepKey { path: Vec::new(), step: id.clone() };
            let mut node = Node::new(key, Arc::new(Step::new(id, nothing())), needs);
            node.gathers = true;
            // A new visit, so that an answer given to an earlier gathering cannot count for this one.
            node.visit = self.node(&node.key).map_or(1, |earlier| earlier.visit + 1);
            self.add_node(node);
        }
    }
}

/// The action of a step that only hands on what it is given.
fn nothing() -> Action {
    Action::Expand { steps: Vec::new() }
}
