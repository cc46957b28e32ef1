//! The launcher of a jail without namespaces. Landlock guards the files, a seccomp filter refuses what Landlock
//! does not cover, and this process stays outside both, to judge the calls that a filter cannot.

mod attributes;
mod family;
mod files;
mod filter;
mod sockets;
mod warden;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::process::{Pid, Signal, getpid, set_child_subreaper, set_parent_process_death_signal, setsid};

use super::limits::Limits;
use super::{Report, command_for, context, init, lockdown, spawn, sys, wire};
use crate::placed::Placed;
use crate::workspace::remove_all;

type Fault = (Report, io::Error);

pub(super) fn serve() {
    let lifeline = sys::take_stdin();
    let Ok(placed) = wire::read::<Placed>(&lifeline).map(Arc::new) else { return };
    match launch(&lifeline, &placed) {
        // The engine measures the stage, and then removes it.
        Ok(code) if (&*lifeline).write_all(&[code]).is_ok() => return,
        Ok(_) => {}
        Err((report, error)) => wire::complain(&lifeline, report as u8, &error),
    }
    remove_all(&placed.stage).ok();
}

fn launch(mut lifeline: &UnixStream, placed: &Arc<Placed>) -> Result<u8, Fault> {
    let failed = |error| (Report::Failed, error);
    // Whatever a process does to get away, it stays below this one.
    set_child_subreaper(Some(getpid())).map_err(|error| failed(error.into()))?;
    let limits = Limits::set(placed.max_processes, placed.max_memory_mib, Vec::new(), family::is_ours);
    lockdown::filter()
        .and_then(|filter| lockdown::apply(&filter))
        .map_err(|error| (Report::Unavailable, error))?;
    let deaths = sys::watch_children().map_err(failed)?;

    // Walls are put up for one thread and its children. That thread then waits, since the child dies with it.
    let ((started, child), placed) = (mpsc::channel(), placed.clone());
    let inside = move || {
        started.send(start(&placed)).ok();
        loop {
            thread::park();
        }
    };
    thread::Builder::new().spawn(inside).map_err(failed)?;
    let child = child.recv().map_err(|error| failed(io::Error::other(error)))??;
    // If the engine has gone, the lifeline says so next.
    lifeline.write_all(&[Report::Started as u8]).ok();
    Ok(init::serve(child, lifeline, &deaths, family::signal_all, limits))
}

fn start(placed: &Arc<Placed>) -> Result<Pid, Fault> {
    let unavailable = |action, error| (Report::Unavailable, context(action, error));
    let failed = |error| (Report::Failed, error);
    let ((sender, calls), orders) = (mpsc::channel(), placed.clone());
    let judge = move || calls.recv().map(|calls| warden::serve(&calls, &orders));
    thread::Builder::new().spawn(judge).map_err(failed)?;

    let mut command =
        command_for(&placed.command, &placed.env, &placed.cwd, &placed.stdin).map_err(failed)?;
    sys::before_exec(&mut command, || Ok(setsid().and(set_parent_process_death_signal(Some(Signal::KILL)))?));
    let guards_signals = files::restrict(placed).map_err(|error| unavailable("use Landlock", error))?;
    let calls =
        filter::install(guards_signals).map_err(|error| unavailable("install the seccomp filter", error))?;
    sender.send(calls).map_err(|error| failed(io::Error::other(error)))?;
    spawn(&mut command).map_err(failed)
}
