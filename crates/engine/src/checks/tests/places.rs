//! Limits how many suites run at once, across all of a project's runs.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Result, ensure};
use wavelock_core::event::Activity;

use super::memory::shared_dir;
use crate::checks::{Bench, Stopped};

const POLL: Duration = Duration::from_millis(25);

/// The place is held until the file is dropped. Its holder must wait for no other suite.
pub(super) fn take(bench: &Bench) -> Result<File> {
    // Most runners use several cores, and a base runs beside its change.
    let by_cores = || std::thread::available_parallelism().map_or(0, |cores| cores.get() / 4).max(2);
    let (count, dir) =
        (bench.workshop.plan.max_checks.unwrap_or_else(by_cores), shared_dir(bench.workshop, "places")?);
    let mut notice = Some(format!("a suite waits its turn: `runtime.max_checks` is {count}"));
    loop {
        for number in 0..count {
            let place = File::create(dir.join(number.to_string()))?;
            match place.try_lock() {
                Ok(()) => return Ok(place),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        ensure!(!bench.stop.is_raised(), Stopped);
        notice.take().into_iter().for_each(|notice| (bench.reporter)(Activity::Notice(notice)));
        std::thread::sleep(POLL);
    }
}
