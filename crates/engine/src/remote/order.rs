//! What a coordinator asks of a worker, and what it gets back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wavelock_core::plan::Plan;
use wavelock_core::{Commit, Digest};

use super::Label;
use super::calls::{Batch, Key};
use crate::attempt::{Attempt, Ended};
use crate::checks::{Check, Judged};
use crate::forge::is_commit_id;
use crate::journal::RunFiles;
use crate::untrusted::Untrusted;

/// The file in a parcel that the others belong to.
pub(super) const ORDER: &str = "order.json";
pub(super) const REPORT: &str = "report.json";

/// Where a parcel has the files of the attempt's directory.
pub(super) const LOGS: &str = "logs";

const SCENES: &str = "scenes";

/// All that Temporal learns of an order.
#[derive(Serialize, Deserialize)]
pub(super) struct Summons {
    pub(super) version: String,
    pub(super) run: String,
    pub(super) ticket: Digest,
    pub(super) parcel: Commit,
    pub(super) terms: Digest,
    pub(super) label: Label,
}

/// All that it learns of the outcome.
#[derive(Serialize, Deserialize)]
pub(super) enum Receipt {
    /// With the parcel that holds the report.
    Done(Commit),
    /// The worker is full or draining, and has not begun.
    Busy,
    /// It could not begin, so nothing was done or spent.
    Unbegun(String),
    /// No report could be sent.
    Failed(String),
}

/// What all the orders of a run have in common.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    /// So that no two runs share a workshop.
    pub(super) run: String,
    pub(super) plan: Arc<Plan>,
    pub(super) origin: Commit,
    /// The branches that steps may compare with, as a `packed-refs` file.
    pub(super) refs: String,
    pub(super) name: String,
    pub(super) email: String,
    pub(super) excludes: Vec<u8>,
    pub(super) attributes: Vec<u8>,
    /// Those that are filled.
    pub(super) submodules: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order<T = Task> {
    pub(super) key: Key,
    pub(super) terms: Digest,
    pub(super) label: Label,
    pub(super) task: T,
    /// All that the task and the terms name.
    pub(super) commits: Vec<Commit>,
    pub(super) views: BTreeMap<String, String>,
    pub(super) scenes: Scenes,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Attempt(Box<Attempt>),
    Check(Check),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) ticket: Digest,
    /// An error means that the task could not be done at all.
    pub(super) outcome: Result<Outcome, String>,
    /// Those that the coordinator is not known to have heard.
    pub(super) batches: Vec<Batch>,
    pub(super) scenes: Scenes,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    Attempt(Box<Ended>),
    Check(Judged),
}

/// How often each scripted agent has played, by the file that counts it.
#[derive(Serialize, Deserialize)]
pub(super) struct Scenes(BTreeMap<PathBuf, u16>);

impl Scenes {
    pub(super) fn read(files: &RunFiles) -> Result<Self> {
        let tallies = Untrusted::new(files.dir().join(SCENES)).files_under("".as_ref())?;
        Ok(Self(tallies.into_iter().map(|(path, found)| (path, found.len() as u16)).collect()))
    }

    pub(super) fn add_to(&self, files: &RunFiles) -> Result<()> {
        let (known, root) = (Self::read(files)?, Untrusted::new(files.dir()));
        for (path, count) in self.0.iter().filter(|(path, count)| known.0.get(*path) < Some(count)) {
            anyhow::ensure!(path.iter().all(|name| name.to_str().is_some_and(is_digest)), "that is no tally");
            root.place(&PathBuf::from(SCENES).join(path), "|".repeat(usize::from(*count)).as_bytes())?;
        }
        Ok(())
    }
}

pub(super) fn is_digest(text: &str) -> bool {
    text.len() == 64 && is_commit_id(text)
}

/// Every field that may name a commit or a stored file. So no kind of check has to list what it needs.
pub(super) fn names_in(value: &impl Serialize) -> Result<BTreeSet<String>> {
    fn visit(value: Value, found: &mut BTreeSet<String>) {
        match value {
            Value::String(text) if is_commit_id(&text) => drop(found.insert(text)),
            Value::Array(items) => items.into_iter().for_each(|item| visit(item, found)),
            Value::Object(fields) => fields.into_iter().for_each(|(_, field)| visit(field, found)),
            _ => {}
        }
    }
    let mut found = BTreeSet::new();
    visit(serde_json::to_value(value)?, &mut found);
    Ok(found)
}

/// Those of `names` that are stored files, as a parcel holds them.
pub(super) fn blobs<'a>(
    files: &'a RunFiles,
    names: impl Iterator<Item = &'a String>,
) -> impl Iterator<Item = Result<(PathBuf, Vec<u8>)>> {
    let paths = names.map(|name| PathBuf::from("blobs").join(name));
    paths.filter(|path| files.dir().join(path).exists()).map(|path| {
        let content = fs_err::read(files.dir().join(&path))?;
        Ok((path, content))
    })
}

/// Stores those of `names` that a parcel has. Each is then named by its content, whatever the parcel claimed.
pub(super) fn take_blobs(
    parcels: &crate::repo::parcels::Parcels,
    parcel: &str,
    names: &BTreeSet<String>,
    files: &RunFiles,
) -> Result<()> {
    let paths = names.iter().filter(|name| is_digest(name)).map(|name| format!("blobs/{name}"));
    for path in paths.filter(|path| !files.dir().join(path).exists()) {
        let content = parcels.git.read_files(&[format!("{parcel}:{path}")])?.pop().flatten();
        content.map(|content| files.store(&content)).transpose()?;
    }
    Ok(())
}
