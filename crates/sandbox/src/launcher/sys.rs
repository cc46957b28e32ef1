//! System calls that have no safe wrapper. The launcher is single-threaded, which several rely on.
#![allow(unsafe_code)]

use std::io;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::Pid;
use rustix::thread::{UnshareFlags, unshare_unsafe};

fn check<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes stdin, and closes whatever else the engine's own parent left open.
pub(super) fn take_lifeline() -> ManuallyDrop<UnixStream> {
    // SAFETY: nothing has been opened yet, so no Rust value owns these descriptors, and stdin has no
    // other user in this process.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        ManuallyDrop::new(UnixStream::from_raw_fd(libc::STDIN_FILENO))
    }
}

/// Lets go of the lifeline and the output pipes, which tells the engine that this process is done.
pub(super) fn close_stdio() {
    // SAFETY: the lifeline is never dropped, and callers only wait or exit afterwards.
    unsafe { libc::syscall(libc::SYS_close_range, 0, 2, 0) };
}

pub(super) fn unshare_all() -> io::Result<()> {
    let namespaces = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC;
    // SAFETY: the hazard is unsharing the descriptor table between threads, which is not asked for.
    Ok(unsafe { unshare_unsafe(namespaces) }?)
}

/// Returns the child's id to the parent, and nothing to the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: there is no other thread, so no lock can be held in the child.
    Ok(Pid::from_raw(check(unsafe { libc::fork() })?))
}

pub(super) fn restrict_mount(mount: &OwnedFd, limits: MountAttrFlags, recursive: bool) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: limits.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the pointers are valid during the call, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    check(result).map(drop)
}

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data for which zeroes are valid, and it is what this ioctl takes.
    unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Counts up until the kernel says that there is no such capability.
pub(super) fn empty_bounding_set() {
    // SAFETY: this `prctl` takes integers only.
    (0..)
        .take_while(
            |&capability: &libc::c_ulong| unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) } == 0,
        )
        .count();
}

/// A descriptor that becomes readable when a child dies.
pub(super) fn watch_children() -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised before use, and the new descriptor has no other owner.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        check(libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut()))?;
        Ok(OwnedFd::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?))
    }
}

/// Keeps the mask that `watch_children` set from reaching the confined program.
pub(super) fn unblock_signals_in(command: &mut Command) {
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            let mut set = zeroed();
            libc::sigemptyset(&mut set);
            check(libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut())).map(drop)
        });
    }
}

/// Signals every other process in this pid namespace.
pub(super) fn signal_everyone(signal: libc::c_int) {
    assert_eq!(std::process::id(), 1, "outside a jail this would reach all of the user's processes");
    // SAFETY: `kill` takes integers only.
    unsafe { libc::kill(-1, signal) };
}
