//! The process that forks jails and mounts overlays, in namespaces of its own, until its stdin closes.
//!
//! A fork of this small process costs a fifth of starting the program again. It never sees a jail's orders.

use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::exit;

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{chdir, getegid, geteuid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::UnshareFlags;

use super::{Report, context, renames, sys, wire};

pub(crate) const ARGUMENT: &str = "__keep-sandboxes";
pub(crate) const READY: u8 = 1;

/// The keeper's own files cover the one directory that every system has and no jail is shown.
const OWN: &str = "/sys";
pub(crate) const MEMORY: &str = "/sys/memory";
pub(crate) const OVERLAYS: &str = "/sys/overlays";

const JAIL: UnshareFlags = UnshareFlags::NEWUSER
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC);

pub(crate) enum Wish {
    /// With its lifeline, stdout and stderr.
    Jail = 1,
    /// With a socket for the order and the answer.
    Overlays,
}

/// A target and its options.
pub(crate) type Overlay = [String; 2];

/// The user keeps their own ids, so files in the workspace belong to them inside and out.
#[derive(Clone, Copy)]
pub(super) struct Ids(u32, u32);

impl Ids {
    pub(super) fn keep(self) -> io::Result<()> {
        let Self(user, group) = self;
        fs_err::write("/proc/self/setgroups", "deny")?;
        fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))
    }
}

pub(super) fn keep() {
    let (line, ids) = (sys::take_stdin(), Ids(geteuid().as_raw(), getegid().as_raw()));
    answer(&line, settle(ids));
    sys::disown_children();
    while let Ok((wish @ 1.., passed)) = wire::receive(&line) {
        let mut passed = passed.into_iter();
        let Some(theirs) = passed.next().map(UnixStream::from) else { continue };
        let is_jail = wish == Wish::Jail as u8;
        match sys::fork(if is_jail { JAIL } else { UnshareFlags::empty() }) {
            Ok(Some(_)) => continue,
            Err(error) => {
                wire::complain(&theirs, Report::Unavailable as u8, &context("create namespaces", error));
                continue;
            }
            Ok(None) if is_jail => {
                let output = passed.next().zip(passed.next());
                let is_connected = output.is_some_and(|(stdout, stderr)| {
                    dup2_stdin(theirs.as_fd()).and(dup2_stdout(stdout)).and(dup2_stderr(stderr)).is_ok()
                });
                drop(theirs);
                if is_connected {
                    super::serve_as_jail(&line, ids);
                }
            }
            Ok(None) => answer(&theirs, mount_overlays(&theirs)),
        }
        exit(0)
    }
}

fn answer(mut line: &UnixStream, result: io::Result<()>) {
    match result {
        Ok(()) => drop(line.write_all(&[READY])),
        Err(error) => {
            wire::complain(line, Report::Unavailable as u8, &error);
            exit(0)
        }
    }
}

fn settle(ids: Ids) -> io::Result<()> {
    sys::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)
        .map_err(|error| context("create namespaces", error))?;
    ids.keep()?;
    mount("memory", OWN, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=700")
        // So that an overlay also appears in the jails that were begun before it.
        .and_then(|()| mount_change(OWN, MountPropagationFlags::SHARED))
        .map_err(|error| context("mount a file system", error))?;
    [MEMORY, OVERLAYS].iter().try_for_each(fs_err::create_dir)
}

fn mount_overlays(line: &UnixStream) -> io::Result<()> {
    let (dir, overlays): (Option<PathBuf>, Vec<Overlay>) = wire::read(line)?;
    chdir(dir.unwrap_or_default())?;
    for [target, options] in overlays {
        let options = CString::new(format!("userxattr,{options}"))?;
        mount("overlay", target, "overlay", MountFlags::NOSUID | MountFlags::NODEV, &*options)
            .map_err(|error| context("mount an overlay", error))?;
    }
    // Without this, no directory of a lower layer could be renamed, so the overlay would be of no use.
    renames::intercept().map(drop)
}
