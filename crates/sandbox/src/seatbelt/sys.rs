//! Calls into macOS that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;

use rustix::process::Pid;

// In libSystem, and used by WebKit and Chromium, but in no public header.
unsafe extern "C" {
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
}
const FILTER_GLOBAL_NAME: c_int = 2;

// From `<sys/proc_info.h>`.
const PROC_UID_ONLY: u32 = 4;
const PROC_PIDFDSOCKETINFO: c_int = 3;
/// More than the 792 bytes of `struct socket_fdinfo`.
const SOCKET_ROOM: usize = 1024;

/// Process ids stay below this.
const MAX_PROCESSES: usize = 100_000;

/// Takes stdin and closes the rest. macOS cannot open a pipe as close-on-exec, so another step's may have come along.
pub(super) fn take_stdin() -> UnixStream {
    let names = crate::survey::entries("/dev/fd".as_ref()).map(|entry| entry.file_name());
    let open: Vec<c_int> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    // SAFETY: nothing has been opened yet, so no Rust value owns these descriptors, and stdin has no other user.
    unsafe {
        for descriptor in open.into_iter().filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
            libc::close(descriptor);
        }
        UnixStream::from_raw_fd(libc::STDIN_FILENO)
    }
}

/// Whether a process's profile, if it has one, lets it look up this service. Nothing if the kernel cannot say.
pub(super) fn may_look_up(pid: Pid, service: &CStr) -> Option<bool> {
    let filter = FILTER_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT;
    // SAFETY: this filter takes one string, and both strings outlive the call.
    let answer =
        unsafe { sandbox_check(pid.as_raw_pid(), c"mach-lookup".as_ptr(), filter, service.as_ptr()) };
    (answer >= 0).then_some(answer == 0)
}

pub(super) fn all_processes() -> Vec<Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; MAX_PROCESSES];
    // SAFETY: the size is that of the buffer, in bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
    pids.into_iter().take(count.max(0) as usize).filter_map(Pid::from_raw).collect()
}

/// A `struct socket_fdinfo` for each socket that a process of this user holds. One that cannot be read is empty.
pub(super) fn own_sockets() -> impl Iterator<Item = Vec<u8>> {
    let user = rustix::process::geteuid().as_raw();
    // SAFETY: here and below, the size is that of the buffer, in bytes.
    let pids =
        filled(0, MAX_PROCESSES, |to, size| unsafe { libc::proc_listpids(PROC_UID_ONLY, user, to, size) });
    pids.into_iter().flat_map(|pid: libc::pid_t| {
        // SAFETY: as above. With no buffer, it gives the size that it needs.
        let list = |to, size| unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, to, size) };
        let count = list(std::ptr::null_mut(), 0).max(0) as usize / size_of::<libc::proc_fdinfo>();
        let open = filled(libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }, count, list);
        open.into_iter().filter(|file| file.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32).map(move |file| {
            // SAFETY: as above.
            filled(0, SOCKET_ROOM, |to, size| unsafe {
                libc::proc_pidfdinfo(pid, file.proc_fd, PROC_PIDFDSOCKETINFO, to, size)
            })
        })
    })
}

/// What a call writes to a buffer of `count` items, if it answers with the number of bytes.
fn filled<T: Clone>(blank: T, count: usize, call: impl Fn(*mut c_void, c_int) -> c_int) -> Vec<T> {
    let mut items = vec![blank; count];
    let size = size_of_val(&items[..]) as c_int;
    let written = call(items.as_mut_ptr().cast(), size);
    items.truncate(written.max(0) as usize / size_of::<T>());
    items
}

/// Differs after each restart of the machine.
pub(crate) fn boot() -> String {
    let (mut id, name) = ([0u8; 64], c"kern.bootsessionuuid");
    let mut length = id.len();
    // SAFETY: the length is that of the buffer, and no new value is given.
    unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0)
    };
    String::from_utf8_lossy(&id).into()
}
