//! The process that builds a jail and then stays in it as pid 1.
//!
//! Its stdin is the lifeline: a socket on which it gets its orders and reports back. When the other
//! end closes, for whatever reason, every process in the jail is killed.

mod init;
pub(crate) mod keeper;
mod limits;
mod lockdown;
mod reduced;
mod renames;
mod root;
mod seccomp;
pub(crate) mod sys;
pub(crate) mod wire;

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, exit};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, setsid};

use self::keeper::Ids;
use self::limits::Limits;
use crate::lifeline::Report;
use crate::{Jail, Mount};

/// Becomes the keeper, a launcher or the self-test if this process was started as one. Call it before any thread exists.
pub fn run_if_asked() {
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(keeper::ARGUMENT) => keeper::keep(),
        Some(crate::placed::ARGUMENT) => reduced::serve(),
        _ => return crate::trial::run_if_asked(),
    }
    exit(0)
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
    let filter = lockdown::prepare().and_then(|()| lockdown::filter()).map_err(unavailable)?;

    let jail: Jail = wire::read(lifeline).map_err(failed)?;
    // The last mount at a path covers the others, as an install's `HOME` does the private one.
    let uppermost: BTreeMap<_, _> =
        shared.iter().chain(&jail.mounts).map(|mount| (mount.target(), mount)).collect();
    let private = uppermost.into_iter().filter(|(_, mount)| matches!(mount, Mount::Private(_)));
    let private = private.map(|(target, _)| target.into()).collect();
    let limits = Limits::set(jail.max_processes, jail.max_memory_mib, private, |process| process != 1);
    root.fill(&jail.mounts).and_then(|()| root.enter()).map_err(failed)?;
    let is_overlay =
        |mount: &Mount| matches!(mount, Mount::Bind { source, .. } if source.starts_with(keeper::OVERLAYS));
    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
    let listeners = jail.ports.iter().map(listen).collect::<io::Result<Vec<_>>>().map_err(failed)?;
    lockdown::apply(&filter).map_err(unavailable)?;
    if let Some((_, dirs)) = jail.env.iter().rfind(|(name, _)| name == "PATH") {
        sys::search_in(dirs);
    }
    let deaths = sys::watch_children().map_err(failed)?;
    if jail.mounts.iter().any(is_overlay) {
        renames::assist().map_err(failed)?;
    }
    setsid().map_err(|error| failed(error.into()))?;
    // With a `PATH` of its own, a command would be started by a full `fork`.
    let env = jail.env.iter().filter(|(name, _)| name != "PATH");
    let command = command_for(&jail.command, env, &jail.cwd, &jail.stdin);
    let child = spawn(&mut command.map_err(failed)?).map_err(failed)?;
    let sockets: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    wire::send(lifeline, Report::Started as u8, &sockets).map_err(failed)?;
    drop(listeners);

    let code = init::serve(child, lifeline, &deaths, sys::signal_everyone, limits);
    std::mem::forget(renames::REBUILDING.lock());
    root::take_back_from_home(&jail);
    (&*lifeline).write_all(&[code]).ok();
    sys::close_stdio();
    Ok(())
}

fn command_for<'a>(
    words: &[String],
    env: impl IntoIterator<Item = &'a (String, String)>,
    cwd: &Path,
    input: &[u8],
) -> io::Result<Command> {
    let mut stdin = std::fs::File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(env.into_iter().cloned()).current_dir(cwd).stdin(stdin);

    Ok(command)
}

fn spawn(command: &mut Command) -> io::Result<Pid> {
    let child = sys::unmasked(|| command.spawn()).map_err(|error| {
        let (program, cwd) = (command.get_program(), command.get_current_dir().unwrap_or(Path::new("")));
        context(&format!("run `{}` in {}", program.display(), cwd.display()), error)
    })?;
    Ok(Pid::from_child(&child))
}

fn context(action: &str, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("could not {action}: {error}"))
}
