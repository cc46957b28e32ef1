//! Finds a jail's processes. One can leave its group, its session and its parent, but not its profile.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::sys;

#[derive(Clone)]
pub(super) struct Members {
    mark: CString,
    /// No profile has this one, so only a process that may look up everything may look it up.
    other: CString,
}

impl Members {
    pub(super) fn marked(mark: &str) -> io::Result<Self> {
        Ok(Self { mark: CString::new(mark)?, other: CString::new(format!("{mark}.other"))? })
    }

    pub(super) fn include(&self, pid: Pid) -> bool {
        sys::may_look_up(pid, &self.mark) == Some(true) && sys::may_look_up(pid, &self.other) == Some(false)
    }

    pub(super) fn terminate(&self) {
        for pid in sys::all_processes().into_iter().filter(|pid| self.include(*pid)) {
            kill_process(pid, Signal::TERM).ok();
        }
    }

    /// Returns once they are dead.
    pub(super) fn kill(&self) {
        // Twice, because the kernel may not answer for a process in the middle of `exec`.
        for _ in 0..2 {
            let mut others = BTreeSet::new();
            while self.kill_all_but(&mut others) {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }

    /// Says whether it met any process that is not yet among `others`. Even one that has gone may have forked.
    fn kill_all_but(&self, others: &mut BTreeSet<i32>) -> bool {
        let mut unknown = sys::all_processes();
        unknown.retain(|pid| !others.contains(&pid.as_raw_pid()));
        for &pid in &unknown {
            if !self.include(pid) || kill_process(pid, Signal::KILL).is_err() {
                others.insert(pid.as_raw_pid());
            }
        }
        !unknown.is_empty()
    }
}
