//! Directories that hold one commit's files, and can say what was changed in them.

mod manifest;
mod pool;

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use pool::Pool;

/// A way of providing workspaces.
pub trait Workspaces: Send + Sync {
    /// Exactly the files of `commit`, for one user.
    fn writable(&self, commit: &str) -> io::Result<Box<dyn Workspace>>;

    /// The same, possibly shared with others. It must only ever be mounted read-only.
    fn read_only(&self, commit: &str) -> io::Result<Box<dyn Workspace>>;
}

/// Released when dropped.
pub trait Workspace: Send {
    fn root(&self) -> &Path;

    /// A git index that describes the files as they were handed out.
    fn index(&self) -> &Path;

    /// Every file and link that may have changed. Call it once nothing runs there any more.
    fn changes(&mut self) -> io::Result<Vec<Change>>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    Deleted,
    /// Written to or replaced, though perhaps with the same content.
    Touched,
    Added,
    AddedInSubmodule,
}

/// Writes commits to disk.
pub trait Checkout: Send + Sync {
    /// Takes `dir` from the state in `index` to `commit`, restoring missing files, and updates `index`.
    /// Any process that it starts must hold `lock` open, so that the directory stays taken if we are killed.
    fn checkout(&self, commit: &str, dir: &Path, index: &Path, lock: File) -> io::Result<()>;

    /// The files that differ between two commits.
    fn differences(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>>;
}

/// Removes a file or a whole tree, whatever permissions were left on it. It need not exist.
pub fn remove_all(path: &Path) -> io::Result<()> {
    fn unlock(dir: &Path) -> io::Result<()> {
        fs_err::set_permissions(dir, PermissionsExt::from_mode(0o700))?;
        for entry in fs_err::read_dir(dir)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                unlock(&entry.path())?;
            }
        }
        Ok(())
    }
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        Ok(found) if found.is_dir() => {
            fs_err::remove_dir_all(path).or_else(|_| unlock(path).and_then(|()| fs_err::remove_dir_all(path)))
        }
        _ => fs_err::remove_file(path),
    }
}
