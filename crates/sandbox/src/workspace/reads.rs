//! Finds out which of a workspace's files a process opens.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::{Errno, Result};

/// Those of `files` that were opened while `work` ran. All of them, if the kernel's limits leave that unknown.
pub fn opened_during<T>(
    root: &Path,
    mut files: BTreeSet<PathBuf>,
    work: impl FnOnce() -> T,
) -> (T, BTreeSet<PathBuf>) {
    let watch = Watch::new(root, &files);
    let (working, done) = mpsc::channel();
    let (result, opened) = std::thread::scope(|scope| {
        let listener = scope.spawn(move || watch?.listen(&done));
        let result = work();
        drop(working);
        (result, listener.join())
    });
    if let Ok(Ok(opened)) = opened {
        files.retain(|file| opened.contains(file));
    }
    (result, files)
}

struct Watch {
    events: OwnedFd,
    dirs: BTreeMap<i32, PathBuf>,
}

impl Watch {
    fn new(root: &Path, files: &BTreeSet<PathBuf>) -> Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut dirs = BTreeMap::new();
        for dir in files.iter().filter_map(|file| file.parent()).collect::<BTreeSet<_>>() {
            dirs.insert(inotify::add_watch(&events, root.join(dir), WatchFlags::OPEN)?, dir.into());
        }
        Ok(Self { events, dirs })
    }

    fn listen(&self, done: &Receiver<()>) -> Result<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 1 << 16];
        let mut reader = Reader::new(&self.events, &mut buffer);
        let (mut opened, mut is_working) = (BTreeSet::new(), true);
        loop {
            match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    return Err(Errno::OVERFLOW);
                }
                Ok(event) => {
                    let place = self.dirs.get(&event.wd()).zip(event.file_name());
                    opened.extend(place.map(|(dir, name)| dir.join(OsStr::from_bytes(name.to_bytes()))));
                }
                Err(Errno::AGAIN) if is_working => {
                    is_working =
                        done.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout);
                }
                Err(Errno::AGAIN) => return Ok(opened),
                Err(error) => return Err(error),
            }
        }
    }
}
