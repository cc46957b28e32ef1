//! A bundle's files and their hashes. Every later release must open what is written here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::Digest;

use crate::refusal::refuse;

pub(super) const FORMAT: u32 = 1;
pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const PLAN: &str = "plan.json";
/// One event a line, and in the other file its time and hash.
pub(super) const EVENTS: &str = "events.jsonl";
pub(super) const CHAIN: &str = "chain.jsonl";
pub(super) const OUTCOME: &str = "outcome.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub trace_format: u32,
    pub run: String,
    pub written_by: String,
    pub files: BTreeMap<String, Digest>,
    /// The files and the events, by number, that held a secret when they were exported.
    pub redacted_files: BTreeSet<String>,
    pub redacted_events: BTreeSet<usize>,
}

/// What the journal keeps beside an event.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) time_ms: i64,
    pub(crate) hash: String,
}

pub(super) struct Bundle {
    dir: PathBuf,
    pub manifest: Manifest,
    /// The regular files in it. No other path is ever opened, whatever the bundle names.
    present: BTreeSet<String>,
    /// What is altered, missing or added.
    pub faults: Vec<String>,
}

impl Bundle {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let not_one = |why: &str| {
            let message = format!("{} is not a trace bundle: {why}", dir.display());
            refuse(message, "name the directory that `wave trace export` wrote")
        };
        if !dir.join(MANIFEST).symlink_metadata().is_ok_and(|found| found.is_file()) {
            return Err(not_one("it has no manifest.json"));
        }
        let unreadable = |error| not_one(&format!("its manifest.json is damaged ({error})"));
        let written: serde_json::Value =
            serde_json::from_slice(&fs_err::read(dir.join(MANIFEST))?).map_err(unreadable)?;
        match written["trace_format"].as_u64() {
            None => return Err(not_one("its manifest.json has no `trace_format`")),
            Some(format) if format > FORMAT.into() => {
                let message =
                    format!("this bundle has format {format}, and this release reads up to {FORMAT}");
                return Err(refuse(message, "upgrade Wavelock"));
            }
            Some(_) => {}
        }
        let manifest = Manifest::deserialize(written).map_err(unreadable)?;
        let (mut found, mut faults) = (entries(dir, "")?, Vec::new());
        let present = found.iter().filter(|(_, is_file)| **is_file).map(|(name, _)| name.clone()).collect();
        for (name, digest) in &manifest.files {
            match found.remove(name) {
                None => faults.push(format!("missing: {name}")),
                Some(true) if Digest::of(fs_err::read(dir.join(name))?) == *digest => {}
                Some(_) => faults.push(format!("altered: {name}")),
            }
        }
        faults.extend(found.keys().filter(|name| *name != MANIFEST).map(|name| format!("added: {name}")));
        Ok(Self { dir: dir.into(), manifest, present, faults })
    }

    pub(super) fn text(&self, name: &str) -> Result<String> {
        let path = self.present.contains(name).then(|| self.dir.join(name));
        Ok(fs_err::read_to_string(path.with_context(|| format!("there is no {name}"))?)?)
    }

    /// A file as the run had it, which a redacted one is not.
    pub(super) fn original(&self, path: &Path) -> Option<Vec<u8>> {
        let name = path
            .to_str()
            .filter(|name| self.present.contains(*name) && !self.manifest.redacted_files.contains(*name))?;
        std::fs::read(self.dir.join(name)).ok()
    }
}

/// All but the directories below `dir`, and whether each is a regular file. Links are not followed.
pub(super) fn entries(dir: &Path, prefix: &str) -> Result<BTreeMap<String, bool>> {
    let mut found = BTreeMap::new();
    for entry in fs_err::read_dir(dir)? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, format!("{prefix}{}", entry.file_name().to_string_lossy()));
        if kind.is_dir() {
            found.extend(entries(&entry.path(), &format!("{name}/"))?);
        } else {
            found.insert(name, kind.is_file());
        }
    }
    Ok(found)
}
