//! Steps that run other steps.
//!
//! Such a step is attempted twice over: once to find out what it runs, and, when all of that has ended and
//! is merged, once to gather its artifacts. A loop may answer the second with another round.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Node, Phase, Run};
use crate::budget::Usage;
use crate::event::{Event, Outcome};
use crate::plan::{Each, Exhausted, Expansion, Item, Step, When};
use crate::{Cause, Failure, StepKey};

/// How the steps that one step runs are doing.
#[derive(Clone, Copy)]
pub(super) struct Brood {
    /// No further one may begin for now.
    pub(super) is_full: bool,
    /// Nor ever.
    pub(super) is_lost: bool,
}

impl Run {
    pub(super) fn add_steps(&mut self, path: &[String], steps: &[Arc<Step>]) -> Vec<usize> {
        let add = |step: &Arc<Step>| {
            let key = StepKey { path: path.to_vec(), step: step.id.clone() };
            let needs = step.needs.iter().map(|need| self.index[&key.sibling(need)]).collect();
            self.add_node(Node::new(key, step.clone(), needs))
        };
        steps.iter().map(add).collect()
    }

    pub(super) fn expand(&mut self, index: usize, case: usize, items: &[Item]) -> Option<()> {
        let parent = &mut self.nodes[index];
        parent.before.extend(parent.children.take().into_iter().flatten().chain(parent.joined.take()));
        (parent.phase, parent.case) = (Phase::Waiting, case);
        (parent.round, parent.expansions) = (parent.round + 1, parent.expansions + 1);
        let name = match parent.expansions {
            1 => parent.key.step.clone(),
            number => format!("{}#{number}", parent.key.step),
        };
        let path = [parent.key.path.clone(), vec![name]].concat();
        let before: Vec<_> =
            parent.needs.iter().chain(&parent.before).chain(&parent.sent_back_by).copied().collect();

        let children = match (parent.routine().cloned(), parent.each().map(|each| each.body.clone())) {
            (Some(routine), _) => self.add_steps(&path, &routine.steps),
            (None, body) => {
                let (body, first) = (body?, self.nodes.len());
                let add = |(place, item): (usize, &Item)| {
                    let key = StepKey { path: path.clone(), step: item.label.clone() };
                    let needs = item.needs.iter().map(|need| first + need).collect();
                    self.add_node(Node {
                        item: Some((place, item.clone())),
                        ..Node::new(key, body.clone(), needs)
                    })
                };
                items.iter().enumerate().map(add).collect()
            }
        };
        for &child in &children {
            (self.nodes[child].parent, self.nodes[child].before) = (Some(index), before.clone());
        }
        self.resume_branches(&children);
        self.nodes[index].children = Some(children);
        Some(())
    }

    pub(super) fn brood(&self, parent: usize) -> Brood {
        let parent = &self.nodes[parent];
        let is_active = |child: &&Node| (child.has_begun() || child.joined.is_some()) && !child.has_ended();
        let limit = parent.each().and_then(|each| each.at_once);
        Brood {
            is_full: limit.is_some_and(|limit| self.children(parent).filter(is_active).count() >= limit),
            is_lost: self.children(parent).any(|child| child.is_fatal() || child.ends_its_group()),
        }
    }

    /// How a step ends whose steps have all ended, unless they went well enough.
    pub(super) fn inner_ending(&self, node: &Node) -> Option<Event> {
        let inner = || node.children.iter().flatten().map(|&index| &self.nodes[index]);
        let why = |child: &Node| child.failure.as_ref().map(|failure| failure.message.clone());
        if let Some(child) = inner().find(|child| child.ends_its_group()) {
            // The loop is over. What this round changed must not thereby miss its gate.
            let has_changed =
                inner().any(|child| child.is_completed() && child.work() != child.input.as_ref());
            if node.is_loop() && !(has_changed && inner().any(Node::is_unreached_gate)) {
                return None;
            }
            return Some(Event::StepEnded {
                at: node.at(),
                outcome: Outcome::Declined,
                work: None,
                reason: why(child),
            });
        }
        let message = match inner().find(|child| child.phase == Phase::Ended(Outcome::Failed)) {
            Some(child) => format!("step {} failed: {}", child.key, why(child).unwrap_or_default()),
            // An item that is left out takes its gates with it.
            None => format!(
                "the gate in {} was never reached",
                inner().find(|child| child.item.is_none() && child.is_unreached_gate())?.key
            ),
        };
        let failure = Some(Failure::new(Cause::Inner, message));
        Some(Event::AttemptEnded { at: node.at(), output: None, failure, usage: Usage::default() })
    }

    /// Whether a step that runs `node` has a way on if it fails.
    pub(super) fn is_sheltered(&self, node: &Node) -> bool {
        self.ancestors(node).any(|Node { step, .. }| {
            step.retry.max_attempts > 1
                || step.retry.exhausted != Exhausted::Fail
                || step.routes.iter().any(|route| route.when == When::Failure)
        })
    }

    /// Whether having nothing to do ends only an item, a loop or an optional step, and not the run.
    pub(super) fn contains_decline(&self, node: &Node) -> bool {
        self.outwards(node).any(|place| place.may_decline() || place.is_loop())
    }

    /// Whether `node` is one item's copy that has made a branch of its own, and so hands nothing on.
    pub(super) fn stands_apart(&self, node: &Node) -> bool {
        let Some((own, given)) = node.work().zip(self.ancestors(node).next().and_then(Node::work)) else {
            return false;
        };
        node.item.is_some() && own.branch() != given.branch() && !self.shared_lines.contains(own.branch())
    }

    /// Whether its branch will be a result by itself.
    pub fn is_result(&self, node: &Node) -> bool {
        self.stands_apart(node) && self.outwards(node).all(Node::is_completed)
    }

    /// An item that is copied for again goes on from the branch that it made before.
    fn resume_branches(&mut self, copies: &[usize]) {
        let earlier = (0..copies.first().copied().unwrap_or_default())
            .filter(|&index| self.stands_apart(&self.nodes[index]));
        let name = |index: usize| {
            (
                self.lasting_name(&self.nodes[index]),
                self.nodes[index].item.as_ref().map(|(_, item)| item.json.clone()),
            )
        };
        let earlier: HashMap<_, _> = earlier.map(|index| (name(index), index)).collect();
        let found: Vec<_> =
            copies.iter().filter_map(|&copy| Some((copy, *earlier.get(&name(copy))?))).collect();
        for (copy, before) in found {
            self.nodes[copy].sent_back_by = Some(before);
        }
    }
}

impl Node {
    pub(super) fn each(&self) -> Option<&Each> {
        if let Some(Expansion::Each(each)) = self.expansion() { Some(each) } else { None }
    }

    /// It has failed in a way that leaves no point in going on with the steps beside it.
    pub(super) fn is_fatal(&self) -> bool {
        self.phase == Phase::Ended(Outcome::Failed) && self.step.retry.exhausted != Exhausted::Continue
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.expansion(), Some(Expansion::Loop(_)))
    }

    /// Nothing to do for it says nothing about the steps beside it.
    fn may_decline(&self) -> bool {
        self.item.is_some() || self.step.retry.exhausted == Exhausted::Skip
    }

    /// It found nothing to do, and so neither have the steps beside it.
    pub fn ends_its_group(&self) -> bool {
        self.phase == Phase::Ended(Outcome::Declined) && !self.may_decline()
    }
}
