//! What a step starts from.

use super::{Node, Run};
use crate::{Files, StepKey, Work, put_file};

pub(super) enum Input {
    Ready(Work),
    Merge { onto: Work, parts: Vec<Work> },
}

impl Run {
    /// The work of everything that `node` waited for, on the line that it belongs to.
    pub(super) fn input_of(&self, node: &Node) -> Input {
        let sources =
            node.awaited().iter().chain(node.sent_back_by.as_ref().filter(|_| node.joined.is_none()));
        let heads: Vec<&Work> = sources.filter_map(|&index| self.nodes[index].work()).collect();
        let line = self.start.step_lines.get(&node.key.step).unwrap_or_else(|| {
            let rank = |work: &&&Work| (work.line.name != self.start.line.name, work.has_changes());
            heads.iter().max_by_key(rank).map_or(&self.start.line, |work| &work.line)
        });
        let moved =
            heads.iter().map(|work| &work.line).find(|other| other.is_fetched && other.name == line.name);
        let line = moved.unwrap_or(line);
        let renamed =
            heads.iter().filter(|work| work.line.name == line.name).find_map(|work| work.renamed.clone());
        let onto = Work { renamed, ..Work::at_origin(line.clone()) };

        let mut parts: Vec<&Work> = Vec::new();
        for head in heads.into_iter().filter(|head| head.has_changes()) {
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
                queue.extend(node.awaited().iter().chain(&node.sent_back_by));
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
        for (path, digest) in lineage.iter().flat_map(|node| &node.output).flat_map(|output| &output.files) {
            put_file(&mut files, path, digest);
        }
        files
    }
}
