//! Lets a confined process rename a directory that comes from a lower layer of an overlay.
//!
//! The kernel refuses that with `EXDEV`. So each rename waits for a thread of pid 1, which rebuilds such a
//! directory in the upper layer first. The thread has no more rights than the process that it helps.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};

use rustix::fs::{AtFlags, CWD, RenameFlags, StatxAttributes, StatxFlags, renameat_with, statx};
use rustix::io::Errno;

use super::{context, sys};
use crate::workspace::remove_all;

/// Held while a directory is rebuilt, so that the jail does not end halfway.
pub(super) static REBUILDING: Mutex<()> = Mutex::new(());

const CALLS: &[libc::c_long] = &[
    libc::SYS_renameat,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];

/// From now on, renames by this thread and its children wait for an answer on the descriptor.
pub(super) fn intercept() -> io::Result<OwnedFd> {
    sys::intercept(CALLS).map_err(|error| context("watch renames", error))
}

pub(super) fn assist() -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    // Started first, so that its own renames do not wait.
    std::thread::Builder::new().spawn(move || receiver.recv().map(|calls| serve(&calls)))?;
    sender.send(intercept()?).map_err(io::Error::other)
}

fn serve(calls: &OwnedFd) {
    loop {
        match sys::next_call(calls) {
            Ok(call) => sys::answer(calls, call.id, Ok(rename_directory(&call).unwrap_or(false))),
            // The caller was interrupted or killed.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
            Err(_) => return,
        }
    }
}

/// Says whether the rename is done. If not, the kernel carries it out, and gives its own errors.
fn rename_directory(call: &libc::seccomp_notif) -> io::Result<bool> {
    let (here, [a, b, c, d, e, _]) = (libc::AT_FDCWD as u64, call.data.args);
    let (from, to, flags) = match call.data.nr.into() {
        libc::SYS_renameat => ((a, b), (c, d), 0),
        libc::SYS_renameat2 => ((a, b), (c, d), e as u32),
        _ => ((here, a), (here, b), 0),
    };
    let flags = RenameFlags::from_bits_retain(flags);
    let is_swap = flags.contains(RenameFlags::EXCHANGE);
    let memory = File::open(format!("/proc/{}/mem", call.pid))?;
    let from = path_at(call.pid, &memory, from)?;
    if !is_swap && !from.symlink_metadata()?.is_dir() {
        return Ok(false);
    }
    let to = path_at(call.pid, &memory, to)?;
    let _turn = REBUILDING.lock();
    let device = |path: &Path| fs::metadata(path.parent().unwrap_or(path)).map(|found| found.dev());
    let result = renameat_with(CWD, &from, CWD, &to, flags);
    if result == Err(Errno::XDEV) && device(&from)? == device(&to)? {
        // Without a trailing slash, a link is not taken for the directory behind it.
        let moving = [Some(from), is_swap.then_some(to)].into_iter().flatten();
        let moving = moving.map(|path| path.components().collect::<PathBuf>());
        moving
            .filter(|path| path.is_dir() && !path.is_symlink())
            .try_for_each(|dir| rebuild(&dir, call.id))?;
    }
    Ok(result.is_ok())
}

/// A path argument of another process, with the descriptor that it is relative to.
pub(super) fn path_at(process: u32, memory: &File, (dir, address): (u64, u64)) -> io::Result<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = memory.read_at(&mut bytes, address)?;
    let end = bytes[..length].iter().position(|&byte| byte == 0).filter(|&end| end > 0);
    let base = match dir as i32 {
        libc::AT_FDCWD => format!("/proc/{process}/cwd"),
        descriptor => format!("/proc/{process}/fd/{descriptor}"),
    };
    Ok(Path::new(&base).join(OsStr::from_bytes(&bytes[..end.ok_or(io::ErrorKind::InvalidInput)?])))
}

/// Nothing is removed until all of it has been linked, so a full disk loses nothing.
fn rebuild(dir: &Path, id: u64) -> io::Result<()> {
    // The way there may lead through the directory itself.
    let dir = &fs::canonicalize(dir)?;
    let twin = dir.with_file_name(format!(".moving-{id:x}"));
    link_tree(dir, &twin).inspect_err(|_| drop(remove_all(&twin)))?;
    remove_all(dir)?;
    fs::rename(twin, dir)
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    let attributes = statx(CWD, from, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?.stx_attributes;
    if attributes.contains(StatxAttributes::MOUNT_ROOT) {
        return Err(Errno::BUSY.into());
    }
    let found = fs::metadata(from)?;
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() { link_tree(&from, &to) } else { fs::hard_link(from, to) }?;
    }
    File::open(to)?.set_modified(found.modified()?)?;
    fs::set_permissions(to, found.permissions())
}
