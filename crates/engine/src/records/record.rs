//! A record's file: the record itself, then the signed approvals that go with it.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::Run;

use super::RECORDS;
use super::document::{Document, Signed};
use crate::repo::git::Git;

pub(super) const FORMAT: &str = "1";

/// How the field for a hold that nobody has released starts.
pub(super) const OPEN: &str = "open";

pub(super) struct Record {
    pub(super) main: Signed,
    pub(super) seals: Vec<Signed>,
}

/// The result that lands has the run's own name. A run's other branches are numbered, so that all can merge.
/// So is what it adds after a record has shipped, which nothing may change.
pub(crate) fn record_path(run: &Run, from_last: usize) -> String {
    let shipped = run.continuations().iter().filter(|more| more.had_shipped).count();
    let part = if shipped == 0 { String::new() } else { format!(".part{}", shipped + 1) };
    let branch = if from_last == 0 { String::new() } else { format!(".{from_last}") };
    format!("{RECORDS}/{}{part}{branch}.md", run.start().run)
}

impl Record {
    /// Nothing if there is no such file, or it is not a record.
    pub(super) fn read(git: &Git, commit: &str, path: &str) -> Result<Option<Self>> {
        let content = git.read_files(&[format!("{commit}:{path}")])?.pop().flatten();
        Ok(content.and_then(|bytes| Self::parse(str::from_utf8(&bytes).ok()?)))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut all = Signed::parse_all(text)?.into_iter();
        let main = all.next().filter(|main| main.document.get("format") == FORMAT)?;
        Some(Self { main, seals: all.collect() })
    }

    pub(super) fn text(&self) -> String {
        [&self.main].into_iter().chain(&self.seals).map(Signed::text).collect()
    }

    pub(super) fn fields(&self) -> &Document {
        &self.main.document
    }

    pub(super) fn files(&self) -> BTreeSet<&str> {
        self.fields().all("file").collect()
    }

    /// What people approved, as their own statements have it.
    pub(super) fn approvals(&self) -> impl Iterator<Item = &Document> {
        self.seals.iter().map(|seal| &seal.document).filter(|seal| seal.get("answer") == "approved")
    }
}

/// What a seal approves and who signed it, in words.
pub(super) fn describe(seal: &Document) -> String {
    if seal.get("automatic") == "true" {
        return format!(
            "automatic landing, with no person asked, for {} on {}",
            seal.get("signer"),
            seal.get("date")
        );
    }
    let what = subject_at(seal.get("question"), seal.get("step"));
    format!("{what} by {} on {}", seal.get("signer"), seal.get("date"))
}

pub(super) fn subject_at(question: &str, step: &str) -> String {
    if matches!(question, "gate" | "review") { format!("{question} {step}") } else { question.into() }
}
