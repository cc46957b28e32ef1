//! What people have asked to be changed, and the work that later work took the place of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Node, Run};
use crate::{Commit, StepKey, Work};

/// A person's words, given when they sent work back or took it further.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub by: String,
    pub to: StepKey,
    pub text: String,
}

/// Commits that failed or were sent back: those that `tip` has, and none of `bases` has.
#[derive(Clone, Debug)]
pub struct Superseded {
    pub tip: Commit,
    pub bases: BTreeSet<Commit>,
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

    /// Those that did not stand in the end.
    pub fn superseded(&self) -> impl Iterator<Item = &Superseded> {
        let stands = |tip: &Commit| {
            let done = self.nodes.iter().filter(|node| node.is_completed());
            done.filter_map(Node::work).any(|work| work.commit == *tip)
        };
        self.superseded.iter().filter(move |work| !stands(&work.tip))
    }

    /// Whether some attempt ended with this commit.
    pub fn has_captured(&self, commit: &str) -> bool {
        self.parents.contains_key(commit)
    }

    /// All since the step began, up to `work`, is to be done again, but for the `standing` work of others.
    pub(super) fn supersede(&mut self, index: usize, work: &Work, standing: &[Commit]) {
        let node = &self.nodes[index];
        if let Some(input) =
            node.input.as_ref().filter(|input| !node.is_merge() && input.commit != work.commit)
        {
            let bases = standing.iter().chain([&input.commit]).cloned().collect();
            self.superseded.push(Superseded { tip: work.commit.clone(), bases });
        }
    }
}
