//! Answers the calls that wait for a judgement.
//!
//! Another thread of the caller could change its memory or descriptors after we have looked. So a call is passed on
//! to the kernel only on the strength of its numbers. Any other is carried out here, on our own copy.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::sockets::Sockets;
use super::{attributes, family, filter};
use crate::launcher::sys;
use crate::placed::Placed;

pub(super) enum Verdict {
    Done,
    PassedOn,
    Answered,
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) calls: &'a OwnedFd,
    pub(super) placed: &'a Placed,
    pub(super) id: u64,
    pub(super) thread: u32,
    pub(super) args: [u64; 6],
}

pub(super) fn serve(calls: &OwnedFd, placed: &Placed) {
    let sockets = &Sockets::default();
    thread::scope(|scope| {
        loop {
            let libc::seccomp_notif { id, pid, data, .. } = match sys::next_call(calls) {
                Ok(call) => call,
                // The caller was interrupted or killed.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => continue,
                Err(_) => return,
            };
            let call = Call { calls, placed, id, thread: pid, args: data.args };
            call.answer(match data.nr.into() {
                libc::SYS_socket => sockets.create(&call),
                libc::SYS_listen => sockets.listen(&call),
                // It may wait for a server that is itself waiting for us.
                libc::SYS_connect => (thread::Builder::new())
                    .spawn_scoped(scope, move || call.answer(sockets.connect(&call)))
                    .map(|_| Verdict::Answered),
                libc::SYS_setsid | libc::SYS_setpgid => family::regroup(),
                number if filter::AIMED.contains(&number) => family::aim(data.args[0] as i32),
                number => attributes::change(&call, number),
            });
        }
    })
}

impl Call<'_> {
    fn answer(&self, verdict: io::Result<Verdict>) {
        match verdict {
            Ok(Verdict::Answered) => {}
            Ok(verdict) => sys::answer(self.calls, self.id, Ok(matches!(verdict, Verdict::Done))),
            Err(error) => sys::answer(self.calls, self.id, Err(error.raw_os_error().unwrap_or(libc::ENOENT))),
        }
    }

    pub(super) fn memory(&self) -> io::Result<File> {
        File::open(format!("/proc/{}/mem", self.thread))
    }

    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory()?.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    pub(super) fn descriptor(&self, number: u64) -> PathBuf {
        format!("/proc/{}/fd/{}", self.thread, number as i32).into()
    }

    /// Pins the file that a path leads to, if the jail may write there. The new path lasts as long as the pin.
    pub(super) fn writable(&self, path: &Path, flags: OFlags) -> io::Result<(OwnedFd, PathBuf)> {
        let own = path
            .strip_prefix("/proc/self")
            .map(|rest| Path::new(&format!("/proc/{}", self.thread)).join(rest));
        let pin = rustix::fs::open(
            own.as_deref().unwrap_or(path),
            flags | OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let pinned = PathBuf::from(format!("/proc/self/fd/{}", pin.as_raw_fd()));
        let real = fs::read_link(&pinned)?;
        let is_writable = self.placed.writable.iter().any(|dir| real.starts_with(dir));
        if is_writable { Ok((pin, pinned)) } else { Err(Errno::ACCESS.into()) }
    }
}
