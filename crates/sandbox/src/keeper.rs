//! The caller's side of the keeper: the one process from which all jails are forked, and which holds the overlays.
//!
//! Its files are reached from here as `/proc/PID/root/PATH`. A jail cannot mount from there, and git resolves
//! such a path to the wrong place, so both are in the keeper's namespaces and use `PATH`.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::thread::move_into_link_name_space;

use crate::launcher::keeper::{ARGUMENT, MEMORY, OVERLAYS, Overlay, READY, Wish};
use crate::launcher::{sys, wire};
use crate::{LaunchError, Mount};

static KEEPER: OnceLock<Result<Keeper, String>> = OnceLock::new();

/// How many jails may be built ahead, each for another set of mounts.
const MAX_SPARES: usize = 3;

/// It ends with this process, which holds the other end of its stdin.
pub(crate) struct Keeper {
    process: Child,
    line: UnixStream,
    spares: Mutex<Vec<(Vec<Mount>, Shell)>>,
}

/// A jail that has its first mounts, and waits for the rest of its orders.
pub(crate) struct Shell {
    pub(crate) lifeline: UnixStream,
    /// Its stdout and stderr.
    pub(crate) output: [OwnedFd; 2],
}

impl Keeper {
    pub(crate) fn get(executable: &Path) -> Result<&'static Self, LaunchError> {
        let keeper = KEEPER.get_or_init(|| Self::start(executable).map_err(|error| error.to_string()));
        let keeper = keeper.as_ref().map_err(|reason| LaunchError::Unavailable(reason.clone()))?;
        match keeper.reach(MEMORY).exists() {
            true => Ok(keeper),
            false => Err(io::Error::other("the sandbox was killed from outside").into()),
        }
    }

    fn start(executable: &Path) -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        let process = (Command::new(executable).arg(ARGUMENT).env_clear().current_dir("/").process_group(0))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        await_ready(&line)?;
        Ok(Self { process, line, spares: Mutex::default() })
    }

    /// One that was built ahead with exactly these mounts, or else a new one.
    pub(crate) fn shell(&self, mounts: &[Mount]) -> io::Result<Shell> {
        let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = spares.iter().position(|(has, _)| has == mounts).map(|place| spares.remove(place).1);
        drop(spares);
        spare.map_or_else(|| self.fork(mounts), Ok)
    }

    /// Has the next such jail built while this one works.
    pub(crate) fn build_ahead(&self, mounts: Vec<Mount>) -> io::Result<()> {
        let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        if spares.iter().all(|(has, _)| *has != mounts) {
            let shell = self.fork(&mounts)?;
            spares.insert(0, (mounts, shell));
            spares.truncate(MAX_SPARES);
        }
        Ok(())
    }

    fn fork(&self, mounts: &[Mount]) -> io::Result<Shell> {
        let (lifeline, theirs) = UnixStream::pair()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        wire::send(
            &self.line,
            Wish::Jail as u8,
            &[theirs.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()],
        )?;
        drop(theirs);
        // If it has failed already, its report says why.
        wire::write(&lifeline, &mounts).ok();
        Ok(Shell { lifeline, output: [stdout.into(), stderr.into()] })
    }

    /// Where overlays may be mounted. Removing the directory that one is mounted on unmounts it everywhere.
    pub(crate) fn overlays(&self) -> PathBuf {
        self.reach(OVERLAYS)
    }

    /// Paths in `overlays` are relative to `dir`.
    pub(crate) fn mount(&self, dir: &Path, overlays: &[Overlay]) -> io::Result<()> {
        let (line, theirs) = UnixStream::pair()?;
        wire::send(&self.line, Wish::Overlays as u8, &[theirs.as_fd()])?;
        drop(theirs);
        wire::write(&line, &(as_kept(dir), overlays)).ok();
        await_ready(&line)
    }

    fn reach(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.process.id()).into()
    }
}

fn await_ready(mut line: &UnixStream) -> io::Result<()> {
    let mut first = [0];
    line.read_exact(&mut first)?;
    if first[0] == READY { Ok(()) } else { Err(io::Error::other(wire::reason(line))) }
}

/// A directory in memory that jails can mount from, and that is gone when this process ends.
pub fn memory(executable: &Path) -> Result<PathBuf, LaunchError> {
    Ok(Keeper::get(executable)?.reach(MEMORY))
}

/// The path as the keeper sees it, if it leads through the keeper.
pub(crate) fn as_kept(path: &Path) -> Option<PathBuf> {
    let keeper = KEEPER.get()?.as_ref().ok()?;
    Some(Path::new("/").join(path.strip_prefix(keeper.reach("")).ok()?))
}

/// Like `current_dir`, for a directory that may be in a workspace.
pub fn start_in<'a>(command: &'a mut Command, dir: &Path) -> &'a mut Command {
    let (Some(inner), Some(Ok(keeper))) = (as_kept(dir), KEEPER.get()) else {
        return command.current_dir(dir);
    };
    let inner = CString::new(inner.into_os_string().into_encoded_bytes());
    let open = |kind| File::open(format!("/proc/{}/ns/{kind}", keeper.process.id())).ok();
    let way = open("user").zip(open("mnt")).zip(inner.ok());
    sys::before_exec(command, move || {
        let ((user, mounts), inner) = way.as_ref().ok_or(rustix::io::Errno::NOENT)?;
        [user, mounts].iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?;
        Ok(rustix::process::chdir(&**inner)?)
    })
}
