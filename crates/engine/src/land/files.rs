//! Lands a result as edits in the working tree, for the user to commit.

use std::path::Path;

use anyhow::Result;
use wavelock_core::event::Event;

use super::{Landing, names_of_work};
use crate::Engine;
use crate::journal::History;
use crate::records::record_path;
use crate::refusal::refuse;
use crate::scratch::Scratch;

impl Engine {
    /// Merges the result and its record into the files as they stand. `HEAD` and the index do not move.
    pub fn land_files(&self, history: &mut History) -> Result<Landing> {
        let _lock = self.lock(history.id())?;
        let mut journal = self.journal()?;
        journal.catch_up(history, |_, _| Ok(()))?;
        let (repo, work) = (&self.repo, self.result_to_land(history)?);
        let (head, branch) = (repo.git.run(["rev-parse", "HEAD"]).text()?, repo.current_branch()?);
        let mut landing = Landing::already(branch.clone(), head.clone());
        if history.run.landed().is_some() {
            return Ok(landing);
        }
        let (notary, settings) = (self.notary(), repo.settings(&self.host.env)?);
        let (git, tip) = (settings.sign(&repo.git), self.unmoved_tip(history, &work)?);
        let scratch = Scratch::new_in(&self.cache_dir()?.join("scratch"))?;
        let on_disk = repo.stage_everything(&settings, scratch.path())?;
        let now = git.commit_tree(&on_disk.run(["write-tree"]).text()?, &[&head], "")?;
        let pin = format!("landing-files-{tip}");
        let pinned = repo.pinned(history.id(), &pin)?;
        let has_record = git.entries(&now)?.contains_key(Path::new(&record_path(&history.run, 0)));
        let commit = match pinned.filter(|_| has_record) {
            // A crash came after the files were written.
            Some(commit) => commit,
            None => {
                let (tree, conflicts) = git.transplant(&work.line.origin, &tip, &now)?;
                let merged = git.commit_tree(&tree, &[&now], "")?;
                let edits = git.edits(&now, &merged)?;
                let known = git.entries(&now)?;
                let new = edits
                    .keys()
                    .filter(|path| !known.contains_key(*path) && self.is_obstructed(path, &edits));
                let clashes: Vec<_> = new.map(|path| path.display().to_string()).chain(conflicts).collect();
                if !clashes.is_empty() {
                    let message = format!("landing would overwrite your changes to {}", clashes.join(", "));
                    return Err(refuse(
                        message,
                        format!("undo or move them, or merge {} yourself", work.branch()),
                    ));
                }
                self.refuse_unwatched(&edits, &work)?;
                landing.merged = !names_of_work(&git.edits(&work.line.origin, &now)?).is_empty();
                landing.merge_tested =
                    landing.merged && self.test_merge(&history.run, &merged, work.branch())?;
                let commit = notary.approve_landing(&history.run, &settings, &now, merged)?;
                repo.pin_as(history.id(), &pin, &commit)?;
                journal.record(history, Event::LandStarted { onto: head, commit: commit.clone() })?;
                on_disk.run(["read-tree", "-m", "-u", &now, &commit]).bytes()?;
                landing.files = names_of_work(&edits);

                commit
            }
        };
        journal.record(history, Event::Landed { by: settings.person(), branch, commit })?;
        Ok(Landing { already_landed: false, ..landing })
    }
}
