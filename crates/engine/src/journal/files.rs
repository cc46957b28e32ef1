use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::{AttemptKey, Digest};

/// What is too big for the journal, kept beside it until `wave clean`.
#[derive(Clone)]
pub struct RunFiles(PathBuf);

impl RunFiles {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Holds the attempt's prompt, its output, and the output of its checks.
    pub fn attempt_dir(&self, at: &AttemptKey) -> PathBuf {
        self.0.join(format!("steps/{}@{}.{}", at.key, at.visit, at.attempt))
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.0.join("blobs").join(digest.as_str())
    }

    pub fn read(&self, digest: &Digest) -> Result<Vec<u8>> {
        Ok(fs_err::read(self.blob(digest))?)
    }

    /// The content is on disk before any event can refer to it.
    pub(crate) fn store(&self, content: &[u8]) -> Result<Digest> {
        let digest = Digest::of(content);
        let (dir, path) = (self.0.join("blobs"), self.blob(&digest));
        if !path.exists() {
            fs_err::create_dir_all(&dir)?;
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(path)?;
        }
        Ok(digest)
    }
}
