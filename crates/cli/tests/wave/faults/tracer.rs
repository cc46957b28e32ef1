//! Kills a program as it enters its Nth system call that changes something, counted over all of its threads.
#![allow(unsafe_code)]

use std::io::{Error, read_to_string};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use libc::{c_long, c_uint, pid_t};
use wavelock_testkit::Outcome;

const COUNTED: [c_long; 12] = [
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_renameat,
    libc::SYS_unlinkat,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_wait4,
];

/// A thread that has just been killed refuses, and that is as well.
fn order(request: c_uint, thread: pid_t, data: i32) {
    // SAFETY: the requests that come here take no pointer.
    unsafe { libc::ptrace(request, thread, 0usize, data as usize) };
}

fn enters_counted_call(thread: pid_t) -> bool {
    // SAFETY: zeroes are valid for this structure, the kernel is told its size, and its tag is read first.
    unsafe {
        let mut call: libc::ptrace_syscall_info = std::mem::zeroed();
        libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread, size_of_val(&call), &mut call);
        call.op == libc::PTRACE_SYSCALL_INFO_ENTRY && COUNTED.contains(&(call.u.entry.nr as c_long))
    }
}

/// Returns how many it made, and how it ended: with no code if it was killed. Its children are left to end by themselves.
#[expect(clippy::zombie_processes, reason = "`waitpid` reaps it")]
pub(super) fn kill_at(mut command: Command, fatal: usize) -> (usize, Outcome) {
    // SAFETY: both are plain system calls.
    unsafe {
        command.pre_exec(|| {
            // Children inherit this copy, so stderr stays open until the last git that was left behind has ended.
            libc::dup2(libc::STDERR_FILENO, 100);
            let is_traced = libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) == 0;
            if is_traced { Ok(()) } else { Err(Error::last_os_error()) }
        })
    };
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("ptrace is allowed");
    let (leader, mut count, mut status) = (child.id() as pid_t, 0, 0);
    loop {
        // SAFETY: `status` outlives the call. Other tests' children belong to other threads.
        let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        assert!(thread > 0, "{}", Error::last_os_error());
        let signal = match libc::WSTOPSIG(status) {
            _ if !libc::WIFSTOPPED(status) && thread == leader => break,
            _ if !libc::WIFSTOPPED(status) => continue,
            libc::SIGTRAP | libc::SIGSTOP => {
                let options =
                    libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
                order(libc::PTRACE_SETOPTIONS, thread, options);
                0
            }
            stop if stop == libc::SIGTRAP | 0x80 => {
                count += usize::from(enters_counted_call(thread));
                0
            }
            signal => signal,
        };
        if count < fatal { order(libc::PTRACE_SYSCALL, thread, signal) } else { child.kill().unwrap() }
    }
    let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
    (
        count,
        Outcome { code, stderr: read_to_string(stderr).unwrap(), stdout: read_to_string(stdout).unwrap() },
    )
}
