//! The jail's processes: all that are below this one. They are in sessions of their own, and so are their groups.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};

use super::warden::Verdict;
use crate::survey::entries;

static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// The parent and the group of a process or thread.
fn relations(process: i32) -> Option<(i32, i32)> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // Its name comes before, and may hold any bytes.
    let mut fields =
        str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace().skip(1);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub(super) fn is_ours(process: i32) -> bool {
    // A process gets a new parent if its own dies while we look.
    (0..2).any(|_| {
        let ancestors = std::iter::successors(Some(process), |&process| Some(relations(process)?.0));
        ancestors.skip(1).any(|ancestor| ancestor as u32 == std::process::id())
    })
}

fn groups() -> BTreeSet<i32> {
    let all = entries(Path::new("/proc")).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|&process| is_ours(process)).filter_map(|process| Some(relations(process)?.1)).collect()
}

/// By group, which no `fork` can outrun.
pub(super) fn signal_all(signal: Signal) {
    IS_ENDING.fetch_or(signal == Signal::KILL, Ordering::SeqCst);
    for group in groups().into_iter().filter_map(Pid::from_raw) {
        kill_process_group(group, signal).ok();
    }
}

/// Once they are being killed, none may leave its group.
pub(super) fn regroup() -> io::Result<Verdict> {
    if IS_ENDING.load(Ordering::SeqCst) { Err(Errno::PERM.into()) } else { Ok(Verdict::PassedOn) }
}

/// No other process exists for them. A negative number is a group.
pub(super) fn aim(target: i32) -> io::Result<Verdict> {
    let is_within = if target < -1 { groups().contains(&target.wrapping_neg()) } else { is_ours(target) };
    if is_within { Ok(Verdict::PassedOn) } else { Err(Errno::SRCH.into()) }
}
