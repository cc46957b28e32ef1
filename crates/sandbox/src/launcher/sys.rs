//! System calls that have no safe wrapper. Several rely on the launcher having one thread until the jail is built.
#![allow(unsafe_code)]

use std::io;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{Pid, Signal};
use rustix::thread::{UnshareFlags, unshare_unsafe};

fn check<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes stdin, and closes whatever else the engine's own parent left open.
pub(super) fn take_stdin() -> ManuallyDrop<UnixStream> {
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

pub(super) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is unsharing the descriptor table between threads, which is not asked for.
    Ok(unsafe { unshare_unsafe(namespaces) }?)
}

/// Returns the child's id to the parent, and nothing to the child, which is in these new namespaces.
pub(super) fn fork(namespaces: UnshareFlags) -> io::Result<Option<Pid>> {
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // SAFETY: with no stack given this is `fork`. There is no other thread, so no lock can be held in the child.
    Ok(Pid::from_raw(check(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })? as _))
}

/// Leaves it to the kernel to reap them.
pub(super) fn disown_children() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// It also stops mounts that the host makes later from appearing there.
pub(super) fn restrict_mount(mount: &OwnedFd, limits: MountAttrFlags, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: limits.bits().into(),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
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

fn mask_deaths(how: libc::c_int) -> io::Result<libc::sigset_t> {
    // SAFETY: the set is initialised before use.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        check(libc::sigprocmask(how, &set, std::ptr::null_mut())).map(|_| set)
    }
}

/// A descriptor that becomes readable when a child dies. No other signal is blocked afterwards.
pub(super) fn watch_children() -> io::Result<OwnedFd> {
    let set = mask_deaths(libc::SIG_SETMASK)?;
    // SAFETY: no handler is installed, and the new descriptor has no other owner.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        Ok(OwnedFd::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?))
    }
}

/// Keeps the mask that `watch_children` set from a program that `start` starts. A death meanwhile is not signalled.
pub(super) fn unmasked<T>(start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    mask_deaths(libc::SIG_UNBLOCK)?;
    let started = start();
    mask_deaths(libc::SIG_BLOCK).and(started)
}

/// Sets this process's own `PATH`.
pub(super) fn search_in(dirs: &str) {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("PATH", dirs) }
}

/// Signals every other process in this pid namespace.
pub(super) fn signal_everyone(signal: Signal) {
    assert_eq!(std::process::id(), 1, "outside a jail this would reach all of the user's processes");
    // SAFETY: `kill` takes integers only.
    unsafe { libc::kill(-1, signal.as_raw()) };
}

/// `prepare` runs between `fork` and `exec`, so it must make system calls only, and allocate nothing.
pub(crate) fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> &mut Command {
    // SAFETY: the callers only make plain system calls, with values that they made beforehand.
    unsafe { command.pre_exec(prepare) }
}

/// Makes these system calls wait for `answer`. Once one has been taken up, no signal can restart it.
pub(super) fn intercept(calls: &[libc::c_long]) -> io::Result<OwnedFd> {
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (index, &call) in calls.iter().enumerate() {
        program.push(step(libc::BPF_JMP | libc::BPF_JEQ, (calls.len() - index) as u8, call as u32));
    }
    program
        .extend([libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(|to| step(libc::BPF_RET, 0, to)));
    listen_to(&mut program)
}

/// Installs a filter, and returns the descriptor on which the calls that it holds back wait.
pub(super) fn listen_to(program: &mut [libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, and the new descriptor has no other owner.
    unsafe {
        let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        Ok(OwnedFd::from_raw_fd(check(listener)? as _))
    }
}

pub(super) fn next_call(calls: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: this ioctl fills in that structure, which must be zeroed.
    unsafe {
        let mut call: libc::seccomp_notif = zeroed();
        check(libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)).map(|_| call)
    }
}

/// Reports success or an error, or lets the kernel go on with a call that is not done. It fails only if the caller has died.
pub(super) fn answer(calls: &OwnedFd, id: u64, is_done: Result<bool, libc::c_int>) {
    let flags = if is_done == Ok(false) { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
    let answer = libc::seccomp_notif_resp { id, val: 0, error: -is_done.err().unwrap_or(0), flags };
    // SAFETY: that is the structure which this ioctl takes.
    unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// Gives the caller a copy of a descriptor as the call's result, and returns its number there.
pub(super) fn answer_with(
    calls: &OwnedFd,
    id: u64,
    result: &OwnedFd,
    closes_on_exec: bool,
) -> io::Result<i32> {
    let gift = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: result.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: that is the structure which this ioctl takes.
    check(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) })
}

/// No other machine can then reach it, whatever address it is given. Undoing this takes a capability.
pub(super) fn keep_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
    // SAFETY: the length is that of the name.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2) }).map(drop)
}
