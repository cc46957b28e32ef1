//! The steps that the engine adds: merges of parallel work, and the gathering of results.
//!
//! A merge is an ordinary step whose first attempt is made by git. A conflict or a failed check is
//! therefore retried like any failure, by an agent, and after that it waits for a person.

use std::sync::Arc;
use std::time::Duration;

use super::{Node, Run};
use crate::evidence::TestPhase;
use crate::forge::Resource;
use crate::plan::{Action, Agent, Check, CheckKind, Exhausted, Injection, OnCheckFailure, Retry, Step};
use crate::{AttemptKey, Part, StepKey, Template, Value, Work};

impl Run {
    pub(super) fn merge_key(&self, before: &Node, is_final: bool) -> AttemptKey {
        let stage = if before.is_expanded() { "+result" } else { "" };
        let kind = if is_final { "final" } else { "merge" };
        let key = before.key.sibling(format!("{}{stage}+{kind}", before.key.step));
        let visit = self.node(&key).map_or(1, |earlier| earlier.visit + 1);
        AttemptKey { key, visit, attempt: 1 }
    }

    /// Whether the final checks are due on what `node` is given: a result, a step that opens a pull request, or a
    /// gate with no sign of more work.
    pub(super) fn ships(&self, node: &Node) -> bool {
        let is_last_gate = || {
            let places = self.outwards(node).map(|place| self.index[&place.key]);
            let is_more = |step: &Step| step.is_gate() || step.checks.iter().any(is_repeatable);
            places.into_iter().all(|place| {
                let later = (0..self.nodes.len()).filter(|&other| self.nodes[other].needs.contains(&place));
                self.following(later.collect())
                    .into_iter()
                    .all(|other| self.nodes[other].is_merge() || !self.nodes[other].step.holds(is_more))
            })
        };
        (!self.plan.final_checks.is_empty() || !self.continuations.is_empty())
            && (node.gathers
                || node.step.forge.creates.contains(&Resource::Pulls)
                || node.step.is_gate() && is_last_gate())
    }

    pub(super) fn has_passed_final_checks(&self, work: &Work) -> bool {
        let passed = self.nodes.iter().filter(|node| node.is_final && node.is_completed());
        passed.filter_map(Node::work).any(|checked| checked.commit == work.commit)
    }

    /// Puts a merge in front of the node at `before`.
    pub(super) fn add_merge(
        &mut self,
        at: &AttemptKey,
        before: usize,
        onto: &Work,
        parts: &[Work],
        is_final: bool,
    ) -> usize {
        let waiting = &self.nodes[before];
        let mut earlier: Vec<_> =
            waiting.awaited().iter().chain(&waiting.before).chain(&waiting.sent_back_by).copied().collect();
        earlier.extend(&waiting.seat.builds_on);
        earlier.dedup();
        let (mut step, mending_checks) = self.merge_step(&at.key, &earlier, onto, parts, is_final);
        // One part is unfinished, and its own step will be checked on the whole.
        step.checks.retain(|_| is_final || waiting.seat.began.is_none());
        let node = Node {
            visit: at.visit,
            merge: Some((onto.clone(), parts.to_vec())),
            is_final,
            mending_checks,
            parent: waiting.parent,
            before: earlier,
            ..Node::new(at.key.clone(), Arc::new(step), Vec::new())
        };
        let (parent, index) = (node.parent, self.add_node(node));
        self.nodes[before].joined = Some(index);
        parent
            .and_then(|parent| self.nodes[parent].children.as_mut())
            .into_iter()
            .for_each(|children| children.push(index));
        index
    }

    /// With the checks that are due only if an agent mends it.
    fn merge_step(
        &self,
        key: &StepKey,
        earlier: &[usize],
        onto: &Work,
        parts: &[Work],
        is_final: bool,
    ) -> (Step, Vec<Check>) {
        let moved = parts.iter().any(|part| part.line.origin != onto.line.origin);
        let in_every_part =
            |work: &Work| !moved && parts.iter().all(|part| self.contains(&part.commit, &work.commit));
        let in_a_part = |work: &Work| parts.iter().any(|part| self.contains(&part.commit, &work.commit));
        let mut merged = self.lineage(earlier);
        merged.retain(|node| {
            node.work().is_some_and(|work| in_a_part(work) && (is_final || !in_every_part(work)))
        });

        // A final check may amend the work, so those that passed on it as it was come after.
        let (mut checks, mut inputs) =
            (if is_final { self.plan.final_checks.clone() } else { Vec::new() }, Vec::new());
        let is_due = |work: &Work| {
            !in_every_part(work)
                || !self.continuations.is_empty()
                || parts.iter().any(|part| part.commit == work.commit)
        };
        for Node { step, key: owner, .. } in merged.iter().filter(|node| node.work().is_some_and(is_due)) {
            for check in step.checks.iter().filter(|check| is_repeatable(check)) {
                let on_failure = match check.on_failure {
                    OnCheckFailure::Warn | OnCheckFailure::SkipRest => OnCheckFailure::Warn,
                    _ => OnCheckFailure::Fail,
                };
                let mut check = Check { on_failure, ..check.clone() };
                if let CheckKind::TestSuite { script, .. } = &mut check.kind
                    && owner.path != key.path
                {
                    script
                        .values
                        .iter_mut()
                        .for_each(|(_, value)| *value = Value::At(owner.clone(), Box::new(value.clone())));
                }
                let is_spare = matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.is_quick)
                    || on_failure == OnCheckFailure::Warn;
                if !(checks.contains(&check) || is_final && is_spare) {
                    checks.push(check);
                    // Another pipeline's artifacts cannot be named from here.
                    inputs.extend(
                        step.inputs.iter().map(|input| Injection { required: false, ..input.clone() }),
                    );
                }
            }
        }

        // What a deploy environment grants is for its own step alone.
        merged.retain(|node| node.step.policy.environment.is_none());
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
            let step = Step { checks, inputs, policy, retry: retry(1), ..Step::new(&key.step, Action::Pass) };
            return (step, Vec::new());
        };
        let task = match parts {
            [_] if is_final => {
                "This work is finished, but has failed a last check. Mend it, and keep what it set out to do."
            }
            _ => {
                "Work done in parallel has been merged here, and the merge needs mending. Keep what each side set out to do."
            }
        };
        let prompt =
            Template(vec![Part::Text(format!("{task} The request was:\n\n")), Part::Value(Value::Input)]);
        let step = Step {
            checks,
            inputs,
            retry: retry(2),
            workspace: maker.workspace.clone(),
            policy: maker.policy.clone(),
            timeout: maker.timeout,
            ..Step::new(&key.step, Action::Agent(Agent { prompt, thread: None, ..agent.clone() }))
        };
        (step, mending_checks(merged.iter().filter(changed).map(|node| &*node.step).collect()))
    }

    /// Adds a node for each result branch. Work on no named branch joins the last named one.
    pub(super) fn add_gatherers(&mut self) {
        let mut lines: Vec<(String, Vec<usize>)> = Vec::new();
        let (mut unnamed, mut apart) = (Vec::new(), Vec::<(String, Vec<usize>)>::new());
        for (index, node) in self.nodes.iter().enumerate() {
            let is_done = self.outwards(node).all(Node::is_completed);
            let Some(work) = node.work().filter(|_| is_done && !node.is_merge() && !node.gathers) else {
                continue;
            };
            if self.stands_apart(node) {
                match apart.iter_mut().find(|(known, _)| known == work.branch()) {
                    Some((_, members)) => members.push(index),
                    None => apart.push((work.branch().into(), vec![index])),
                }
            }
            // A call's own branch is no result if later steps have taken its work on.
            let is_taken_on = || self.top().any(|later| later.is_completed() && later.needs.contains(&index));
            if node.parent.is_some() || node.is_expanded() && is_taken_on() {
                continue;
            }
            let name = &work.line.name;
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
        for (number, (_, needs)) in apart.into_iter().chain(lines).enumerate() {
            let id = if number == 0 { "+result".into() } else { format!("+result{}", number + 1) };
            let key = StepKey { path: Vec::new(), step: id.clone() };
            let mut node = Node::new(key, Arc::new(Step::new(id, Action::Pass)), needs);
            node.gathers = true;
            // A new visit, so that an answer given to an earlier gathering cannot count for this one.
            node.visit = self.node(&node.key).map_or(1, |earlier| earlier.visit + 1);
            self.add_node(node);
        }
    }
}

/// Mending is no way round the steps' counts of tests, nor round the reviews of the last one that had any.
fn mending_checks(steps: Vec<&Step>) -> Vec<Check> {
    let reviewed = steps.iter().rfind(|step| step.reviews().next().is_some()).into_iter();
    let reviews =
        reviewed.flat_map(|step| &step.checks).filter(|check| matches!(check.kind, CheckKind::Review(_)));
    let counts = steps
        .iter()
        .flat_map(|step| &step.checks)
        .filter(|check| matches!(check.kind, CheckKind::TestCount(_)));
    let mut checks = Vec::new();
    for Check { kind, on_failure } in counts.chain(reviews) {
        let check = Check { kind: kind.clone(), on_failure: OnCheckFailure::Fail };
        if !matches!(on_failure, OnCheckFailure::Warn | OnCheckFailure::SkipRest) && !checks.contains(&check)
        {
            checks.push(check);
        }
    }
    checks
}

/// Tests that were meant to fail are not expected to later on.
fn is_repeatable(check: &Check) -> bool {
    matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.phase != Some(TestPhase::Red))
}
