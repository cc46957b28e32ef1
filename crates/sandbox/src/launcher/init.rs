//! The duties of pid 1, or of the process that stands for it.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, wait};

use super::limits::{Limits, TICK};

const KILLED: u8 = 128 + libc::SIGKILL as u8;

/// Reaps orphans until `child` ends or the lifeline closes, empties the jail, and returns the exit code.
pub(super) fn serve(
    child: Pid,
    lifeline: &UnixStream,
    deaths: &OwnedFd,
    signal_all: fn(Signal),
    mut limits: Limits,
) -> u8 {
    let code = await_end(child, lifeline, deaths, signal_all, &mut limits);
    limits.explain(code);
    // Again while any is left, in case one of them was forking when the signal was sent.
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                signal_all(Signal::KILL);
                wait(WaitOptions::empty()).ok();
            }
            Err(_) => return limits.conclude(code),
        }
    }
}

fn await_end(
    child: Pid,
    mut lifeline: &UnixStream,
    deaths: &OwnedFd,
    signal_all: fn(Signal),
    limits: &mut Limits,
) -> u8 {
    loop {
        rustix::io::read(deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]).ok();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == child {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return code.map_or(KILLED, |code| code as u8);
            }
        }
        if limits.are_passed() {
            return KILLED;
        }
        let mut watched = [PollFd::new(lifeline, PollFlags::IN), PollFd::new(deaths, PollFlags::IN)];
        if poll(&mut watched, Some(&TICK)).is_err_and(|error| error != Errno::INTR) {
            return KILLED;
        }
        if !watched[0].revents().is_empty() {
            match lifeline.read(&mut [0]) {
                Ok(1) => signal_all(Signal::TERM),
                _ => return KILLED,
            }
        }
    }
}
