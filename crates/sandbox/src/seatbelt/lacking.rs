//! What takes the place of the parts that need Linux's mounts or its inotify.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::LaunchError;
use crate::workspace::{Checkout, Layers, Workspaces};

pub fn memory(_executable: &Path) -> Result<PathBuf, LaunchError> {
    Err(LaunchError::Unavailable("macOS has no private mounts".into()))
}

pub fn start_in<'a>(command: &'a mut Command, dir: &Path) -> &'a mut Command {
    command.current_dir(dir)
}

pub struct Overlays;

impl Overlays {
    pub fn open(_: &Path, _: Layers, _: PathBuf, _: Arc<dyn Checkout>) -> io::Result<Box<dyn Workspaces>> {
        Err(io::Error::other("macOS has no overlays"))
    }
}

/// Any of `files` may have been opened.
pub fn opened_during<T>(
    _: &Path,
    files: BTreeSet<PathBuf>,
    work: impl FnOnce() -> T,
) -> (T, BTreeSet<PathBuf>) {
    (work(), files)
}
