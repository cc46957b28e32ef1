//! Commits records: on each result branch, and again with the approval of whoever lands it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use wavelock_core::event::Start;
use wavelock_core::secrets::Secrets;
use wavelock_core::{Commit, Digest, Run, Work};

use super::change::{Change, tree_hash};
use super::compose::compose;
use super::document::{Document, Signed};
use super::folding::kept;
use super::record::{Record, record_path};
use super::seal::date;
use super::{Notary, RECORDS};
use crate::journal::History;
use crate::refusal::refuse;
use crate::repo::Settings;
use crate::repo::objects::Objects;
use crate::repo::tree::{Edits, Entry};

pub(super) fn record_pin(from_last: usize) -> String {
    format!("record-{from_last}")
}

impl Notary {
    /// Gives each result a branch that ends with its record. The results still name the work alone.
    pub(crate) fn publish(
        &self,
        history: &History,
        results: &[Work],
        secrets: &Secrets,
    ) -> Result<Vec<Work>> {
        let publish = |(work, from_last): (&Work, usize)| {
            let commit = self.repo.despite_gc(|| self.record(history, work, from_last, secrets))?;
            let published = self.repo.publish(&Work { commit, ..work.clone() }, &history.run)?;
            Ok(Work { commit: work.commit.clone(), ..published })
        };
        results.iter().zip((0..results.len()).rev()).map(publish).collect()
    }

    /// Pinned before any branch moves, so that a resumed run publishes the same commit.
    fn record(&self, history: &History, work: &Work, from_last: usize, secrets: &Secrets) -> Result<Commit> {
        let (repo, run, pin) = (&self.repo, history.id(), record_pin(from_last));
        if let Some(commit) = self.if_record_of(work, repo.pinned(run, &pin)?)? {
            return Ok(commit);
        }
        let change = Change::between(&repo.git, &work.line.origin, &work.commit)?;
        if change.0.is_empty() {
            return Ok(work.commit.clone());
        }
        let (path, settings) = (record_path(&history.run, from_last), repo.settings(&self.host.env)?);
        let folded = self.fold(&history.run, work)?;
        let mut main = compose(&repo.git, history, work, &folded, &change, secrets)?;
        main.add("path", &path).add("signer", settings.person());
        let seals: String =
            history.run.approvals().filter_map(|given| given.witness.seal.as_deref()).collect();
        let seals = Signed::parse_all(&seals).context("an approval's signed statement is damaged")?;
        let record = Record { main: self.sign(main)?, seals };
        let commit = self.commit(&record, &folded, &settings, history.run.start(), "Record")?;
        let commit = self.sign_commits(&settings, commit, &kept(&history.run, work))?;
        repo.pin_as(run, &pin, &commit)?;
        Ok(commit)
    }

    /// The commit that was published for the result that lands. Once a run is cleaned, only its branch has it.
    pub(crate) fn published_tip(&self, run: &str, work: &Work) -> Result<Commit> {
        let repo = &self.repo;
        let known = repo.pinned(run, &record_pin(0))?.or(repo.branch_tip(work.branch())?);
        match self.if_record_of(work, known)? {
            Some(commit) => Ok(commit),
            None if Change::between(&repo.git, &work.line.origin, &work.commit)?.0.is_empty() => {
                Ok(work.commit.clone())
            }
            None => Err(refuse(
                format!("{} has moved or is gone, and no longer ends with the run's record", work.branch()),
                "merge what you want of it with git",
            )),
        }
    }

    fn if_record_of(&self, work: &Work, commit: Option<Commit>) -> Result<Option<Commit>> {
        let (git, Some(commit)) = (&self.repo.git, commit) else { return Ok(None) };
        // Signing makes the work's commits again, with the same trees.
        let Some(parent) = git.commit_of(&format!("{commit}^"))? else { return Ok(None) };
        let own = git.edits(&parent, &commit)?;
        let is_record = !own.is_empty()
            && own.keys().all(|path| path.starts_with(RECORDS))
            && git.edits(&work.commit, &parent)?.is_empty();
        Ok(is_record.then_some(commit))
    }

    /// Adds to the record in `commit` that the user approves of what it changes in `head`, or that it landed by itself.
    pub(crate) fn approve_landing(
        &self,
        run: &Run,
        settings: &Settings,
        head: &str,
        commit: Commit,
        is_automatic: bool,
    ) -> Result<Commit> {
        let (git, start) = (&self.repo.git, run.start());
        let Some(mut record) = Record::read(git, &commit, &record_path(run, 0))? else {
            return Ok(commit);
        };
        let mut seal = Document::default();
        seal.add("answer", "approved")
            .add("question", "landing")
            .add_all("automatic", is_automatic.then_some(true))
            .add("run", &start.run)
            .add("signer", settings.person())
            .add("date", date(Timestamp::now()))
            .add("record", Digest::of(record.main.text()))
            .add("tree", tree_hash(git, &commit)?)
            .add("fingerprint", Change::between(git, head, &commit)?.fingerprint());
        record.seals.push(self.sign(seal)?);
        self.commit(&record, &commit, settings, start, "Land")
    }

    fn commit(
        &self,
        record: &Record,
        parent: &str,
        settings: &Settings,
        start: &Start,
        verb: &str,
    ) -> Result<Commit> {
        let (git, path) = (settings.sign(&self.repo.git), Path::new(record.fields().get("path")));
        let (edits, tree) = Objects::new(&git, &self.repo).batch(|batch| {
            let id = batch.write("blob", record.text().as_bytes())?;
            let edits = Edits::from([(path.into(), Some(Entry { mode: "100644".into(), id }))]);
            batch.edit(parent, &edits).map(|tree| (edits, tree))
        })?;
        ensure!(
            git.edits(parent, &tree)? == edits,
            "a file or link stands where {RECORDS} must be a directory"
        );
        let mark = if start.simulated { "[simulated] " } else { "" };
        git.commit_tree(&tree, &[parent], &format!("{mark}{verb} run {}\n", start.run))
    }
}
