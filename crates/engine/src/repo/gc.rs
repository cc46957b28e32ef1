//! Lives with `git gc --prune=now`, which deletes what we have written and not yet pinned.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Repo;

/// The inode and time of `packed-refs`, which each collection writes anew before it does anything else.
pub(super) type Stamp = Option<(u64, i64, i64)>;

/// Nothing that a later stamp could equal, if a collection is under way.
pub(super) fn stamp(common_dir: &Path) -> Stamp {
    let found = common_dir.join("packed-refs").metadata();
    let stamp = found.map_or((0, 0, 0), |found| (found.ino(), found.ctime(), found.ctime_nsec()));
    (!is_pruning(common_dir)).then_some(stamp)
}

/// Git's own collections spare what is new, so nothing waits for them.
fn is_pruning(common_dir: &Path) -> bool {
    let holder = std::fs::read_to_string(common_dir.join("gc.pid")).unwrap_or_default();
    let pid = holder.split(' ').next().and_then(|pid| pid.parse::<u32>().ok());
    let command = pid.and_then(|pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    command.is_some_and(|command| command.contains("gc\0") && command.contains("\0--prune"))
}

impl Repo {
    /// Whether a collection has run since then. If so, it has ended when this returns.
    fn was_collected(&self, since: Stamp) -> bool {
        while is_pruning(&self.common_dir) {
            std::thread::sleep(Duration::from_millis(20));
        }
        since.is_none() || stamp(&self.common_dir) != since
    }

    /// Calls `write` again if it fails while git collects. It must pin what it makes.
    pub(crate) fn despite_gc<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 0..5 {
            let before = stamp(&self.common_dir);
            match write() {
                Err(_) if self.was_collected(before) => {}
                written => return written,
            }
        }
        write()
    }

    /// A collection that starts from now on sees the pin. One that started earlier may have broken its commit.
    pub(super) fn ensure_whole(&self, pin: &str, commit: &str) -> Result<()> {
        if !self.was_collected(self.opened) {
            return Ok(());
        }
        let walk = [
            "rev-list",
            "--objects",
            "--quiet",
            "--missing=allow-promisor",
            commit,
            "--not",
            "--branches",
            "--remotes",
        ];
        if self.git.run(walk).bytes().is_err() {
            // Git would stumble over it from now on.
            self.git.run(["update-ref", "-d", pin]).bytes()?;
            bail!("`git gc --prune` deleted new objects before they could be kept; try again");
        }
        Ok(())
    }
}
