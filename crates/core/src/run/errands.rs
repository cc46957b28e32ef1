//! Keeps track of the attempts and checks that are with the workers.

use super::{Effect, Node, Phase, Run};
use crate::remote::{Dispatch, Errand};

impl Node {
    pub(super) fn note_dispatch(&mut self, dispatch: &Dispatch) {
        match dispatch {
            Dispatch::Sent { ticket, .. } => self.errand = Some(Errand { ticket: ticket.clone(), heard: 0 }),
            Dispatch::Taken(worker) => drop(self.workers.insert(worker.clone())),
            Dispatch::Heard(number) => self.errand.iter_mut().for_each(|errand| errand.heard = *number),
        }
    }
}

impl Run {
    /// The effects that an earlier process left with the workers, for the next one to wait for.
    pub fn errands(&self) -> Vec<Effect> {
        let effect = |node: &Node| match node.phase {
            Phase::Checking { next, .. } => Some(Effect::Check { at: node.at(), index: next }),
            _ => Some(Effect::Attempt { at: node.at(), from: node.work()?.clone() }),
        };
        let mut effects: Vec<_> =
            self.nodes.iter().filter(|node| node.errand.is_some()).filter_map(effect).collect();
        effects.extend((self.stopping.is_some() && !effects.is_empty()).then_some(Effect::StopWork));
        effects
    }
}
