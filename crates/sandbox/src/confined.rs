//! The caller's side of a confined process.

#[cfg(target_os = "linux")]
mod mounted;

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

use crate::lifeline::{self, Report, TERMINATE};
use crate::placed::{self, Stage};
use crate::{Jail, Mount, Places, Stop};

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// This machine does not let us build a sandbox.
    #[error("cannot create the sandbox: {0}")]
    Unavailable(String),
    #[error("cannot start the sandboxed process: {0}")]
    Failed(String),
    #[error("cannot start the sandbox: {0}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Terminate,
}

/// Takes a confined process's output as it comes.
pub trait Watcher {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()>;

    /// Asked after any output, and a few times a second without any.
    fn flow(&mut self) -> Flow {
        Flow::Continue
    }

    /// The processes are gone, and their files not yet.
    fn has_ended(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this code; 128 plus the signal if one ended it.
    Exited(u8),
    TimedOut,
    Stopped,
    /// At the watcher's wish.
    Terminated,
}

/// A running jail. It lasts only as long as this value, however this process ends.
pub struct Confined {
    output: Vec<OwnedFd>,
    lifeline: UnixStream,
    pub listeners: Vec<TcpListener>,
    /// Without mounts: its launcher, and what stands for them.
    placed: Option<(Child, Stage)>,
}

impl Confined {
    /// `executable` must call [`crate::launcher::run_if_asked`] first thing in `main`.
    pub fn spawn(executable: &Path, jail: &Jail) -> Result<Self, LaunchError> {
        Self::spawn_on(executable, &[], jail)
    }

    /// The same with `shared` before the jail's own mounts. The next jail that has those is begun at once.
    pub fn spawn_on(executable: &Path, shared: &[Mount], jail: &Jail) -> Result<Self, LaunchError> {
        match jail.level.has_mounts() {
            #[cfg(target_os = "linux")]
            true => Self::mounted(executable, shared, jail),
            _ => Self::placed(executable, shared, jail),
        }
    }

    fn placed(executable: &Path, shared: &[Mount], jail: &Jail) -> Result<Self, LaunchError> {
        let (orders, stage, listeners) = placed::place(shared, jail)?;
        let (lifeline, theirs) = UnixStream::pair()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let launcher =
            (Command::new(executable).arg(placed::ARGUMENT).env_clear().current_dir("/").process_group(0))
                .stdin(OwnedFd::from(theirs))
                .stdout(their_stdout)
                .stderr(their_stderr)
                .spawn()?;
        let output = vec![stdout.into(), stderr.into()];
        let mut confined = Self { output, lifeline, listeners, placed: Some((launcher, stage)) };
        lifeline::write(&confined.lifeline, &orders)?;
        let mut report = [0];
        confined.lifeline.read_exact(&mut report)?;
        confined.if_started(report[0])
    }

    fn if_started(self, report: u8) -> Result<Self, LaunchError> {
        match report {
            _ if report == Report::Started as u8 => Ok(self),
            _ if report == Report::Unavailable as u8 => {
                Err(LaunchError::Unavailable(lifeline::reason(&self.lifeline)))
            }
            _ => Err(LaunchError::Failed(lifeline::reason(&self.lifeline))),
        }
    }

    /// Where the process finds the paths that its jail names.
    pub fn places(&self) -> Places {
        self.placed.as_ref().map(|(_, stage)| stage.places.clone()).unwrap_or_default()
    }

    /// The directory on disk that holds its `HOME` and temporary files, if no mount does.
    pub fn scratch(&self) -> Option<&Path> {
        self.placed.as_ref().map(|(_, stage)| &*stage.places.stage)
    }

    /// Feeds the watcher until the process ends. By then everything that it started is dead too.
    pub fn supervise(
        mut self,
        timeout: Duration,
        stop: &Stop,
        watcher: &mut dyn Watcher,
    ) -> io::Result<Ending> {
        let mut open: Vec<_> =
            [Stream::Stdout, Stream::Stderr].into_iter().zip(self.output.drain(..)).collect();
        let started = Instant::now();
        let mut cut_short: Option<(Ending, Instant)> = None;
        let mut buffer = vec![0; 64 * 1024];

        // The launcher holds both pipes until the last process in the jail has been reaped.
        while !open.is_empty() {
            let mut watched: Vec<_> = open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)).collect();
            watched
                .extend(cut_short.is_none().then(|| PollFd::from_borrowed_fd(stop.as_fd(), PollFlags::IN)));
            match poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 100_000_000 })) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            let ready: Vec<_> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
            let stopped = ready.get(open.len()) == Some(&true);
            for index in (0..open.len()).rev().filter(|&index| ready[index]) {
                match retry_on_intr(|| rustix::io::read(&open[index].1, &mut buffer[..]))? {
                    0 => drop(open.remove(index)),
                    count => watcher.output(open[index].0, &buffer[..count])?,
                }
            }

            // Only a pid namespace takes its processes with it when the launcher is killed.
            if self
                .placed
                .as_mut()
                .is_some_and(|(launcher, _)| matches!(launcher.try_wait(), Ok(Some(end)) if !end.success()))
            {
                return Err(io::Error::other("the sandbox was killed from outside"));
            }

            let reason = match cut_short {
                Some((_, since)) if since.elapsed() > GRACE => {
                    self.lifeline.shutdown(Shutdown::Write).ok();
                    None
                }
                Some(_) => None,
                None if open.is_empty() => None,
                None if stopped => Some(Ending::Stopped),
                None if started.elapsed() > timeout => Some(Ending::TimedOut),
                None => (watcher.flow() == Flow::Terminate).then_some(Ending::Terminated),
            };
            if let Some(ending) = reason {
                // If the launcher has just gone, the pipes will say so.
                self.lifeline.write_all(&[TERMINATE]).ok();
                cut_short = Some((ending, Instant::now()));
            }
        }

        watcher.has_ended();
        if let Some((ending, _)) = cut_short {
            return Ok(ending);
        }
        let mut code = [0];
        self.lifeline
            .read_exact(&mut code)
            .map_err(|_| io::Error::other("the sandbox was killed from outside"))?;
        self.placed.iter().try_for_each(|(_, stage)| stage.check())?;
        Ok(Ending::Exited(code[0]))
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // The launcher answers by emptying the jail and then closing its end.
        self.lifeline.shutdown(Shutdown::Write).ok();
        io::copy(&mut self.lifeline, &mut io::sink()).ok();
        if let Some((launcher, _)) = &mut self.placed {
            launcher.wait().ok();
        }
    }
}
