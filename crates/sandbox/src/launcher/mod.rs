//! The process that builds a jail and then stays in it as pid 1.
//!
//! Its stdin is the lifeline: a socket on which it gets its orders and reports back. When the other
//! end closes, for whatever reason, every process in the jail is killed.

mod init;
pub(crate) mod keeper;
mod lockdown;
mod renames;
mod root;
pub(crate) mod sys;
pub(crate) mod wire;

use std::io::{self, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, exit};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, setsid};

use self::keeper::Ids;
use crate::{Jail, Mount};

pub(crate) const TERMINATE: u8 = b'T';

/// The first byte on the lifeline. An exit code follows `Started`, a reason the others.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    Started = 1,
    Unavailable,
    Failed,
}

/// Becomes the keeper if this process was started as one. Call it before any thread exists.
pub fn run_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == keeper::ARGUMENT) {
        keeper::keep();
        exit(0)
    }
}

fn serve_as_jail(lifeline: &UnixStream, ids: Ids) {
    if let Err((report, error)) = launch(lifeline, ids) {
        wire::complain(lifeline, report as u8, &error);
    }
}

/// The first order holds the mounts that many jails share, so that this one can be begun before it is needed.
fn launch(lifeline: &UnixStream, ids: Ids) -> Result<(), (Report, io::Error)> {
    let unavailable = |error| (Report::Unavailable, error);
    let failed = |error| (Report::Failed, error);

    ids.keep().map_err(unavailable)?;
    sys::raise_loopback().map_err(|error| unavailable(context("start the loopback interface", error)))?;
    let root = root::Root::new().map_err(unavailable)?;
    let shared: Vec<Mount> = wire::read(lifeline).map_err(failed)?;
    root.fill(&shared).map_err(failed)?;
    lockdown::prepare().map_err(unavailable)?;

    let jail: Jail = wire::read(lifeline).map_err(failed)?;
    root.fill(&jail.mounts).and_then(|()| root.enter()).map_err(failed)?;
    let is_overlay =
        |mount: &Mount| matches!(mount, Mount::Bind { source, .. } if source.starts_with(keeper::OVERLAYS));
    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
    let listeners = jail.ports.iter().map(listen).collect::<io::Result<Vec<_>>>().map_err(failed)?;
    lockdown::apply().map_err(unavailable)?;
    let deaths = sys::watch_children().map_err(failed)?;
    if jail.mounts.iter().any(is_overlay) {
        renames::assist().map_err(failed)?;
    }
    let child = start(&jail).map_err(failed)?;
    let sockets: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    wire::send(lifeline, Report::Started as u8, &sockets).map_err(failed)?;
    drop(listeners);

    let code = init::serve(child, lifeline, &deaths);
    std::mem::forget(renames::REBUILDING.lock());
    root::take_back_from_home(&jail);
    (&*lifeline).write_all(&[code]).ok();
    sys::close_stdio();
    Ok(())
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

fn context(action: &str, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("could not {action}: {error}"))
}
