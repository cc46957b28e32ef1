//! Writes a run as a bundle.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use wavelock_core::Digest;

use super::bundle::{CHAIN, EVENTS, FORMAT, MANIFEST, Manifest, OUTCOME, PLAN, entries};
use super::outcome;
use super::replay::parse;
use crate::refusal::refuse;
use crate::{Engine, private_dir};

#[derive(Serialize)]
pub struct Exported {
    pub run_id: String,
    pub path: PathBuf,
    pub events: usize,
    pub files: usize,
    /// Its prompts, logs and artifacts were gone.
    pub was_cleaned: bool,
}

impl Engine {
    /// Without a place, the bundle goes beside the journal, in place of an earlier one of that run.
    pub fn export(&self, run: Option<&str>, to: Option<&Path>) -> Result<Exported> {
        let journal = self.journal()?;
        let history = journal.load(run)?;
        let (id, source) = (history.id(), self.files(history.id()));
        if let Some(taken) =
            to.filter(|to| to.exists() && !to.read_dir().is_ok_and(|mut it| it.next().is_none()))
        {
            return Err(refuse(
                format!("{} already exists", taken.display()),
                "name a new or an empty directory",
            ));
        }
        let path = to.map_or_else(|| self.state_dir().join("traces").join(id), PathBuf::from);
        if to.is_none() && history.run.is_cleaned() && path.exists() {
            let message = format!("run {id} has been cleaned since it was exported to {}", path.display());
            return Err(refuse(
                message,
                "use that bundle, which has its prompts and logs, or add `--to DIR`",
            ));
        }
        // A directory that the user named is filled and not replaced: a shell may stand in it.
        let is_given = to.is_some_and(Path::exists);
        let beside = if is_given { &path } else { path.parent().context("name a directory")? };
        let draft = tempfile::tempdir_in(private_dir(beside.into())?)?;

        let secrets = self.host.secrets().and(self.deploy_secrets(history.run.plan()));
        let written_by = format!("wavelock {}", env!("CARGO_PKG_VERSION"));
        let mut manifest =
            Manifest { trace_format: FORMAT, run: id.into(), written_by, ..Manifest::default() };
        let (plan, stored) = journal.stored(&history)?;
        let (mut events, mut chain) = (String::new(), String::new());
        for (seq, (stamp, body)) in (1..).zip(&stored) {
            let masked = secrets.mask_text(body);
            manifest.redacted_events.extend((masked != *body).then_some(seq));
            events += &(masked + "\n");
            chain += &(serde_json::to_string(stamp)? + "\n");
        }
        let mut put = |name: &str, content: &[u8], masked: &[u8]| {
            let file = draft.path().join(name);
            fs_err::create_dir_all(file.parent().unwrap_or(draft.path()))?;
            manifest.redacted_files.extend((masked != content).then(|| name.into()));
            manifest.files.insert(name.into(), Digest::of(masked));
            fs_err::write(file, masked)
        };
        // Of the masked texts, since those are all that a replay will have.
        let masked_plan = secrets.mask_text(&plan);
        let outcome = format!("{:#}\n", outcome::of(&parse(&masked_plan, &events, &chain)?));
        put(PLAN, plan.as_bytes(), masked_plan.as_bytes())?;
        for (name, text) in [(EVENTS, &events), (CHAIN, &chain), (OUTCOME, &outcome)] {
            put(name, text.as_bytes(), text.as_bytes())?;
        }
        for part in ["steps", "blobs"].into_iter().filter(|part| source.dir().join(part).is_dir()) {
            let found = entries(&source.dir().join(part), &format!("{part}/"))?;
            // A blob that is still being written has a temporary name.
            for (name, _) in found.iter().filter(|(name, is_file)| **is_file && !name.starts_with("blobs/."))
            {
                let content = fs_err::read(source.dir().join(name))?;
                put(&secrets.mask_text(name), &content, &secrets.mask(&content))?;
            }
        }
        fs_err::write(draft.path().join(MANIFEST), serde_json::to_string_pretty(&manifest)? + "\n")?;
        if is_given {
            for entry in Vec::from_iter(fs_err::read_dir(draft.path())?) {
                let entry = entry?;
                fs_err::rename(entry.path(), path.join(entry.file_name()))?;
            }
        } else {
            if to.is_none() {
                wavelock_sandbox::workspace::remove_all(&path)?;
            }
            fs_err::rename(draft.path(), &path)?;
        }
        let (events, files) = (stored.len(), manifest.files.len());
        Ok(Exported { run_id: id.into(), path, events, files, was_cleaned: history.run.is_cleaned() })
    }
}
