//! Keeps what failed or was sent back out of a result's history, where nobody would have looked at it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use wavelock_core::{Commit, Run, Superseded, Work};

use super::Notary;
use crate::repo::objects::Objects;

/// Where the work began, and what steps have pushed.
pub(super) fn kept<'a>(run: &'a Run, work: &'a Work) -> Vec<&'a str> {
    crate::forge::pushed_commits(run).chain([&work.line.origin]).map(String::as_str).collect()
}

impl Notary {
    /// Makes the commits of `work` again, with each superseded one folded into the next. No tree changes.
    /// Those that are `kept`, or on a branch, are somebody's already and stay as they are.
    pub(crate) fn fold(&self, run: &Run, work: &Work) -> Result<Commit> {
        let tip = &work.commit;
        let (git, mut superseded) = (&self.repo.git, HashSet::new());
        for Superseded { tip: last, bases } in run.superseded() {
            let range = ["rev-list", last, "--not"].into_iter().chain(bases.iter().map(String::as_str));
            let range = git.run(range).text()?;
            superseded.extend(range.lines().filter(|commit| commit != tip).map(String::from));
        }
        if superseded.is_empty() {
            return Ok(tip.clone());
        }
        let but_held = format!("--exclude={}-held*", run.start().line.name);
        let range = [
            "rev-list",
            "--reverse",
            "--topo-order",
            "--parents",
            tip,
            "--not",
            &but_held,
            "--branches",
            "--remotes",
        ];
        let (listing, mut folded) =
            (git.run([&range[..], &kept(run, work)].concat()).text()?, HashMap::<_, Commit>::new());
        for line in listing.lines() {
            let (commit, old) = line.split_once(' ').unwrap_or((line, ""));
            let mut parents: Vec<_> = old
                .split_whitespace()
                .map(|parent| folded.get(parent).map_or(parent, String::as_str).to_string())
                .collect();
            if parents.len() > 1 && parents.join(" ") != old {
                let needed = git
                    .run(
                        ["merge-base", "--independent"].into_iter().chain(parents.iter().map(String::as_str)),
                    )
                    .text()?;
                let mut needed: HashSet<_> = needed.lines().collect();
                parents.retain(|parent| needed.remove(&**parent));
            }
            // What took it out again may be any of the next attempt's own commits.
            if superseded.contains(old) && commit != tip && !run.has_captured(commit) {
                superseded.insert(commit.into());
            }
            let made = match &parents[..] {
                [only] if superseded.contains(commit) => only.clone(),
                _ if parents.join(" ") == old => continue,
                _ => self.with_parents(commit, &parents)?,
            };
            folded.insert(commit, made);
        }
        Ok(folded.get(&**tip).unwrap_or(tip).clone())
    }

    fn with_parents(&self, commit: &str, parents: &[Commit]) -> Result<Commit> {
        let content = self.repo.git.run(["cat-file", "commit", commit]).bytes()?;
        let mut lines = content.split_inclusive(|&byte| byte == b'\n');
        let mut again = lines.next().context("a commit is damaged")?.to_vec();
        again.extend(parents.iter().flat_map(|parent| format!("parent {parent}\n").into_bytes()));
        // A signature would no longer hold.
        let is_kept = |line: &&[u8]| {
            ["author ", "committer ", "encoding "].iter().any(|name| line.starts_with(name.as_bytes()))
        };
        again.extend(lines.by_ref().take_while(|line| *line != b"\n").filter(is_kept).flatten());
        again.extend(b"\n".iter().chain(lines.flatten()));
        Objects::new(&self.repo.git, &self.repo).batch(|batch| batch.write("commit", &again))
    }
}
