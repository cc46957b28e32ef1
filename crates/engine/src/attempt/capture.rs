//! Turns what changed in a workspace into a commit, leaving out what breaks the policy.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use wavelock_core::approval::Hold;
use wavelock_core::{Breach, Commit, Violation, Work, WriteRules, flows};
use wavelock_sandbox::workspace::{Change, ChangeKind};

use super::chamber::Chamber;
use super::holds::Exceptions;
use super::secrets::Scanner;
use super::spec::Attempt;
use crate::repo::agent_commits;
use crate::repo::tree::{Edits, Entry, LINK, SUBMODULE, path_of};
use crate::workshop::Workshop;

pub(super) fn capture(
    workshop: &Workshop,
    attempt: &Attempt,
    chamber: &mut Chamber,
) -> Result<(Work, Vec<Violation>, Vec<Hold>)> {
    let changes = chamber.workspace.changes()?;
    let capture = Capture { workshop, attempt, chamber };
    let mut work = attempt.setting.work.clone();
    // With mounts, the step's repository has a history of its own, which means nothing to the project.
    let head = agent_commits::read_head(&chamber.git_dir).filter(|_| attempt.setting.mounts.is_empty());
    if let Some(branch) = head.as_ref().and_then(|head| head.branch.as_ref())
        && capture.is_new_branch(branch)?
    {
        work.renamed = Some(branch.clone());
    }
    let tip = head.map(|head| head.commit).filter(|tip| *tip != work.commit);
    let changes: Vec<_> = changes.into_iter().filter(|change| capture.belongs_in_git(&change.path)).collect();
    if changes.is_empty() && tip.is_none() {
        return Ok((work, Vec::new(), Vec::new()));
    }

    let artifacts: Vec<_> = attempt.artifacts.iter().filter_map(|artifact| artifact.path.clone()).collect();
    let exceptions = Exceptions::read(chamber.scratch.path(), &attempt.policy);
    let rules =
        WriteRules::new(&exceptions.widen(&attempt.policy), &attempt.setting.protected, artifacts.clone())?;
    let (parent, committed) = tip
        .and_then(|tip| capture.keep_commits(tip, &rules))
        .unwrap_or((work.commit.clone(), BTreeSet::new()));
    let (edits, violations) = capture.sort(capture.unignored(changes, &committed)?, &rules)?;
    work.commit = workshop.plumbing.commit(&parent, &work.commit, &edits, &attempt.commit_message)?;
    let own = WriteRules::new(&attempt.policy, &attempt.setting.protected, artifacts)?;
    let holds = exceptions.holds(workshop, attempt, &work.commit, |path| capture.judge_name(path, &own))?;
    Ok((work, violations, holds))
}

struct Capture<'a> {
    workshop: &'a Workshop,
    attempt: &'a Attempt,
    chamber: &'a Chamber,
}

impl Capture<'_> {
    fn root(&self) -> &Path {
        self.chamber.workspace.root()
    }

    fn scanner(&self) -> Result<Scanner<'_>> {
        Scanner::new(&self.workshop.broker.secrets, &self.workshop.plumbing.git, self.attempt)
    }

    fn is_new_branch(&self, name: &str) -> Result<bool> {
        let repo = &self.workshop.repo;
        Ok(name != self.attempt.setting.work.branch()
            && !self.workshop.broker.secrets.is_added(b"", name.as_bytes())
            && repo.is_branch_name(name)?
            && repo.branch_tip(name)?.is_none())
    }

    fn asks_for_commit(&self, path: &Path) -> bool {
        let asking = self.attempt.artifacts.iter().filter(|artifact| artifact.commit);
        asking
            .filter_map(|artifact| artifact.path.as_ref())
            .any(|declared| self.chamber.locate(declared).1.as_ref() == path)
    }

    /// A nested repository's files count as ordinary files, and its `.git` not at all.
    fn belongs_in_git(&self, path: &Path) -> bool {
        !path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            && (!flows(path) || self.asks_for_commit(path))
    }

    /// The agent's last commit and the paths that its commits touch, if each of them passes the diff test.
    /// Otherwise, and if they cannot be read, its work is taken from the files alone.
    fn keep_commits(&self, tip: Commit, rules: &WriteRules) -> Option<(Commit, BTreeSet<PathBuf>)> {
        let Workshop { repo, plumbing, .. } = self.workshop;
        let (staging, range) =
            (self.chamber.scratch.path().join("staging"), (&*self.attempt.setting.work.commit, &*tip));
        let held = agent_commits::quarantine(&self.chamber.git_dir, &staging, range, repo, plumbing).ok()?;
        let edits = &held.edits;
        let is_sound = |path: &Path, entry: &Entry| match &*entry.mode {
            LINK => held
                .git
                .run(["cat-file", "blob", &entry.id])
                .bytes()
                .is_ok_and(|to| !leaves_project(path, &path_of(&to))),
            mode => mode != SUBMODULE,
        };
        let filtered = plumbing.filtered(self.root(), edits.iter().map(|(path, _)| path.as_path())).ok()?;
        let passes = |(path, entry): &(PathBuf, Option<Entry>)| {
            self.belongs_in_git(path)
                && !filtered.contains(path)
                && rules.judge(&[path]).is_none()
                && entry.as_ref().is_none_or(|entry| is_sound(path, entry))
        };
        let is_clean =
            edits.iter().all(passes) && !self.scanner().ok()?.is_in_commits(&held.git, &tip, edits).ok()?;
        (is_clean && held.admit(plumbing).is_ok())
            .then(|| (tip, edits.iter().map(|(path, _)| path.clone()).collect()))
    }

    fn unignored(&self, mut changes: Vec<Change>, committed: &BTreeSet<PathBuf>) -> Result<Vec<Change>> {
        let new = changes
            .iter()
            .filter(|change| matches!(change.kind, ChangeKind::Added | ChangeKind::AddedInSubmodule));
        let unasked = new
            .map(|change| change.path.as_path())
            .filter(|path| !committed.contains(*path) && !self.asks_for_commit(path));
        let ignored = self.workshop.plumbing.ignored(self.root(), &unasked.collect::<Vec<_>>())?;
        changes.retain(|change| !ignored.contains(&change.path));
        Ok(changes)
    }

    fn judge_name(&self, path: &Path, rules: &WriteRules) -> Option<Breach> {
        let mounted = self.chamber.mounted_name(path);
        rules.judge(&[path].into_iter().chain(mounted.as_deref()).collect::<Vec<_>>())
    }

    fn judge(&self, Change { path, kind }: &Change, rules: &WriteRules) -> Option<Breach> {
        let is_bad_link =
            || std::fs::read_link(self.root().join(path)).is_ok_and(|to| leaves_project(path, &to));
        self.judge_name(path, rules).or_else(|| match kind {
            ChangeKind::AddedInSubmodule => Some(Breach::InsideSubmodule),
            ChangeKind::Added | ChangeKind::Touched if is_bad_link() => Some(Breach::LinkLeavesProject),
            _ => None,
        })
    }

    /// What git would store for a file or a link.
    fn content(&self, path: &Path) -> Result<Vec<u8>> {
        let full = self.root().join(path);
        Ok(std::fs::read_link(&full)
            .map(|to| to.into_os_string().into_encoded_bytes())
            .or_else(|_| fs_err::read(full))?)
    }

    /// Splits changes into the edits to commit and the violations. Refused content is never stored.
    fn sort(&self, changes: Vec<Change>, rules: &WriteRules) -> Result<(Edits, Vec<Violation>)> {
        let plumbing = &self.workshop.plumbing;
        let (mut edits, mut written, mut refused) = (Edits::new(), Vec::new(), Vec::new());
        let scanner = self.scanner()?;
        let present = changes.iter().filter(|change| change.kind != ChangeKind::Deleted);
        let filtered = plumbing.filtered(self.root(), present.map(|change| change.path.as_path()))?;
        for change in &changes {
            match self.judge(change, rules).or(filtered.contains(&change.path).then_some(Breach::Filtered)) {
                Some(breach) => refused.push((change, breach)),
                None if change.kind == ChangeKind::Deleted => drop(edits.insert(change.path.clone(), None)),
                None if scanner.is_added(&change.path, &self.content(&change.path)?)? => {
                    refused.push((change, Breach::Secret))
                }
                None => written.push(change.path.as_path()),
            }
        }
        // A file cannot take the place of a directory that holds something the step may not delete.
        let kept: Vec<_> = refused
            .iter()
            .filter(|(change, _)| change.kind == ChangeKind::Deleted)
            .map(|(change, _)| &change.path)
            .collect();
        written.retain(|path| !kept.iter().any(|kept| kept.starts_with(path) || path.starts_with(kept)));
        edits.extend(plumbing.hash(self.root(), &written, true)?);

        // Rewriting a file with what it already held is no change.
        let touched = refused.iter().filter(|(change, _)| change.kind == ChangeKind::Touched);
        let now = plumbing.hash(
            self.root(),
            &touched.map(|(change, _)| change.path.as_path()).collect::<Vec<_>>(),
            false,
        )?;
        if !now.is_empty() {
            let before = plumbing.git.entries(&self.attempt.setting.work.commit)?;
            refused.retain(|(change, _)| {
                now.get(&change.path).is_none_or(|now| now.as_ref() != before.get(&change.path))
            });
        }
        let violations = refused
            .into_iter()
            .map(|(change, breach)| Violation { path: change.path.display().to_string(), breach });
        Ok((edits, violations.collect()))
    }
}

/// Whether a link could show the user a file outside their project, or inside `.git`, once it lands.
/// `..` is accepted only at the start: after a name, it would climb from wherever that name leads.
fn leaves_project(link: &Path, to: &Path) -> bool {
    let parts = || to.components().filter(|part| *part != Component::CurDir);
    let climbs = parts().take_while(|part| *part == Component::ParentDir).count();
    let is_plain =
        |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    climbs >= link.components().count() || !parts().skip(climbs).all(is_plain)
}
