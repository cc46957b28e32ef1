//! Compares the files that a step started from with those that it would start from now.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::event::Start;
use wavelock_core::plan::{Plan, Step, Workspace};
use wavelock_core::{Commit, LAYOUT_DIRS, Pattern, Run};

use super::definition::has;
use crate::carry::essence;
use crate::repo::git::Git;

pub(super) struct Comparison<'a> {
    git: &'a Git,
    plan: &'a Plan,
    start: &'a Start,
    /// Most steps share one pair of commits.
    edits: HashMap<[Commit; 2], Vec<PathBuf>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(git: &'a Git, plan: &'a Plan, start: &'a Start) -> Self {
        Self { git, plan, start, edits: HashMap::new() }
    }

    /// Why the work that `maker` did for this step does not stand on today's files, if it does not.
    pub(super) fn change(&mut self, maker: &Run, step: &Step) -> Result<Option<String>> {
        let node = super::node_of(maker, step);
        let Some((input, work)) = node.and_then(|node| node.input.as_ref().zip(node.work())) else {
            return Ok(None);
        };
        let (before, now) = (origins(maker.start(), step), origins(self.start, step));
        let lines = maker.start().step_lines.values().chain([&maker.start().line]);
        let known: Vec<_> = lines.map(|line| &line.origin).chain([&maker.start().head]).collect();
        if before.len() != now.len() || ![input, work].iter().all(|it| known.contains(&&it.line.origin)) {
            return Ok(Some("it starts from a commit that is looked up during the run".into()));
        }

        let protected = [&*maker.plan().protected, &self.plan.protected].concat();
        let (is_protected, parts) = (Pattern::matcher(&protected)?, essence(step));
        // A step that names a file of the configuration may read it as it reads any other.
        let counts = |path: &&PathBuf| {
            let name = path.to_string_lossy();
            !(is_protected(path) && is_configuration(path, &protected))
                || has(&parts, &|part| part.as_str().is_some_and(|text| text.contains(&*name)))
        };
        for (before, now) in before.into_iter().zip(now) {
            let mut changed = self.edits(before, now)?.iter().filter(counts);
            if let Some(first) = changed.next() {
                let others = match changed.count() {
                    0 => String::new(),
                    more => format!(" and {more} more"),
                };
                return Ok(Some(format!("`{}`{others} changed", first.display())));
            }
        }

        let mut new = self.plan.protected.clone();
        new.retain(|pattern| !maker.plan().protected.contains(pattern));
        if new.is_empty() {
            return Ok(None);
        }
        let is_new = Pattern::matcher(&new)?;
        let written = self.edits(&work.line.origin, &work.commit)?.iter().find(|path| is_new(path));
        Ok(written.map(|path| format!("its work changes `{}`, which is now protected", path.display())))
    }

    fn edits(&mut self, from: &Commit, to: &Commit) -> Result<&[PathBuf]> {
        let key = [from.clone(), to.clone()];
        if from != to && !self.edits.contains_key(&key) {
            self.edits.insert(key.clone(), self.git.edits(from, to)?.into_keys().collect());
        }
        Ok(self.edits.entry(key).or_default())
    }
}

/// The commits that the step, or one that it runs, may start from.
fn origins<'a>(start: &'a Start, step: &Step) -> Vec<&'a Commit> {
    let names_branch = |step: &Step| matches!(step.workspace, Workspace::Project { branch: Some(_) });
    match start.step_lines.get(&step.id) {
        Some(line) => vec![&line.origin],
        None if step.holds(names_branch) => vec![&start.line.origin, &start.head],
        None => vec![&start.line.origin],
    }
}

/// Whether a protected file is one whose content the plan holds. A script is not, and nor are CI's files.
fn is_configuration(path: &Path, protected: &[Pattern]) -> bool {
    let is_in_layout = LAYOUT_DIRS.iter().any(|dir| path.starts_with(dir));
    let is_read = || protected.iter().filter_map(Pattern::as_path).any(|named| named.as_ref() == path);
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("md" | "txt" | "json" | "yaml") => is_in_layout || is_read(),
        Some("yml") => is_in_layout,
        _ => false,
    }
}
