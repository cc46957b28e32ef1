//! Changes of a file's mode and times, which Landlock would allow anywhere.

use std::io;

use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, chmod, utimensat};

use super::warden::{Call, Verdict};
use crate::launcher::renames::path_at;

pub(super) fn change(call: &Call, number: libc::c_long) -> io::Result<Verdict> {
    let [a, b, c, d, ..] = call.args;
    let named = |dir, address| path_at(call.thread, &call.memory()?, (dir, address));
    let (path, mode) = match number {
        libc::SYS_utimensat => {
            let flags = AtFlags::from_bits_retain(d as u32);
            let is_unnamed = b == 0 || flags.contains(AtFlags::EMPTY_PATH) && call.read(b, 1)? == [0];
            let keeps_link = !is_unnamed && flags.contains(AtFlags::SYMLINK_NOFOLLOW);
            let path = if is_unnamed { call.descriptor(a) } else { named(a, b)? };
            let (pin, _) =
                call.writable(&path, if keeps_link { OFlags::NOFOLLOW } else { OFlags::empty() })?;
            utimensat(pin, "", &times(call, c)?, AtFlags::EMPTY_PATH)?;
            return Ok(Verdict::Done);
        }
        libc::SYS_fchmod => (call.descriptor(a), b),
        libc::SYS_fchmodat => (named(a, b)?, c),
        _ => (named(libc::AT_FDCWD as u64, a)?, b),
    };
    let (_pin, path) = call.writable(&path, OFlags::empty())?;
    chmod(path, Mode::from_raw_mode(mode as u32))?;
    Ok(Verdict::Done)
}

fn times(call: &Call, address: u64) -> io::Result<Timestamps> {
    let numbers = match address {
        0 => vec![0, UTIME_NOW, 0, UTIME_NOW],
        _ => call.read(address, 32)?.as_chunks().0.iter().map(|bytes| i64::from_ne_bytes(*bytes)).collect(),
    };
    let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
