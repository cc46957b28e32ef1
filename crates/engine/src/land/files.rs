//! Lands a result as edits in the working tree, for the user to commit.

use anyhow::Result;
use wavelock_core::event::Event;

use super::{Landing, Sequel, names_of_work};
use crate::Engine;
use crate::journal::History;
use crate::refusal::refuse;
use crate::scratch::Scratch;

impl Engine {
    /// Merges the result and its record into the files as they stand. `HEAD` and the index do not move.
    pub fn land_files(&self, history: &mut History, sequel: Sequel) -> Result<Landing> {
        self.refuse_other_branch(history)?;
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
        let files = self.working_tree(history.id(), &settings, scratch.path(), &head)?;
        let now = files.users.clone();
        let (tree, conflicts) = git.transplant(&work.line.origin, &tip, &now)?;
        let merged = git.commit_tree(&tree, &[&now], "")?;
        let (edits, known) = (git.edits(&now, &merged)?, git.entries(&files.actual)?);
        let in_the_way =
            || edits.keys().filter(|path| !known.contains_key(*path) && self.is_obstructed(path, &edits));
        let clashes: Vec<_> = in_the_way().map(|path| path.display().to_string()).chain(conflicts).collect();
        if !clashes.is_empty() {
            let message = format!("landing would overwrite your changes to {}", clashes.join(", "));
            return Err(refuse(message, format!("undo or move them, or merge {} yourself", work.branch())));
        }
        self.refuse_unwatched(&edits, &work)?;
        landing.merged = !names_of_work(&git.edits(&work.line.origin, &now)?).is_empty();
        landing.merge_tested = landing.merged && self.test_merge(&history.run, &merged, work.branch())?;
        if landing.merge_tested
            && (repo.git.run(["rev-parse", "HEAD"]).text()? != head
                || repo.current_branch()? != branch
                || in_the_way().next().is_some())
        {
            return Err(refuse(
                "your checkout changed while the merge was being tested",
                "`wave resume` lands it again",
            ));
        }
        let commit = notary.approve_landing(&history.run, &settings, &now, merged, true)?;
        repo.pin(history.id(), &commit)?;
        let intent = Event::LandStarted { onto: head, commit: commit.clone() };
        self.write_files((&mut journal, history), files, &format!("{commit}^{{tree}}"), intent)?;
        landing.files = names_of_work(&edits);
        sequel(history)?;
        journal.record(history, Event::Landed { by: settings.person(), branch, commit })?;
        Ok(Landing { already_landed: false, ..landing })
    }
}
