//! What a name means to a step: the steps around it, their artifacts, and its thread.

use super::{Node, Phase, Run};
use crate::event::Outcome;
use crate::plan::Expansion;
use crate::{Digest, StepKey, StoredArtifact};

impl Run {
    /// The steps that run `node`, the nearest first.
    pub fn ancestors<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a Node> + use<'a> {
        let parent = |node: &Node| node.parent.map(|index| &self.nodes[index]);
        std::iter::successors(parent(node), move |node| parent(node))
    }

    /// `node`, then those.
    pub fn outwards<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        [node].into_iter().chain(self.ancestors(node))
    }

    /// Like its key, but the same however often the steps around it have been visited. A loop's rounds differ.
    pub fn lasting_name(&self, node: &Node) -> String {
        let places = self.ancestors(node).zip(node.key.path.iter().rev());
        let outer = places.map(|(place, written)| if place.is_loop() { written } else { &place.key.step });
        let mut names: Vec<_> = [&node.key.step].into_iter().chain(outer).map(String::as_str).collect();
        names.reverse();
        names.join("/")
    }

    /// The steps that `node` runs in its latest round.
    pub fn children<'a>(&'a self, node: &'a Node) -> impl DoubleEndedIterator<Item = &'a Node> {
        node.children.iter().flatten().map(|&index| &self.nodes[index]).filter(|child| !child.is_merge())
    }

    /// The step whose call `node` is in.
    pub fn caller(&self, node: &Node) -> Option<&Node> {
        self.ancestors(node).find(|outer| matches!(outer.expansion(), Some(Expansion::Call(_))))
    }

    /// The step that `reader` knows by this name: one beside it, or else beside a step that runs it.
    pub fn known_as<'a>(&'a self, reader: &'a Node, name: &str) -> Option<&'a Node> {
        if let Some(name) = name.strip_prefix("../") {
            return self.known_as(self.caller(reader)?, name);
        }
        self.outwards(reader)
            .filter(|place| place.item.is_none())
            .find_map(|place| self.node(&place.key.sibling(name)))
    }

    pub fn artifact(&self, reader: &StepKey, step: &str, name: &str) -> Option<&StoredArtifact> {
        self.known_as(self.node(reader)?, step)
            .filter(|producer| producer.phase != Phase::Ended(Outcome::Skipped))?
            .output
            .as_ref()?
            .artifacts
            .get(name)
    }

    /// What the earlier members of `reader`'s thread answered, oldest first.
    pub fn thread_of<'a>(&'a self, reader: &'a Node) -> impl Iterator<Item = (&'a Node, &'a Digest)> {
        let thread = |node: &'a Node| {
            let name = &node.step.agent()?.thread.as_ref()?.name;
            Some((name, self.caller(node).map(|caller| &caller.key)))
        };
        let answers = self.answers.iter().map(|(index, answer)| (&self.nodes[*index], answer));
        answers.filter(move |(member, _)| thread(member).is_some() && thread(member) == thread(reader))
    }
}

impl Node {
    /// Its artifacts, the main one first.
    pub fn artifacts(&self) -> Vec<(&str, &StoredArtifact)> {
        let of_routine =
            self.routine().into_iter().flat_map(|routine| &routine.outputs).map(|(name, _)| name);
        let order: Vec<_> =
            self.step.artifacts.iter().map(|artifact| &artifact.name).chain(of_routine).collect();
        let stored = self.output.iter().flat_map(|output| &output.artifacts);
        let mut stored: Vec<_> = stored.map(|(name, artifact)| (name.as_str(), artifact)).collect();
        stored.sort_by_key(|(name, _)| order.iter().position(|listed| listed == name));
        stored
    }
}
