//! Stores the files that an attempt hands on outside its commit.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use wavelock_core::secrets::Secrets;
use wavelock_core::{Output, Pattern, RelPath, StoredArtifact, Work, flows};

use super::chamber::Chamber;
use super::spec::{Attempt, Declared};
use crate::journal::RunFiles;
use crate::text::tail;
use crate::untrusted::MAX_FILE_BYTES;

const MAX_FLOWING_FILES: usize = 10_000;

/// The state of each flowing file and declared artifact. One that is the same afterwards was inherited.
pub(super) struct Stamps(BTreeMap<RelPath, (u64, u64, Option<SystemTime>)>);

impl Stamps {
    pub(super) fn take(attempt: &Attempt, chamber: &Chamber) -> Result<Self> {
        let stamp = |found: &Metadata| (found.ino(), found.len(), found.modified().ok());
        let mut stamps = BTreeMap::new();
        let owned = attempt.policy.write.iter().filter_map(Pattern::as_path);
        for place in RelPath::flowing().chain(owned.filter(|path| attempt.policy.is_state(path.as_ref()))) {
            for (path, found) in chamber.root.files_under(place.as_ref())? {
                stamps.extend(
                    path.to_str().and_then(|path| RelPath::new(path).ok()).map(|path| (path, stamp(&found))),
                );
            }
        }
        for path in attempt.artifacts.iter().filter_map(|artifact| artifact.path.as_ref()) {
            let (dir, inner) = chamber.locate(path);
            stamps.extend(
                dir.find(inner.as_ref()).filter(Metadata::is_file).map(|found| (path.clone(), stamp(&found))),
            );
        }
        Ok(Self(stamps))
    }
}

impl Declared {
    /// Its JSON, without any code fence or prose around it.
    fn json_in<'a>(&self, content: &'a [u8]) -> Option<&'a [u8]> {
        wavelock_formats::schema::json_in(str::from_utf8(content).ok().filter(|_| self.is_json)?)
            .map(str::as_bytes)
    }
}

pub(super) struct Collector<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) chamber: &'a Chamber,
    pub(super) store: &'a RunFiles,
    pub(super) secrets: &'a Secrets,
    /// The final message; absent if it was too long to keep.
    pub(super) message: Option<&'a [u8]>,
    pub(super) speech: &'a [u8],
}

impl Collector<'_> {
    pub(super) fn collect(&self, before: &Stamps, work: Work) -> Result<Output> {
        let after = Stamps::take(self.attempt, self.chamber)?;
        let written: Vec<_> = after
            .0
            .iter()
            .filter(|(path, stamp)| before.0.get(path) != Some(stamp))
            .map(|(path, _)| path)
            .collect();
        ensure!(
            written.len() <= MAX_FLOWING_FILES,
            "the step wrote more than {MAX_FLOWING_FILES} output files"
        );

        let mut output = Output::of(work);
        let earlier = self.attempt.earlier.iter().flat_map(|earlier| &earlier.files);
        output.files.extend(
            earlier
                .filter(|(path, _)| after.0.contains_key(path))
                .map(|(path, digest)| (path.clone(), digest.clone())),
        );
        for path in written
            .iter()
            .filter(|path| flows(path.as_ref()) || self.attempt.policy.is_state(path.as_ref()))
            .filter(|path| !self.secrets.is_added(b"", path.as_str().as_bytes()))
        {
            output.files.insert((*path).clone(), self.store.store(&self.read(path)?.unwrap_or_default())?);
        }
        for declared in &self.attempt.artifacts {
            let is_written = declared.path.as_ref().is_some_and(|path| written.contains(&path));
            let Some(artifact) = self.artifact(declared, is_written, &after)? else { continue };
            if let Some(path) = declared.path.as_ref().filter(|path| flows(path.as_ref())) {
                output.files.insert(path.clone(), artifact.digest.clone());
            }
            output.artifacts.insert(declared.name.clone(), artifact);
        }
        for path in self
            .attempt
            .subjects
            .iter()
            .filter(|path| !flows(path.as_ref()) || output.files.contains_key(path))
        {
            if let Some(content) = self.read(path)? {
                output.subjects.insert(path.clone(), self.store.store(&content)?);
            }
        }
        output.message = tail(&String::from_utf8_lossy(self.message.unwrap_or_default()), 2000);
        if self.attempt.keeps_answer {
            output.answer = Some(self.store.store(self.message.unwrap_or_default())?);
        }
        if self.attempt.keeps_speech {
            output.speech = Some(self.store.store(&self.secrets.mask(self.speech))?);
        }
        Ok(output)
    }

    fn artifact(
        &self,
        declared: &Declared,
        is_written: bool,
        present: &Stamps,
    ) -> Result<Option<StoredArtifact>> {
        let stored = |content: &[u8], written| -> Result<_> {
            let (kind, path) = (declared.kind.clone(), declared.path.clone());
            Ok(Some(StoredArtifact {
                digest: self.store.store(content)?,
                size: content.len() as u64,
                kind,
                path,
                written,
            }))
        };
        if let Some(path) = &declared.path {
            if is_written {
                let content = self.read(path)?.unwrap_or_default();
                // A file that is plain JSON already is kept byte for byte.
                let json = declared.json_in(&content).filter(|json| *json != content.trim_ascii());
                return stored(json.unwrap_or(&content), true);
            }
            // What an earlier attempt of this same step wrote is the step's own, unless it has been deleted.
            let earlier =
                self.attempt.earlier.as_ref().and_then(|earlier| earlier.artifacts.get(&declared.name));
            if let Some(earlier) = earlier.filter(|earlier| earlier.written && present.0.contains_key(path)) {
                return Ok(Some(earlier.clone()));
            }
        }
        let message = self.message.with_context(|| {
            format!(
                "the output for artifact `{}` is over the limit of {} MiB",
                declared.name,
                MAX_FILE_BYTES >> 20
            )
        })?;
        if message.trim_ascii().is_empty() {
            return Ok(None);
        }
        stored(declared.json_in(message).unwrap_or(message), false)
    }

    fn read(&self, path: &RelPath) -> Result<Option<Vec<u8>>> {
        let (dir, inner) = self.chamber.locate(path);
        Ok(dir.read(inner.as_ref())?.map(|content| self.secrets.mask(&content).into_owned()))
    }
}
