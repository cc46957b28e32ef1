//! Combines commits without a working tree.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use wavelock_core::{Commit, Work};

use super::git::{Git, fields};
use super::plumbing::Plumbing;
use super::reading::Difference;
use super::tree::Edits;

/// A merge's result. Conflicted files hold markers.
pub(crate) struct Merged {
    pub(crate) commit: Commit,
    pub(crate) conflicts: Vec<String>,
}

impl Plumbing {
    /// Merges the changes of every part onto the line of `onto`.
    pub(crate) fn merge_all(&self, onto: &Work, parts: &[Work], message: &str) -> Result<Merged> {
        let (git, origin) = (&self.git, &onto.line.origin);
        let (mut tips, mut conflicts) = (vec![origin.clone()], BTreeSet::new());
        for part in parts {
            let mut commit = part.commit.clone();
            if part.line.origin != *origin {
                let moved = git.replay(&part.line.origin, &commit, origin, message)?;
                commit = moved.commit;
                conflicts.extend(moved.conflicts);
            }
            tips.push(commit);
        }
        let call =
            git.run(["merge-base", "--independent"].into_iter().chain(tips.iter().map(String::as_str)));
        let mut needed: BTreeSet<_> = call.text()?.lines().map(String::from).collect();
        tips.retain(|tip| needed.remove(tip));
        if let Some(commit) = self.merge_disjoint(&tips, message)? {
            tips = vec![commit];
        }
        // In pairs, because git's search for a base grows with the merges that one side already holds.
        while tips.len() > 1 {
            let merge = |pair: &[Commit]| {
                let [ours, theirs] = pair else { return Ok(pair[0].clone()) };
                let (tree, found) = git.merge_trees(ours, theirs)?;
                conflicts.extend(found);
                git.commit_tree(&tree, &[ours, theirs], message)
            };
            tips = tips.chunks(2).map(merge).collect::<Result<_>>()?;
        }
        Ok(Merged {
            commit: tips.pop().context("git named no commit to merge")?,
            conflicts: conflicts.into_iter().collect(),
        })
    }

    /// One commit for all, if they part at one commit and no two touch the same path. Git has nothing to decide then.
    fn merge_disjoint(&self, tips: &[Commit], message: &str) -> Result<Option<Commit>> {
        let tips: Vec<_> = tips.iter().map(String::as_str).collect();
        if tips.len() < 3 {
            return Ok(None);
        }
        let Some(base) = self.git.run([&["merge-base", "--octopus"], &tips[..]].concat()).answer()? else {
            return Ok(None);
        };
        let (mut seen, mut edits) = (BTreeSet::new(), Edits::new());
        for tip in &tips {
            let mut commit = tip.to_string();
            while commit != base {
                let (true, Ok([parent])) =
                    (seen.insert(commit.clone()), <[_; 1]>::try_from(self.git.parents(&commit)?))
                else {
                    return Ok(None);
                };
                commit = parent;
            }
            for Difference { path, is_dir, now } in self.git.differences(&base, tip)? {
                // A directory that is gone may have been renamed, and git would then move others' files with it.
                if if is_dir { now.is_none() } else { edits.insert(path, now).is_some() } {
                    return Ok(None);
                }
            }
        }
        if edits.keys().any(|path| path.ancestors().skip(1).any(|dir| edits.contains_key(dir))) {
            return Ok(None);
        }
        self.commit_tree(&self.objects.batch(|batch| batch.edit(&base, &edits))?, &tips, message).map(Some)
    }
}

impl Git {
    pub(crate) fn merge(&self, ours: &str, theirs: &str, message: &str) -> Result<Merged> {
        if self.is_ancestor(ours, theirs)? {
            return Ok(Merged { commit: theirs.into(), conflicts: Vec::new() });
        }
        if self.is_ancestor(theirs, ours)? {
            return Ok(Merged { commit: ours.into(), conflicts: Vec::new() });
        }
        let (tree, conflicts) = self.merge_trees(ours, theirs)?;
        Ok(Merged { commit: self.commit_tree(&tree, &[ours, theirs], message)?, conflicts })
    }

    /// Makes the changes from `base` to `tip` again on `onto`: commit by commit, or else as one.
    pub(crate) fn replay(&self, base: &str, tip: &str, onto: &str, message: &str) -> Result<Merged> {
        let format = "--format=%H%n%an%n%ae%n%aI%n%B";
        let log = self
            .run(["log", "-z", "--reverse", "--first-parent", format, tip, &format!("^{base}")])
            .text()?;
        let (mut previous, mut current) = (base, onto.to_string());
        for record in log.split_terminator('\0') {
            let [commit, name, email, date, body] =
                <[&str; 5]>::try_from(record.splitn(5, '\n').collect::<Vec<_>>())
                    .ok()
                    .context("git printed a commit in an unknown form")?;
            let (tree, conflicts) = self.transplant(previous, commit, &current)?;
            if !conflicts.is_empty() {
                let (tree, conflicts) = self.transplant(base, tip, onto)?;
                return Ok(Merged { commit: self.commit_tree(&tree, &[onto], message)?, conflicts });
            }
            let author = self
                .with("GIT_AUTHOR_NAME", name)
                .with("GIT_AUTHOR_EMAIL", email)
                .with("GIT_AUTHOR_DATE", date);
            (previous, current) = (commit, author.commit_tree(&tree, &[&current], body)?);
        }
        Ok(Merged { commit: current, conflicts: Vec::new() })
    }

    /// Those of `paths` that still hold conflict markers in `commit`.
    pub(crate) fn unresolved(&self, commit: &str, paths: &[String]) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let contents =
            self.read_files(&paths.iter().map(|path| format!("{commit}:{path}")).collect::<Vec<_>>())?;
        let is_marker = |line: &[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
        let is_marked = |content: &Vec<u8>| content.split(|&byte| byte == b'\n').any(is_marker);
        let marked =
            paths.iter().zip(contents).filter(|(_, content)| content.as_ref().is_some_and(is_marked));
        Ok(marked.map(|(path, _)| path.clone()).collect())
    }

    /// Those of `paths` that an agent's work from `merge` to `commit` leaves open. A conflict over a deleted
    /// or binary file has no markers, so only a change to that file shows that anyone has decided.
    pub(crate) fn left_open(&self, merge: &str, commit: &str, paths: &[String]) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let (marked, edits) = (self.unresolved(commit, paths)?, self.edits(merge, commit)?);
        let is_open =
            |path: &&String| marked.contains(path) || !edits.contains_key(std::path::Path::new(path));
        Ok(paths.iter().filter(is_open).cloned().collect())
    }

    pub(crate) fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<Commit> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.run(["commit-tree", tree].into_iter().chain(parents)).input(message).text()
    }

    /// Git before 2.40 cannot be told a merge's base, so `onto` gets a stand-in whose parent is `base`.
    pub(crate) fn transplant(&self, base: &str, tip: &str, onto: &str) -> Result<(String, Vec<String>)> {
        self.merge_trees(&self.commit_tree(&format!("{onto}^{{tree}}"), &[base], "")?, tip)
    }

    fn merge_trees(&self, ours: &str, theirs: &str) -> Result<(String, Vec<String>)> {
        let options = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
        let output = self.run(options).finish(&[0, 1])?;
        let mut names = fields(&output.stdout).map(|field| String::from_utf8_lossy(field).into_owned());
        let tree = names.next().with_context(|| format!("git could not merge {ours} and {theirs}"))?;
        let mut conflicts: Vec<_> = names.collect();
        // Some conflicts, such as a directory renamed two ways, belong to no file.
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push(".".into());
        }
        Ok((tree, conflicts))
    }
}
