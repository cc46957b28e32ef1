//! The process that builds a jail and then stays in it as pid 1.
//!
//! Its stdin is the lifeline: a socket on which it gets its orders and reports back. When the other
//! end closes, for whatever reason, every process in the jail is killed.

mod init;
pub(crate) mod keeper;
mod lockdown;
mod renames;
mod root;
mod sys;

use std::io::{self, IoSlice, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, exit};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, setsid, waitpid};
use rustix::thread::UnshareFlags;

use crate::Jail;

const NAMESPACES: UnshareFlags = UnshareFlags::NEWUSER
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC);

pub(crate) const ARGUMENT: &str = "__launch-sandbox";
pub(crate) const TERMINATE: u8 = b'T';
pub(crate) const MAX_PORTS: usize = 32;

/// The first byte on the lifeline. An exit code follows `Started`, a reason the others.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    Started = 1,
    Unavailable,
    Failed,
}

/// Becomes the launcher if this process was started as one. Call it before any thread exists.
pub fn run_if_asked() {
    match std::env::args_os().nth(1) {
        Some(argument) if argument == ARGUMENT => {}
        Some(argument) if argument == keeper::ARGUMENT => {
            keeper::keep();
            exit(0)
        }
        _ => return,
    }
    let lifeline = sys::take_lifeline();
    if let Err((report, error)) = launch(&lifeline) {
        (&*lifeline).write_all(&[&[report as u8], error.to_string().as_bytes()].concat()).ok();
    }
    exit(0)
}

fn launch(lifeline: &UnixStream) -> Result<(), (Report, io::Error)> {
    let unavailable = |error| (Report::Unavailable, error);
    let failed = |error| (Report::Failed, error);

    let mut jail = read_order(lifeline).map_err(failed)?;
    let has_overlay = keeper::join_for(&mut jail.mounts).map_err(failed)?;
    enter_namespaces(NAMESPACES).map_err(unavailable)?;
    if let Some(init) = sys::fork().map_err(failed)? {
        sys::close_stdio();
        waitpid(Some(init), WaitOptions::empty()).ok();
        return Ok(());
    }
    sys::raise_loopback().map_err(|error| unavailable(context("start the loopback interface", error)))?;
    let root = root::Root::new().map_err(unavailable)?;
    root.fill(&jail.mounts).and_then(|()| root.enter()).map_err(failed)?;

    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
    let listeners = jail.ports.iter().map(listen).collect::<io::Result<Vec<_>>>().map_err(failed)?;
    lockdown::apply().map_err(unavailable)?;
    let deaths = sys::watch_children().map_err(failed)?;
    if has_overlay {
        renames::assist().map_err(failed)?;
    }
    let child = start(&jail).map_err(failed)?;
    report_start(lifeline, listeners).map_err(failed)?;

    let code = init::serve(child, lifeline, &deaths);
    std::mem::forget(renames::REBUILDING.lock());
    root::take_back_from_home(&jail);
    (&*lifeline).write_all(&[code]).ok();
    sys::close_stdio();
    Ok(())
}

fn read_order(mut lifeline: &UnixStream) -> io::Result<Jail> {
    let mut length = [0; 8];
    lifeline.read_exact(&mut length)?;
    let mut order = vec![0; u64::from_ne_bytes(length) as usize];
    lifeline.read_exact(&mut order)?;
    postcard::from_bytes(&order).map_err(io::Error::other)
}

/// The user keeps their own ids, so files in the workspace belong to them inside and out.
fn enter_namespaces(namespaces: UnshareFlags) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    sys::unshare(namespaces).map_err(|error| context("create namespaces", error))?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn start(jail: &Jail) -> io::Result<Pid> {
    setsid()?;
    let mut stdin = std::fs::File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    stdin.write_all(&jail.stdin)?;
    stdin.rewind()?;
    let (program, arguments) = jail.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(jail.env.iter().cloned()).current_dir(&jail.cwd).stdin(stdin);
    sys::unblock_signals_in(&mut command);
    let child = command
        .spawn()
        .map_err(|error| context(&format!("run `{program}` in {}", jail.cwd.display()), error))?;
    Ok(Pid::from_child(&child))
}

fn report_start(lifeline: &UnixStream, listeners: Vec<TcpListener>) -> io::Result<()> {
    let sockets: Vec<BorrowedFd> = listeners.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PORTS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !sockets.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&sockets)) {
        return Err(io::Error::other("too many ports"));
    }
    sendmsg(lifeline, &[IoSlice::new(&[Report::Started as u8])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn context(action: &str, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("could not {action}: {error}"))
}
