//! Turns what changed in a workspace into a commit, leaving out what breaks the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavelock_core::approval::Hold;
use wavelock_core::setup::is_lockfile;
use wavelock_core::{Breach, Violation, Work, WriteRules, flows};
use wavelock_sandbox::workspace::{Change, ChangeKind};

use super::chamber::Chamber;
use super::commits::{Commits, leaves_project};
use super::holds::Exceptions;
use super::secrets::Scanner;
use super::spec::Attempt;
use crate::dependencies::package_files;
use crate::forge::Footing;
use crate::repo::agent_commits::{self, Quarantine};
use crate::repo::objects::can_check_out;
use crate::repo::plumbing::Filter;
use crate::repo::tree::{Edits, SUBMODULE};
use crate::scratch::Scratch;
use crate::workshop::Workshop;

pub(super) fn capture(
    workshop: &Workshop,
    attempt: &Attempt,
    chamber: &mut Chamber,
    footing: &Footing,
) -> Result<(Work, Vec<Violation>, Vec<Hold>)> {
    // No step can remove it. It goes only with the process that holds it in memory.
    ensure!(chamber.git_dir.root().exists(), "the sandbox was killed from outside");
    let (mut changes, start) = (chamber.workspace.changes()?, &attempt.setting.work);
    // With mounts, the step's repository has a history of its own, which means nothing to the project.
    let head = agent_commits::read_head(&chamber.git_dir).filter(|_| attempt.setting.mounts.is_empty());
    let (branch, tip) = head.map_or((None, None), |head| (head.branch, Some(head.commit)));
    // If its commits cannot be read, or one fails the diff test, the step's work is taken from the files alone.
    let tip = tip.filter(|tip| *tip != start.commit);
    let staging = tip.as_ref().map(|_| Scratch::new_in(workshop.scratch.path())).transpose()?;
    let held = tip.zip(staging.as_ref()).and_then(|(tip, staging)| {
        let (staging, range) = (staging.path(), (&*start.commit, &*tip));
        let held =
            Quarantine::of_repository(&chamber.git_dir, staging, range, &workshop.repo, &workshop.plumbing);
        Some((held.ok()?, tip))
    });
    let mut work = match &held {
        Some((held, tip)) => footing.base(&held.git, start, tip)?,
        None => footing.floor(start).clone(),
    };
    let moved = (work.commit != start.commit).then(|| attempt.starting_from(work.clone()));
    let attempt = moved.as_ref().unwrap_or(attempt);
    let submodules = workshop.plumbing.filled_paths(&start.commit)?;
    let capture = Capture { workshop, attempt, chamber, submodules };
    if let Some(branch) = branch.filter(|branch| *branch != work.line.name)
        && attempt.may_take(workshop, &branch, work.line != start.line)?
    {
        work.renamed = Some(branch);
    }
    changes.retain(|change| capture.belongs_in_git(&change.path));
    if changes.is_empty() && held.is_none() && moved.is_none() {
        return Ok((work, Vec::new(), Vec::new()));
    }

    let exceptions = Exceptions::read(chamber.scratch.path(), &attempt.policy);
    if moved.is_some() {
        changes = capture.recount(changes, &start.commit)?;
        changes.retain(|change| capture.belongs_in_git(&change.path));
    }
    let packages = package_files(&workshop.plumbing.git, &work.commit, &changes)?;
    let rules_of = |policy| {
        WriteRules::new(policy, &attempt.setting.protected, attempt.artifact_paths())
            .map(|rules| rules.knowing(&packages))
    };
    let widened = exceptions.widen(&attempt.policy);
    let (rules, own) = (rules_of(&widened)?, rules_of(&attempt.policy)?);
    let commits = Commits { workshop, attempt, root: capture.root() };
    let (parent, committed) = held
        .and_then(|(held, tip)| commits.admit(&held, &tip, &rules).ok().map(|paths| (tip, paths)))
        .unwrap_or((work.commit.clone(), BTreeSet::new()));
    let (edits, violations) = capture.sort(capture.unignored(changes, &committed)?, &rules)?;
    work.commit = workshop.plumbing.commit(&parent, &work.commit, &edits, &attempt.commit_message)?;
    let holds =
        exceptions.holds(workshop, attempt, &work.commit, |path| attempt.setting.judge(path, &own))?;
    Ok((work, violations, holds))
}

impl Attempt {
    pub(crate) fn starting_from(&self, work: Work) -> Self {
        let mut attempt = self.clone();
        attempt.setting.work = work;
        attempt
    }
}

struct Capture<'a> {
    workshop: &'a Workshop,
    attempt: &'a Attempt,
    chamber: &'a Chamber,
    /// Those that were filled. The workspace itself knows the empty ones.
    submodules: Vec<&'a Path>,
}

impl Capture<'_> {
    fn root(&self) -> &Path {
        self.chamber.workspace.root()
    }

    fn is_in_submodule(&self, path: &Path) -> bool {
        self.submodules.iter().any(|module| path.starts_with(module))
    }

    fn scanner(&self) -> Result<Scanner<'_>> {
        Scanner::new(&self.workshop.broker.secrets, &self.workshop.plumbing.git, self.attempt)
    }

    /// A nested repository's files count as ordinary files, and its `.git` not at all.
    fn belongs_in_git(&self, path: &Path) -> bool {
        (!flows(path) || self.attempt.asks_for_commit(path))
            && !self.attempt.is_never_kept(self.workshop, path)
    }

    /// The changes as seen from the attempt's base, given those since `start`, where the workspace began.
    fn recount(&self, changes: Vec<Change>, start: &str) -> Result<Vec<Change>> {
        let rules = WriteRules::new(&self.attempt.policy, &self.attempt.setting.protected, Vec::new())?;
        let (git, base) = (&self.workshop.plumbing.git, &self.attempt.setting.work.commit);
        let (entries, files) = (git.entries(base)?, self.chamber.project_files());
        let mut kinds: BTreeMap<_, _> =
            changes.into_iter().map(|change| (change.path, change.kind)).collect();
        // Git could not update a file that is mounted read-only.
        for path in
            git.edits(start, base)?.into_keys().filter(|path| rules.judge(&[path]) != Some(Breach::Protected))
        {
            kinds.entry(path).or_insert(ChangeKind::Touched);
        }
        let recount = |(path, kind): (PathBuf, ChangeKind)| {
            let is_there = path.parent().and_then(|dir| files.find(dir)).is_some()
                && self
                    .root()
                    .join(&path)
                    .symlink_metadata()
                    .is_ok_and(|found| found.is_file() || found.is_symlink());
            let kind = match (entries.get(&path), is_there) {
                (None, _) if self.is_in_submodule(&path) => kind,
                (None, false) => return None,
                (Some(entry), false) if entry.mode == SUBMODULE => return None,
                (Some(_), false) => ChangeKind::Deleted,
                (Some(_), true) => ChangeKind::Touched,
                (None, true) => kind.max(ChangeKind::Added),
            };
            Some(Change { path, kind })
        };
        Ok(kinds.into_iter().filter_map(recount).collect())
    }

    fn unignored(&self, mut changes: Vec<Change>, committed: &BTreeSet<PathBuf>) -> Result<Vec<Change>> {
        let new = changes
            .iter()
            .filter(|change| matches!(change.kind, ChangeKind::Added | ChangeKind::AddedInSubmodule));
        let unasked = new
            .map(|change| change.path.as_path())
            .filter(|path| !committed.contains(*path) && !self.attempt.asks_for_commit(path));
        let ignored = self.workshop.plumbing.ignored(self.root(), &unasked.collect::<Vec<_>>())?;
        changes.retain(|change| !ignored.contains(&change.path));
        Ok(changes)
    }

    fn judge(&self, Change { path, kind }: &Change, rules: &WriteRules) -> Option<Breach> {
        let is_bad_link =
            || std::fs::read_link(self.root().join(path)).is_ok_and(|to| leaves_project(path, &to));
        if *kind == ChangeKind::AddedInSubmodule || self.is_in_submodule(path) {
            return Some(Breach::InsideSubmodule);
        }
        self.attempt.setting.judge(path, rules).or_else(|| match kind {
            ChangeKind::Added | ChangeKind::Touched
                if !can_check_out(path, self.root().join(path).is_symlink()) =>
            {
                Some(Breach::BadName)
            }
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
            let is_filtered = filtered.get(&change.path) == Some(&Filter::Other);
            match self.judge(change, rules).or(is_filtered.then_some(Breach::Filtered)) {
                // Without a lockfile, merely building makes one. It is not kept, and no fault of the step's.
                Some(Breach::OutOfScope | Breach::InsideSubmodule)
                    if change.kind == ChangeKind::Added && is_lockfile(&change.path) => {}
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
        edits.extend(plumbing.hash(&self.attempt.setting.work.commit, self.root(), &written, true)?);

        // Rewriting a file with what it already held is no change.
        let touched = refused.iter().filter(|(change, _)| change.kind == ChangeKind::Touched);
        let touched: Vec<_> = touched.map(|(change, _)| change.path.as_path()).collect();
        let same = plumbing.unaltered(&self.attempt.setting.work.commit, self.root(), &touched)?;
        refused.retain(|(change, _)| !same.contains(&change.path));
        let violations = refused
            .into_iter()
            .map(|(change, breach)| Violation { path: change.path.display().to_string(), breach });
        Ok((edits, violations.collect()))
    }
}
