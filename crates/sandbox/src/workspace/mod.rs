//! Directories that hold one commit's files, and can say what was changed in them.

mod copied;
#[cfg(target_os = "linux")]
mod delta;
mod layer;
mod manifest;
#[cfg(target_os = "linux")]
mod overlay;
mod pool;
#[cfg(target_os = "linux")]
mod reads;
#[cfg(target_os = "linux")]
mod upper;

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use layer::{Layer, Layers};
#[cfg(target_os = "linux")]
pub use overlay::Overlays;
pub use pool::Pool;
#[cfg(target_os = "linux")]
pub use reads::opened_during;

#[cfg(target_os = "macos")]
pub use crate::seatbelt::lacking::{Overlays, opened_during};

/// A way of providing workspaces.
pub trait Workspaces: Send + Sync {
    /// Layers that one kind made are of no use to another.
    fn kind(&self) -> &'static str;

    /// Exactly the files of `commit`, for one user.
    fn writable(&self, commit: &str) -> io::Result<Box<dyn Workspace>>;

    /// The same, possibly shared with others. It must only ever be mounted read-only.
    fn read_only(&self, commit: &str) -> io::Result<Box<dyn Workspace>>;

    /// Like `writable`, with a private copy of an install. For one that is yet to run, that of the layer below.
    fn installed(&self, commit: &str, install: &Arc<Layer>) -> io::Result<Box<dyn Workspace>>;
}

/// Released when dropped.
pub trait Workspace: Send {
    /// Start a program there only with [`crate::start_in`], or as a jail's mount.
    fn root(&self) -> &Path;

    /// The directory to use as `HOME`, if there is an install.
    fn home(&self) -> Option<&Path> {
        None
    }

    /// A git index that describes the files as they were handed out.
    fn index(&self) -> &Path;

    /// Every file and link that may have changed. Call it once nothing runs there any more.
    fn changes(&mut self) -> io::Result<Vec<Change>>;

    /// Moves the untracked files and `HOME` into the layer that this workspace was opened for, and ends its use.
    /// `altered` are the tracked files that the install changed: those will look newer than what it built.
    fn keep(&mut self, _install: &Layer, _altered: &[PathBuf]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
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

    /// Does the same without starting a process, if only a few plain files are new or differ from those of `from`.
    /// Says whether it did.
    fn patch(&self, from: &str, to: &str, dir: &Path, index: &Path) -> io::Result<bool>;

    /// Whether an index that was cached can still be read.
    fn is_sound(&self, index: &Path) -> bool;

    /// The files that differ between two commits, in order.
    fn differences(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>>;

    /// Writes to the empty `dir` what `to` has and the commit `from`, given with its index, does not, and writes
    /// `index` for both together. Returns the files and directories that are gone, each before what it held.
    fn advance(&self, from: (&str, &Path), to: &str, dir: &Path, index: &Path) -> io::Result<Vec<PathBuf>>;

    /// Letters and digits that stand for what is written besides the commit's own files, such as a submodule's.
    /// A checkout can be taken from one commit to another only if this is the same for both.
    fn supplies(&self, commit: &str) -> io::Result<String>;

    /// Writes these files of `commit`, which `index` describes.
    fn write(&self, commit: &str, paths: &[PathBuf], dir: &Path, index: &Path) -> io::Result<()>;
}

/// Creates the directories above `path`, following no link. Says whether the path is then free.
fn make_way(root: &Path, path: &Path) -> io::Result<bool> {
    let mut current = root.to_path_buf();
    for name in path.parent().into_iter().flatten() {
        current.push(name);
        match current.symlink_metadata() {
            Ok(found) if !found.is_dir() => return Ok(false),
            Ok(_) => {}
            Err(_) => fs_err::create_dir(&current)?,
        }
    }
    Ok(root.join(path).symlink_metadata().is_err())
}

/// Removes a pipe or a socket, on which a reader would hang. Says whether the entry is still there.
fn make_readable(path: &Path, found: &Metadata) -> io::Result<bool> {
    let needed = if found.is_dir() { 0o700 } else { 0o400 };
    if !(found.is_dir() || found.is_file() || found.is_symlink()) {
        return fs_err::remove_file(path).map(|()| false);
    } else if found.mode() & needed != needed {
        fs_err::set_permissions(path, PermissionsExt::from_mode(found.mode() | needed))?;
    }
    Ok(true)
}

/// Takes off the extended attributes that a step can set, which no diff shows. The system's own stay.
pub fn strip_attributes(path: &Path) {
    // Linux lists no more than this.
    let mut names = [0u8; 64 << 10];
    let length = rustix::fs::llistxattr(path, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0) {
        if !name.is_empty() && !name.starts_with(b"security.") {
            rustix::fs::lremovexattr(path, name).ok();
        }
    }
}

fn change_time(found: &Metadata) -> (i64, i64) {
    (found.ctime(), found.ctime_nsec())
}

/// Waits until whatever is written next is dated later than all that has been written.
fn outwait_clock(probe: &Path) -> io::Result<()> {
    outwait(Some(now_by(probe)?), probe)
}

fn now_by(probe: &Path) -> io::Result<(i64, i64)> {
    // Truncating would send the file to the disk.
    let mut file = fs_err::OpenOptions::new().write(true).create(true).truncate(false).open(probe)?;
    file.write_all(b"tick")?;
    Ok(change_time(&file.metadata()?))
}

fn outwait(time: Option<(i64, i64)>, probe: &Path) -> io::Result<()> {
    // Bounded, because a clock that was set back would never get there.
    for _ in 0..3000 {
        if Some(now_by(probe)?) > time {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Ok(())
}

/// Removes a file or a whole tree, whatever permissions were left on it. It need not exist.
pub fn remove_all(path: &Path) -> io::Result<()> {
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

/// Gives the owner every right to a directory and those below it.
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
