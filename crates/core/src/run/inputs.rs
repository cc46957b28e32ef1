//! What a step starts from.

use super::{Node, Phase, Run};
use crate::event::Outcome;
use crate::plan::Workspace;
use crate::{Files, Line, Part, StepKey, Value, Work, put_file};

pub(super) enum Input {
    Ready(Work),
    Merge { onto: Work, parts: Vec<Work> },
}

impl Run {
    /// The work of everything that `node` waited for, on the line that it belongs to.
    pub(super) fn input_of(&self, node: &Node) -> Input {
        let mut heads = self.heads(node);
        let recalled = node.seat.builds_on.iter().filter(|_| node.joined.is_none());
        heads.extend(recalled.filter_map(|&index| self.nodes[index].work()));
        let line = node.line.as_ref().unwrap_or_else(|| {
            let rank = |work: &&&Work| (work.line.name != self.start.line.name, work.has_changes());
            match heads.iter().max_by_key(rank).map(|work| &work.line) {
                // Carried work starts where its own run did, and is made again on this one's line.
                Some(line) if !self.start.carried.values().any(|old| old.output.work.line == *line) => line,
                Some(line) if line.name != self.start.line.name => self.lines.get(&line.name).unwrap_or(line),
                _ => &self.start.line,
            }
        });
        // A line's origin moves when a step checks out a fetched commit, and when the run is taken further.
        let continued = self.continuations.iter().rev().map(|more| &more.work.line);
        let fetched = heads.iter().map(|work| &work.line).filter(|other| other.is_fetched);
        let line = continued.chain(fetched).find(|other| other.name == line.name).unwrap_or(line);
        let renamed =
            heads.iter().filter(|work| work.line.name == line.name).find_map(|work| work.renamed.clone());
        let onto = Work { renamed, ..Work::at_origin(line.clone()) };

        let mut parts: Vec<&Work> = Vec::new();
        for head in
            heads.into_iter().filter(|head| head.has_changes() && !self.contains(&line.origin, &head.commit))
        {
            if !parts.iter().any(|part| self.contains(&part.commit, &head.commit)) {
                parts.retain(|part| !self.contains(&head.commit, &part.commit));
                parts.push(head);
            }
        }
        match parts.as_slice() {
            [] => Input::Ready(onto),
            [only] if only.line.origin == line.origin => {
                Input::Ready(Work { commit: only.commit.clone(), ..onto })
            }
            _ => Input::Merge { onto, parts: parts.into_iter().cloned().collect() },
        }
    }

    fn heads<'a>(&'a self, node: &'a Node) -> Vec<&'a Work> {
        let at = |index: &usize| &self.nodes[*index];
        let is_shared = |other: &&Node| other.is_completed() && !self.stands_apart(other);
        let sources: Vec<&Node> = match (node.joined, node.parent.map(|index| &self.nodes[index])) {
            (Some(merge), _) => vec![at(&merge)],
            // Its own work is where its steps started, and stands if none of them adds to it.
            _ if node.is_expanded() => {
                let done: Vec<_> = self.children(node).filter(is_shared).collect();
                if done.is_empty() { vec![node] } else { done }
            }
            (_, Some(parent)) if let Some(each) = parent.each() => {
                let is_stacked = each.order.as_ref().is_some_and(|order| order.is_stacked);
                let needed = node.needs.iter().map(at).filter(|other| is_stacked || is_shared(other));
                let earlier = self.children(parent).take_while(|_| each.at_once == Some(1)).filter(is_shared);
                [parent]
                    .into_iter()
                    .chain(needed)
                    .chain(earlier)
                    .chain(node.sent_back_by.iter().map(at))
                    .collect()
            }
            (_, parent) => {
                let start = parent.filter(|_| node.needs.is_empty());
                let sources = start.into_iter().chain(node.needs.iter().chain(&node.sent_back_by).map(at));
                // In place of a step that was skipped stands what that step was given.
                return sources
                    .filter_map(
                        |source| {
                            if node.does_without(source) { source.input.as_ref() } else { source.work() }
                        },
                    )
                    .collect();
            }
        };
        sources.into_iter().filter_map(Node::work).collect()
    }

    /// Puts a step on the line that it names.
    pub(super) fn place(&mut self, index: usize, line: Line) {
        let node = &self.nodes[index];
        let is_called_for_item =
            self.caller(node).is_some_and(|caller| self.outwards(caller).any(|place| place.item.is_some()));
        let is_per_item = |part: &Part| matches!(part, Part::Value(value) if is_called_for_item || matches!(value, Value::Item(_) | Value::Iteration));
        if let Workspace::Project { branch: Some(branch) } = &node.step.workspace
            && !branch.name.iter().flat_map(|name| &name.0).any(is_per_item)
        {
            self.shared_lines.insert(line.name.clone());
        }
        let node = &mut self.nodes[index];
        let is_named = line.name != self.start.line.name;
        node.line =
            Some(if is_named { self.lines.entry(line.name.clone()).or_insert(line).clone() } else { line });
    }

    /// Whether `commit` is `ancestor`, or was built on it during this run.
    pub(super) fn contains(&self, commit: &str, ancestor: &str) -> bool {
        let mut seen = std::collections::HashSet::new();
        let mut queue = vec![commit];
        while let Some(next) = queue.pop() {
            if next == ancestor {
                return true;
            }
            if seen.insert(next) {
                queue.extend(self.parents.get(next).into_iter().flatten().map(String::as_str));
            }
        }
        false
    }

    /// These nodes and all that came before them, oldest output first.
    pub(super) fn lineage(&self, roots: &[usize]) -> Vec<&Node> {
        let mut seen = vec![false; self.nodes.len()];
        let mut queue = roots.to_vec();
        let mut found = Vec::new();
        while let Some(index) = queue.pop() {
            if !std::mem::replace(&mut seen[index], true) {
                let node = &self.nodes[index];
                queue.extend(
                    node.needs
                        .iter()
                        .chain(&node.before)
                        .chain(&node.joined)
                        .chain(&node.sent_back_by)
                        .chain(node.children.iter().flatten()),
                );
                found.push(node);
            }
        }
        found.sort_by_key(|node| node.output_time);
        found
    }

    /// The flowing files in a step's workspace: those of all steps before it, then its own.
    pub fn files_for(&self, key: &StepKey) -> Files {
        let lineage = self.lineage(self.index.get(key).map_or(&[], std::slice::from_ref));
        let mut files = Files::new();
        for (path, digest) in lineage
            .iter()
            .filter(|node| node.phase != Phase::Ended(Outcome::Skipped))
            .flat_map(|node| &node.output)
            .flat_map(|output| &output.files)
        {
            put_file(&mut files, path, digest);
        }
        files
    }
}
