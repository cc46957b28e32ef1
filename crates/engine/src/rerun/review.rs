//! Judges each step by its own inputs, and then by the steps that its work was built on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use wavelock_core::event::{Outcome, Start};
use wavelock_core::plan::{Action, Plan, Step};
use wavelock_core::{Node, Phase, Run};

use super::files::Comparison;
use super::{Fate, definition, node_of};
use crate::carry;

pub(super) struct Review<'a> {
    pub earlier: &'a Run,
    /// That run and those from which it took work over, by their ids.
    pub makers: BTreeMap<String, Run>,
    /// Each run and step to which a person gave a note.
    pub sent_back: BTreeSet<(String, String)>,
    pub plan: &'a Plan,
    pub start: &'a Start,
}

impl Review<'_> {
    pub(super) fn fates(&self, files: &mut Comparison) -> Result<Vec<(String, Fate)>> {
        let fate = |step: &Step| anyhow::Ok((step.id.clone(), self.alone(step, files)?));
        let mut fates: Vec<_> =
            self.plan.steps.iter().map(|step| &**step).map(fate).collect::<Result<_>>()?;
        // Routes lead back, so one pass in order may not reach them all.
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for index in 0..fates.len() {
                if fates[index].1.keeps_work()
                    && let Some(reason) = self.because_of_others(index, &fates)
                {
                    (fates[index].1, is_settled) = (Fate::Run(reason), false);
                }
            }
        }
        Ok(fates)
    }

    /// Work that was itself taken over has the inputs of the run that made it.
    fn maker(&self, step: &Step) -> &Run {
        let id = node_of(self.earlier, step).and_then(|node| node.carried_from.as_ref());
        id.map_or(self.earlier, |id| &self.makers[id])
    }

    fn alone(&self, step: &Step, files: &mut Comparison) -> Result<Fate> {
        let (Self { earlier, plan, start, .. }, maker) = (self, self.maker(step));
        let again = |reason: &str| Ok(Fate::Run(reason.into()));
        let node = match node_of(earlier, step) {
            _ if step.is_gate() => return Ok(Fate::Ask),
            _ if step.holds(|it| it.is_gate() || matches!(it.action, Action::Wait(_))) => {
                return again("no gate is skipped");
            }
            _ if earlier.plan().left_out.contains(&step.id) => return again("it was left out"),
            None => return again("it is new"),
            Some(node) if node.phase == Phase::Ended(Outcome::Bypassed) => return Ok(Fate::IfRouted),
            Some(node) if !node.is_completed() => return again("it did not complete"),
            Some(_) if step.holds(|it| it.policy.environment.is_some()) => {
                return again("it deploys, and its environment may have changed since");
            }
            Some(node) => node,
        };
        if let Some(change) = definition::change(maker, plan, start, step) {
            again(&change)
        } else if let Some(change) = files.change(maker, step)? {
            again(&change)
        } else if self.sent_back.contains(&(maker.start().run.clone(), step.id.clone())) {
            again("a person sent its work back, and their note is no part of this run")
        } else if maker.posts() > 0 {
            again("it may have read or written the run's board, and a new run starts with an empty one")
        } else if !carry::is_whole(earlier, node, &carry::needed_by(plan, step)) {
            again("the steps in it made branches of their own")
        } else if carry::is_judged(node, step) || step.checks.is_empty() {
            Ok(Fate::Keep)
        } else if definition::needs_an_attempt(step) {
            again("its checks must be made again, and one reads its log")
        } else {
            Ok(Fate::Check)
        }
    }

    fn because_of_others(&self, index: usize, fates: &[(String, Fate)]) -> Option<String> {
        let (plan, step) = (self.plan, &self.plan.steps[index]);
        let (maker, needed) = (self.maker(step), carry::needed_by(plan, step));
        let node = node_of(maker, step)?;
        let thread = |step: &Step| step.agent()?.thread.as_ref().map(|thread| thread.name.clone());
        // The nearest first, so that the reason names what it needs directly.
        let before = plan.steps[..index].iter().zip(fates).rev();
        for (other, (id, _)) in before.filter(|(_, (_, fate))| matches!(fate, Fate::Run(_))) {
            if needed.contains(id) {
                return Some(format!("it needs `{id}`"));
            } else if thread(step).is_some() && thread(step) == thread(other) {
                return Some(format!("it follows `{id}` in its thread"));
            }
        }

        // After several visits, it may hold the work of any step that a route has to do with.
        let is_routed = |it: &Node| !it.planned.routes.is_empty() || it.planned.is_on_demand;
        let routed = maker.steps().filter(|it| node.visit > 1 && it.output.is_some() && is_routed(it));
        let sources = routed.chain([node]).flat_map(|it| maker.leading_to(&it.key));
        let sources = sources.filter(|it| it.key.path.is_empty() && !it.is_merge() && it.key != node.key);
        let has_changed = |id: &&String| {
            let Some(place) = fates.iter().position(|(known, _)| known == *id) else { return true };
            let other = &plan.steps[place];
            match fates[place].1 {
                Fate::Keep => false,
                Fate::Run(_) => true,
                Fate::IfRouted => definition::change(maker, plan, self.start, other).is_some(),
                // Its verdict or its answer is what led here.
                Fate::Check | Fate::Ask => {
                    (node.visit > 1 || node.planned.is_on_demand)
                        && node_of(maker, other).is_some_and(is_routed)
                }
            }
        };
        let changed = BTreeSet::from_iter(sources.map(|it| &it.key.step)).into_iter().find(has_changed)?;
        Some(format!("its work came by way of `{changed}`, which does not stand as it was"))
    }
}
