//! What people have asked to be changed, and the work that later work took the place of.

use super::{Node, Run};
use crate::{Commit, StepKey, Work};

/// A person's words, given when they sent work back or took it further.
#[derive(Clone, Debug)]
pub struct Note {
    pub by: String,
    pub to: StepKey,
    pub text: String,
}

impl Run {
    /// Oldest first.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// What is sent to a step that runs others is meant for their agents.
    pub fn notes_for<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Note> {
        self.notes.iter().filter(move |note| self.outwards(node).any(|place| place.key == note.to))
    }

    /// Ranges of commits that failed or were sent back, and did not stand in the end.
    pub fn superseded(&self) -> impl Iterator<Item = &[Commit; 2]> {
        let stands = |tip: &Commit| {
            let done = self.nodes.iter().filter(|node| node.is_completed());
            done.filter_map(Node::work).any(|work| work.commit == *tip)
        };
        self.superseded.iter().filter(move |[_, tip]| !stands(tip))
    }

    /// All since the step began, up to `work`, is to be done again.
    pub(super) fn supersede(&mut self, index: usize, work: &Work) {
        let node = &self.nodes[index];
        let began = node.input.as_ref().filter(|input| !node.is_merge() && input.commit != work.commit);
        self.superseded.extend(began.map(|input| [input.commit.clone(), work.commit.clone()]));
    }
}
