//! Notices when a process writes too much to its workspace. Files are counted only once the free space has shrunk.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use wavelock_sandbox::{Access, Mount};

use crate::mishap::free_bytes;

const INTERVAL: Duration = Duration::from_millis(100);

/// If less than this fills the disk, the fault is not the step's.
const LEAST: u64 = 1 << 30;

/// For one directory that the process may write to.
struct Gauge {
    dir: PathBuf,
    limit: u64,
    free: u64,
    /// The most that it can have written. Others may have had a part in that.
    at_most: u64,
}

pub(super) struct Disk {
    gauges: Vec<Gauge>,
    limit_mib: Option<u64>,
    /// In seconds since 1970.
    since: i64,
    last_look: Instant,
    passed: Option<u64>,
}

impl Disk {
    pub(super) fn new(mounts: &[Mount], limit_mib: Option<u64>) -> Self {
        // A file's time may lag behind the clock.
        let since = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64 - 1);
        let mut disk = Self { gauges: Vec::new(), limit_mib, since, last_look: Instant::now(), passed: None };
        disk.add(
            0,
            mounts.iter().filter_map(|mount| match mount {
                Mount::Bind { source, access: Access::Writable, .. } => Some(&**source),
                _ => None,
            }),
        );
        disk
    }

    /// For a directory to which the process may have written already, so that its files are counted at the first look.
    pub(super) fn watch(&mut self, dir: Option<&Path>) {
        self.add(u64::MAX / 2, dir)
    }

    fn add<'a>(&mut self, at_most: u64, dirs: impl IntoIterator<Item = &'a Path>) {
        for (dir, free) in dirs.into_iter().filter_map(|dir| Some((dir, free_bytes(dir)?))) {
            let limit = self.limit_mib.map_or((free / 10 * 9).max(LEAST), |mib| mib.saturating_mul(1 << 20));
            self.gauges.push(Gauge { dir: dir.into(), limit, free, at_most });
        }
    }

    /// The limit that has been passed, in MiB.
    pub(super) fn passed(&mut self) -> Option<u64> {
        if self.last_look.elapsed() > INTERVAL {
            self.look();
        }
        self.passed
    }

    pub(super) fn look(&mut self) {
        for gauge in &mut self.gauges {
            let free = free_bytes(&gauge.dir).unwrap_or(gauge.free);
            gauge.at_most += std::mem::replace(&mut gauge.free, free).saturating_sub(free);
            if gauge.at_most > gauge.limit && self.passed.is_none() {
                gauge.at_most = written(&gauge.dir, self.since);
                self.passed = (gauge.at_most > gauge.limit).then_some(gauge.limit >> 20);
            }
        }
        self.last_look = Instant::now();
    }

    /// Then writes may have failed, whatever the process says of itself.
    pub(super) fn is_full(&self) -> bool {
        self.gauges.iter().any(|gauge| gauge.free < crate::mishap::NO_ROOM)
    }
}

/// The bytes in the files below `root` that have changed since then.
fn written(root: &Path, since: i64) -> u64 {
    let (mut queue, mut bytes) = (vec![root.to_path_buf()], 0);
    while let Some(dir) = queue.pop() {
        for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            queue.extend(found.is_dir().then(|| entry.path()));
            if found.ctime() >= since {
                bytes += found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
            }
        }
    }
    bytes
}
