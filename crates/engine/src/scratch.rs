use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_sandbox::workspace::remove_all;

use crate::threads::locked;

/// Scratch directories that wait to be removed until a step is at work, so that no step waits for that.
#[derive(Clone, Default)]
pub(crate) struct Litter(Arc<Mutex<Vec<Scratch>>>);

impl Litter {
    pub(crate) fn sweep(&self) {
        let all = std::mem::take(&mut *locked(&self.0));
        drop(all);
    }
}

/// A directory that is removed when dropped, whatever permissions a step left in it.
pub(crate) struct Scratch(PathBuf, Option<Litter>);

impl Scratch {
    pub(crate) fn new_in(parent: &Path) -> Result<Self> {
        fs_err::create_dir_all(parent)?;
        Ok(Self(tempfile::Builder::new().prefix("").tempdir_in(parent)?.keep(), None))
    }

    /// Takes over `dir`, and whatever a crash left there.
    pub(crate) fn at(dir: PathBuf) -> Result<Self> {
        remove_all(&dir)?;
        fs_err::create_dir_all(&dir)?;
        Ok(Self(dir, None))
    }

    /// When dropped, it goes there instead.
    pub(crate) fn bound_for(mut self, litter: &Litter) -> Self {
        self.1 = Some(litter.clone());
        self
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        match self.1.take() {
            Some(litter) => locked(&litter.0).push(Self(std::mem::take(&mut self.0), None)),
            // What cannot be removed now is left for `wave clean`.
            None => drop(remove_all(&self.0)),
        }
    }
}
