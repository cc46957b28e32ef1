//! The calls that Landlock lets through, and that could reach beyond a jail which has no namespaces.

use std::io;
use std::os::fd::OwnedFd;

use libc::c_long;
use seccompiler::SeccompAction;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};

use crate::launcher::seccomp::{always, compile};
use crate::launcher::sys;

/// Their first argument is a process, or 0 for the caller.
pub(super) const AIMED: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

const JUDGED: &[c_long] = &[
    libc::SYS_socket,
    libc::SYS_listen,
    libc::SYS_connect,
    libc::SYS_setsid,
    libc::SYS_setpgid,
    libc::SYS_utimensat,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
];

/// Callers fall back to the calls above, or do without.
const ABSENT: &[c_long] = &[
    libc::SYS_pidfd_send_signal,
    452, // fchmodat2
    463, // setxattrat
    466, // removexattrat
    469, // file_setattr
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

const UNSUPPORTED: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// They succeed and do nothing. Git keeps no owners, and `tar` and `cp -p` set them.
const IGNORED: &[c_long] = &[
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// FIOSETOWN and SIOCSPGRP aim signals. The others set a file's flags, its project and its verity.
const IOCTLS: [u64; 5] = [0x8901, 0x8902, 0x4008_6602, 0x401c_5820, 0x4080_6685];
const F_SETOWN_EX: u64 = 15;

/// Returns the descriptor on which the judged calls of this thread and its children wait.
pub(super) fn install(landlock_guards_signals: bool) -> io::Result<OwnedFd> {
    // With this flag, sending connects.
    let opens = |flags| vec![(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN as u64)];
    let refused = vec![
        (libc::SYS_sendto, opens(3)),
        (libc::SYS_sendmsg, opens(2)),
        (libc::SYS_sendmmsg, opens(3)),
        // Either kind makes datagram sockets, which can send to any address.
        (
            libc::SYS_socketpair,
            [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| (1, MaskedEq(0xf), kind as u64)).into(),
        ),
        (libc::SYS_fcntl, vec![(1, Eq, libc::F_SETOWN as u64), (1, Eq, F_SETOWN_EX)]),
        (libc::SYS_ioctl, IOCTLS.map(|request| (1, Eq, request)).into()),
        (libc::SYS_setpriority, vec![(0, Ne, 0), (1, Ne, 0)]),
        (libc::SYS_ioprio_set, vec![(0, Ne, 1), (1, Ne, 0)]),
    ];
    // The arguments of a process that is not dumpable could not be read.
    let stays_dumpable = vec![(libc::SYS_prctl, vec![(0, Eq, libc::PR_SET_DUMPABLE as u64)])];
    let answered = [
        (always(ABSENT), libc::ENOSYS),
        (always(UNSUPPORTED), libc::EOPNOTSUPP),
        ([always(IGNORED), stays_dumpable].concat(), 0),
        (refused, libc::EPERM),
    ];
    for (rules, error) in answered {
        let program = compile(rules, SeccompAction::Errno(error as u32)).map_err(io::Error::other)?;
        seccompiler::apply_filter(&program).map_err(io::Error::other)?;
    }

    // A call that waits here can be interrupted, and a shell's `kill` often would be. This thread is the one part of
    // the launcher that Landlock counts as inside.
    let aim = |call| match call {
        libc::SYS_kill if landlock_guards_signals => (0, Eq, rustix::thread::gettid().as_raw_pid() as u64),
        _ => (0, Ne, 0),
    };
    let judged = AIMED.iter().map(|&call| (call, vec![aim(call)])).chain(always(JUDGED)).collect();
    // The compiler has no action for a listener, so another stands in for it.
    let compiled = compile(judged, SeccompAction::Trap).map_err(io::Error::other)?;
    let program = compiled.into_iter().map(|seccompiler::sock_filter { code, jt, jf, k }| {
        let is_trap = (code.into(), k) == (libc::BPF_RET, libc::SECCOMP_RET_TRAP);
        libc::sock_filter { code, jt, jf, k: if is_trap { libc::SECCOMP_RET_USER_NOTIF } else { k } }
    });
    sys::listen_to(&mut program.collect::<Vec<_>>())
}
