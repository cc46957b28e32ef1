//! Small files of our own or the user's, read and replaced whole.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Empty if it is no regular file: opening a named pipe would block for ever.
pub(crate) fn read(path: impl AsRef<Path>) -> String {
    let bytes = path.as_ref().is_file().then(|| std::fs::read(&path).ok()).flatten().unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()
}

/// Nothing if the JSON is missing or damaged.
pub(crate) fn recall<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_str(&read(file)).ok()
}

pub(crate) fn remember(file: &Path, value: &impl Serialize) -> Result<()> {
    replace(file, &serde_json::to_vec(value)?)
}

/// Nobody reads half of the file, a link in its place is not followed, and it is for its owner alone.
pub fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let dir = file.parent().context("a file needs a directory")?;
    fs_err::create_dir_all(dir)?;
    let mut new = tempfile::NamedTempFile::new_in(dir)?;
    new.write_all(content)?;
    new.persist(file)?;
    Ok(())
}
