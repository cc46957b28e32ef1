use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_sandbox::workspace::remove_all;

/// A directory that is removed when dropped, whatever permissions a step left in it.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn new_in(parent: &Path) -> Result<Self> {
        fs_err::create_dir_all(parent)?;
        Ok(Self(tempfile::Builder::new().prefix("").tempdir_in(parent)?.keep()))
    }

    /// Takes over `dir`, and whatever a crash left there.
    pub(crate) fn at(dir: PathBuf) -> Result<Self> {
        remove_all(&dir)?;
        fs_err::create_dir_all(&dir)?;
        Ok(Self(dir))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left for `wave clean`.
        remove_all(&self.0).ok();
    }
}
