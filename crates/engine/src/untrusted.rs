//! Reads and writes in a directory whose content comes from a repository or an agent.
//!
//! No link is followed. Nothing else runs there meanwhile, so what is checked cannot be swapped.

use std::fs::Metadata;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};

/// The largest artifact or flowing file.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;

const AGE: Duration = Duration::from_secs(60);

pub(crate) struct Untrusted(PathBuf);

impl Untrusted {
    pub(crate) fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// The file or directory at `path`, unless a link is on the way to it or is the thing itself.
    pub(crate) fn find(&self, path: &Path) -> Option<Metadata> {
        if !path.components().all(|component| matches!(component, Component::Normal(_))) {
            return None;
        }
        // The thing itself comes first, since most that are looked for are not there.
        let found = self
            .0
            .join(path.components().as_path())
            .symlink_metadata()
            .ok()
            .filter(|found| found.is_dir() || found.is_file())?;
        let mut above = path.ancestors().skip(1).filter(|dir| *dir != Path::new(""));
        above.all(|dir| self.0.join(dir).symlink_metadata().is_ok_and(|dir| dir.is_dir())).then_some(found)
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(found) = self.find(path).filter(Metadata::is_file) else { return Ok(None) };
        ensure!(
            found.len() <= MAX_FILE_BYTES,
            "`{}` is over the limit of {} MiB",
            path.display(),
            MAX_FILE_BYTES >> 20
        );
        Ok(Some(fs_err::read(self.0.join(path))?))
    }

    /// The plain files at or below `path`.
    pub(crate) fn files_under(&self, path: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
        let mut files = Vec::new();
        let mut queue: Vec<_> =
            self.find(path).map(|found| (path.to_path_buf(), found)).into_iter().collect();
        while let Some((path, found)) = queue.pop() {
            if found.is_file() {
                files.push((path, found));
            } else if found.is_dir() {
                for entry in fs_err::read_dir(self.0.join(&path))? {
                    let entry = entry?;
                    queue.push((path.join(entry.file_name()), entry.metadata()?));
                }
            }
        }
        Ok(files)
    }

    pub(crate) fn create_dirs(&self, path: &Path) -> Result<()> {
        let mut current = self.0.clone();
        for name in path {
            current.push(name);
            match current.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => bail!(
                    "`{}` must be a directory, but is a file or a link",
                    current.strip_prefix(&self.0)?.display()
                ),
                Err(_) => fs_err::create_dir(&current)?,
            }
        }
        Ok(())
    }

    /// Writes a file dated a minute ago, so that any later write shows in its time.
    pub(crate) fn place(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.create_dirs(path.parent().unwrap_or(Path::new("")))?;
        let full = self.0.join(path);
        wavelock_sandbox::workspace::remove_all(&full)?;
        let mut file = fs_err::File::create_new(full)?;
        file.write_all(content)?;
        Ok(file.file().set_modified(SystemTime::now() - AGE)?)
    }
}

/// Dates a file as `place` would have, unless it is about as old already.
pub(crate) fn backdate(file: &Path, found: &Metadata) -> Result<()> {
    if !found.modified()?.elapsed().is_ok_and(|age| age > AGE / 2) {
        fs_err::File::open(file)?.file().set_modified(SystemTime::now() - AGE)?;
    }
    Ok(())
}
