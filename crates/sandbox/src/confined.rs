//! The caller's side of a confined process.

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::launcher::{self, Report};
use crate::{Jail, Stop};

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
    launcher: Option<Child>,
    lifeline: UnixStream,
    pub listeners: Vec<TcpListener>,
}

impl Confined {
    /// `executable` must call [`launcher::run_if_asked`] first thing in `main`.
    pub fn spawn(executable: &Path, jail: &Jail) -> Result<Self, LaunchError> {
        let (lifeline, theirs) = UnixStream::pair()?;
        let launcher = Command::new(executable)
            .arg(launcher::ARGUMENT)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut confined = Self { launcher: Some(launcher), lifeline, listeners: Vec::new() };
        let order = postcard::to_stdvec(jail).map_err(io::Error::other)?;
        confined.lifeline.write_all(&(order.len() as u64).to_ne_bytes())?;
        confined.lifeline.write_all(&order)?;
        confined.await_start()?;
        Ok(confined)
    }

    fn await_start(&mut self) -> Result<(), LaunchError> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(launcher::MAX_PORTS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut report = [0];
        retry_on_intr(|| {
            recvmsg(
                &self.lifeline,
                &mut [IoSliceMut::new(&mut report)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        })
        .map_err(io::Error::from)?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(sockets) = message {
                self.listeners.extend(sockets.map(TcpListener::from));
            }
        }
        if report[0] == Report::Started as u8 {
            return Ok(());
        }
        let reason = io::read_to_string(&self.lifeline)?;
        Err(if report[0] == Report::Unavailable as u8 {
            LaunchError::Unavailable(reason)
        } else {
            LaunchError::Failed(reason)
        })
    }

    /// Feeds the watcher until the process ends. By then everything that it started is dead too.
    pub fn supervise(
        mut self,
        timeout: Duration,
        stop: &Stop,
        watcher: &mut dyn Watcher,
    ) -> io::Result<Ending> {
        let launcher = self.launcher.as_mut().expect("present until dropped");
        let pipes = [launcher.stdout.take().map(OwnedFd::from), launcher.stderr.take().map(OwnedFd::from)];
        let mut open: Vec<_> =
            [Stream::Stdout, Stream::Stderr].into_iter().zip(pipes.into_iter().flatten()).collect();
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
                self.lifeline.write_all(&[launcher::TERMINATE]).ok();
                cut_short = Some((ending, Instant::now()));
            }
        }

        if let Some((ending, _)) = cut_short {
            return Ok(ending);
        }
        let mut code = [0];
        self.lifeline
            .read_exact(&mut code)
            .map_err(|_| io::Error::other("the sandbox was killed from outside"))?;
        Ok(Ending::Exited(code[0]))
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // The launcher answers by emptying the jail and then closing its end.
        self.lifeline.shutdown(Shutdown::Write).ok();
        io::copy(&mut self.lifeline, &mut io::sink()).ok();
        if let Some(mut launcher) = self.launcher.take() {
            // Tearing down the namespaces takes the kernel milliseconds that nobody need wait for.
            std::thread::spawn(move || launcher.wait());
        }
    }
}
