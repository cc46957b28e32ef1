//! Gives up every privilege, for good, before the confined program starts.

use std::io;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, CapabilitySets, set_capabilities, set_capabilities_secure_bits,
};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{BpfProgram, SeccompAction};

use super::seccomp::{always, compile};
use super::{context, sys};

/// Ways to rebuild the walls or to reach parts of the kernel that namespaces do not divide.
const REFUSED: &[libc::c_long] = &[
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    // These two take their arguments where a filter cannot read them. Callers fall back to older calls.
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
];

/// The part that does not hinder the building of the jail.
pub(super) fn prepare() -> io::Result<()> {
    // Without this, uid 0 would get its capabilities back from `exec`.
    set_capabilities_secure_bits(CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED)
        .map_err(|error| context("drop capabilities", error))?;
    sys::empty_bounding_set();
    Ok(())
}

pub(super) fn apply(filter: &BpfProgram) -> io::Result<()> {
    drop_capabilities().map_err(|error| context("drop capabilities", error))?;
    seccompiler::apply_filter(filter)
        .map_err(|error| context("install the seccomp filter", io::Error::other(error)))
}

fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    // Keeps the confined program from tracing pid 1 or opening its descriptors.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

pub(super) fn filter() -> io::Result<BpfProgram> {
    let new_user = libc::CLONE_NEWUSER as u64;
    let makes_user_namespace = |call| (call, vec![(0, MaskedEq(new_user), new_user)]);
    let by_argument = [
        makes_user_namespace(libc::SYS_clone),
        makes_user_namespace(libc::SYS_unshare),
        // A network namespace does not stand between a virtual machine's guest and its host.
        (libc::SYS_socket, vec![(0, Eq, libc::AF_VSOCK as u64)]),
    ];
    compile([always(REFUSED), by_argument.into()].concat(), SeccompAction::Errno(libc::ENOSYS as u32))
        .map_err(io::Error::other)
}
