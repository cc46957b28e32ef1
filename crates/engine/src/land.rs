//! Brings a run's result into the user's checkout: the only way in which Wavelock changes it.

mod files;
mod working_tree;

use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::approval::Question;
use wavelock_core::event::{Event, Status};
use wavelock_core::{Commit, Work};

use self::working_tree::WorkingTree;
use crate::Engine;
use crate::journal::History;
use crate::records::RECORDS;
use crate::refusal::refuse;
use crate::repo::git::fields;
use crate::repo::merge::Merged;
use crate::repo::tree::{Edits, path_of, read_diff};
use crate::scratch::Scratch;

const OPERATIONS_UNDER_WAY: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// What else belongs to a wave's landing. It is done before the journal calls the run landed, and may be done twice.
type Sequel<'a> = &'a dyn Fn(&History) -> Result<()>;

#[derive(serde::Serialize)]
pub struct Landing {
    /// Absent on a detached `HEAD`.
    pub branch: Option<String>,
    pub commit: Commit,
    pub files: Vec<String>,
    /// The branch had moved on.
    pub merged: bool,
    /// The run's tests have passed on that merge.
    pub merge_tested: bool,
    /// The checks ran with uncommitted work in place, and the commit does not hold that work.
    pub leaves_uncommitted: bool,
    pub already_landed: bool,
}

impl Landing {
    fn already(branch: Option<String>, commit: Commit) -> Self {
        Self {
            branch,
            commit,
            files: Vec::new(),
            merged: false,
            merge_tested: false,
            leaves_uncommitted: false,
            already_landed: true,
        }
    }
}

/// The edited files, less any record.
fn names_of_work(edits: &Edits) -> Vec<String> {
    edits.keys().filter(|path| !path.starts_with(RECORDS)).map(|path| path.display().to_string()).collect()
}

impl Engine {
    pub fn land(&self, history: &mut History) -> Result<Landing> {
        self.land_commits(history, None, &|_| Ok(()))
    }

    /// Lands the change and its record as a single commit.
    pub fn land_as_one(&self, history: &mut History, subject: &str, sequel: Sequel) -> Result<Landing> {
        self.refuse_other_branch(history)?;
        self.land_commits(history, Some(subject), sequel)
    }

    fn land_commits(&self, history: &mut History, subject: Option<&str>, sequel: Sequel) -> Result<Landing> {
        let _lock = self.lock(history.id())?;
        let mut journal = self.journal()?;
        journal.catch_up(history, |_, _| Ok(()))?;
        let (repo, git) = (&self.repo, &self.repo.git);
        let work = self.result_to_land(history)?;
        let (head, branch) = (git.run(["rev-parse", "HEAD"]).text()?, repo.current_branch()?);
        let is_in_head =
            |commit: &str| anyhow::Ok(git.commit_of(commit)?.is_some() && git.is_ancestor(commit, &head)?);
        let settings = repo.settings(&self.host.env)?;
        let finish = |history: &mut History, commit: &Commit| {
            git.run(["update-index", "-q", "--refresh"]).finish(&[0, 1])?;
            sequel(history)?;
            let (by, branch, commit) = (settings.person(), branch.clone(), commit.clone());
            self.journal()?.record(history, Event::Landed { by, branch, commit })
        };
        // A crash came after the branch had moved.
        if let Some((_, commit)) = self.unfinished_landing(history.id())?
            && is_in_head(&commit)?
        {
            finish(history, &commit)?;
        }
        if is_in_head(history.run.landed().unwrap_or(&work.commit))? {
            return Ok(Landing::already(branch, head));
        }

        let (notary, start) = (self.notary(), history.run.start());
        let tip = self.unmoved_tip(history, &work)?;
        // Signed commits are not the work's own, so a merge by hand shows only here.
        if history.run.landed().is_none() && is_in_head(&tip)? {
            return Ok(Landing::already(branch, head));
        }
        let on_uncommitted = start.uncommitted() == Some(&work.line.origin);
        let base = if on_uncommitted { &start.head } else { &work.line.origin };
        if !is_in_head(base)? {
            return Err(refuse(
                format!("the run started from {base:.12}, which your current branch does not contain"),
                format!(
                    "switch to a branch that does, or `git cherry-pick {:.12}..{}`",
                    work.line.origin,
                    work.branch()
                ),
            ));
        }
        let (signed, message) = (settings.sign(git), format!("Merge {}\n", work.branch()));
        let Merged { commit, conflicts } = if on_uncommitted {
            signed.replay(&work.line.origin, &tip, &head, &message)?
        } else {
            signed.merge(&head, &tip, &message)?
        };
        if !conflicts.is_empty() {
            let hint = if on_uncommitted {
                "the run built on your uncommitted work: commit that work, then land again".into()
            } else {
                format!(
                    "`wave continue {} \"Resolve the conflict\"` has the agent do it; after your own `git merge {}`, `wave verify` would report an edit",
                    start.run,
                    work.branch()
                )
            };
            return Err(refuse(
                format!("the result conflicts with your branch in {}", conflicts.join(", ")),
                hint,
            ));
        }

        let merged = head != *base;
        // The tests may need the uncommitted work that they first ran with.
        let whole = (merged && on_uncommitted).then(|| signed.merge(&head, &tip, &message)).transpose()?;
        let tested =
            whole.as_ref().filter(|whole| whole.conflicts.is_empty()).map_or(&commit, |whole| &whole.commit);
        let merge_tested = merged && self.test_merge(&history.run, tested, work.branch())?;
        if merge_tested
            && (git.run(["rev-parse", "HEAD"]).text()? != head || repo.current_branch()? != branch)
        {
            return Err(refuse("your branch changed while the merge was being tested", "land again"));
        }
        let leaves_uncommitted = on_uncommitted && !git.edits(&commit, &tip)?.is_empty();
        // After a crash, the files in the checkout may already hold the approval that was signed then.
        let pin = format!("landing-{head}-{tip}");
        let commit = match repo.pinned(history.id(), &pin)? {
            Some(earlier) => earlier,
            None => {
                let mut commit =
                    notary.approve_landing(&history.run, &settings, &head, commit, subject.is_some())?;
                if let Some(subject) = subject {
                    let mark = if start.simulated { "[simulated] " } else { "" };
                    let message = format!("{mark}{subject}\n\nWave-Run: {}\n", start.run);
                    commit = signed.commit_tree(&format!("{commit}^{{tree}}"), &[&head], &message)?;
                }
                notary.sign_commits(&settings, commit, &[&head, &tip])?
            }
        };
        let edits = git.edits(&head, &commit)?;
        self.refuse_unwatched(&edits, &work)?;
        let scratch = Scratch::new_in(&self.cache_dir()?.join("scratch"))?;
        let files = self.working_tree(history.id(), &settings, scratch.path(), &head)?;
        let wanted = self.plan_file_update(&files, scratch.path(), &head, &work, &edits)?;
        repo.pin_as(history.id(), &pin, &commit)?;
        let intent = Event::LandStarted { onto: head.clone(), commit: commit.clone() };
        // In this order, landing again after a crash finds the files in place and finishes the job.
        self.write_files((&mut journal, history), files, &wanted, intent)?;
        git.stage(&edits, &head)?;
        signed
            .run(["update-ref", "-m", &format!("wave land {}", history.id()), "HEAD", &commit, &head])
            .bytes()?;
        finish(history, &commit)?;
        let files = names_of_work(&edits);
        Ok(Landing { branch, commit, files, merged, merge_tested, leaves_uncommitted, already_landed: false })
    }

    /// A wave lands by itself, so it must not land on a branch to which the user has merely switched meanwhile.
    fn refuse_other_branch(&self, history: &History) -> Result<()> {
        match &history.run.start().launch_branch {
            Some(launched)
                if history.run.landed().is_none()
                    && self.repo.current_branch()?.as_ref() != Some(launched) =>
            {
                Err(refuse(
                    format!("it was launched on `{launched}`, and you have left that branch"),
                    format!("switch back to it, or land here with `wave land {}`", history.id()),
                ))
            }
            _ => Ok(()),
        }
    }

    fn unmoved_tip(&self, history: &History, work: &Work) -> Result<Commit> {
        let tip = self.notary().published_tip(history.id(), work)?;
        if self.repo.branch_tip(work.branch())?.is_some_and(|now| now != tip)
            && history.run.landed().is_none()
        {
            let message =
                format!("{} has moved since the run, and its new commits were not checked", work.branch());
            return Err(refuse(message, format!("take them with `git merge {}`", work.branch())));
        }
        Ok(tip)
    }

    fn result_to_land(&self, history: &History) -> Result<Work> {
        let id = history.id();
        let open = history.run.parked().find(|(_, question)| question.takes_approval());
        if let Some((node, question)) = open.filter(|_| history.run.status() == Some(Status::Waiting)) {
            let what = match question {
                Question::Holds => "a hold".into(),
                Question::Gate => format!("the gate `{}`", node.key),
                _ => format!("the review of `{}`", node.key),
            };
            return Err(refuse(
                format!("run {id} cannot land while {what} is open"),
                format!("look at it with `wave approve {id}`, then `wave resume {id}`"),
            ));
        }
        if history.run.status() == Some(Status::Rejected) {
            return Err(refuse(format!("run {id} was rejected"), "that is final; start a new run"));
        }
        if history.run.status() != Some(Status::Completed) {
            return Err(refuse(
                format!("run {id} has not completed, so it has no checked result"),
                format!("`wave resume {id}` continues it"),
            ));
        }
        let Some(work) = history.run.results().last() else {
            return Err(refuse(
                format!("run {id} changed no files"),
                "`wave artifacts` shows what it produced",
            ));
        };
        if OPERATIONS_UNDER_WAY.iter().any(|mark| self.repo.git_dir.join(mark).exists()) {
            return Err(refuse(
                "a merge or rebase is under way in your checkout",
                "finish or abort it, then land again",
            ));
        }
        Ok(work.clone())
    }

    /// Git does not look at files outside a sparse checkout or marked as unchanged, so neither can we.
    fn refuse_unwatched(&self, edits: &Edits, work: &Work) -> Result<()> {
        let listing = self.repo.git.run(["ls-files", "-v", "-z"]).bytes()?;
        let mut unwatched = fields(&listing).filter(|line| line[0] != b'H').map(|line| path_of(&line[2..]));
        unwatched.find(|path| edits.contains_key(path)).map_or(Ok(()), |path| {
            let message = format!(
                "{} is outside your sparse checkout, or marked so that git ignores its edits",
                path.display()
            );
            Err(refuse(
                message,
                format!("let git handle it: `git cherry-pick {:.12}..{}`", work.line.origin, work.branch()),
            ))
        })
    }

    /// Refuses if `edits` would overwrite anything of the user's. Otherwise returns the tree that the files are to be.
    fn plan_file_update(
        &self,
        files: &WorkingTree,
        scratch: &Path,
        head: &str,
        work: &Work,
        edits: &Edits,
    ) -> Result<String> {
        let (git, now) = (&self.repo.git, &files.users);
        let (local, since_start, checked) =
            (git.edits(head, now)?, git.edits(&work.line.origin, now)?, git.edits(now, &work.commit)?);
        let staged: Edits =
            read_diff(git.run(["diff-index", "--cached", "-z", "--no-renames", head]))?.into_iter().collect();
        let known = git.entries(&files.actual)?;

        let (mut writes, mut clashes) = (Edits::new(), Vec::new());
        for (path, entry) in edits {
            let would_lose_staged =
                staged.get(path).is_some_and(|staged| Some(staged) != local.get(path) && staged != entry);
            let write = match local.get(path) {
                None => Some(entry),
                Some(mine) if mine == entry || !checked.contains_key(path) => None,
                // The run began with this very edit, so its result includes it.
                Some(_) if !since_start.contains_key(path) => checked.get(path),
                Some(_) => {
                    clashes.push(path);
                    None
                }
            };
            let is_new = !known.contains_key(path) && write.is_some_and(Option::is_some);
            if would_lose_staged || is_new && self.is_obstructed(path, edits) {
                clashes.push(path);
            }
            writes.extend(write.map(|entry| (path.clone(), entry.clone())));
        }
        if !clashes.is_empty() {
            clashes.dedup();
            let names: Vec<_> = clashes.iter().map(|path| path.display().to_string()).collect();
            let message = format!("landing would overwrite your local changes to {}", names.join(", "));
            return Err(refuse(message, "commit, stash or move them, then land again"));
        }

        let wanted = git.with("GIT_INDEX_FILE", scratch.join("wanted"));
        wanted.run(["read-tree", now]).bytes()?;
        wanted.stage(&writes, head)?;
        wanted.run(["write-tree"]).text()
    }

    /// Whether an ignored file stands where a new one must go. Git would overwrite it without a word.
    fn is_obstructed(&self, path: &Path, edits: &Edits) -> bool {
        let survives = |file: &PathBuf| edits.get(file) != Some(&None);
        let is_file =
            |path: &PathBuf| self.repo.root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        let inside = crate::untrusted::Untrusted::new(&self.repo.root).files_under(path).unwrap_or_default();
        path.ancestors()
            .map(PathBuf::from)
            .filter(is_file)
            .chain(inside.into_iter().map(|(file, _)| file))
            .any(|file| survives(&file))
    }
}
