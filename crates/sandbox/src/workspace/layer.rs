//! Immutable directories that workspaces start from, and the cache that holds them.
//!
//! A layer has what an install `made` in the workspace, and its `home`. For overlays it also has the tracked
//! `files` of its commit, or those that differ from the layer below, and their git `index`. Its `record` is
//! written last. Whoever uses a layer holds a shared lock on its directory.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Checkout, remove_all, unlock};
#[cfg(target_os = "macos")]
use crate::seatbelt::sys::boot;

/// Beyond either, the layers that were used longest ago are removed.
const MAX_BYTES: u64 = 20 << 30;
const MAX_LAYERS: usize = 8;

/// A layer stops serving a commit that differs from its own in more files than this.
const MAX_DRIFT: usize = 1000;

/// How long the kernel may keep a write in memory.
const WRITEBACK: Duration = Duration::from_secs(60);

pub struct Layer {
    pub(super) dir: PathBuf,
    pub commit: String,
    pub(super) below: Option<Arc<Layer>>,
    pub(super) lock: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    commit: String,
    bytes: u64,
    boot: String,
}

impl Layer {
    pub(super) fn create(
        parent: &Path,
        key: &str,
        commit: &str,
        below: Option<Arc<Self>>,
    ) -> io::Result<Self> {
        let dir = fresh_dir(parent, key)?;
        let lock = File::open(&dir)?;
        lock.lock_shared()?;
        Ok(Self { dir, commit: commit.into(), below, lock })
    }

    /// No other layer has had it.
    pub fn name(&self) -> &str {
        self.dir.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A file in which its maker may say more about it.
    pub fn notes(&self) -> PathBuf {
        self.dir.join("notes")
    }

    /// This layer, and those below it.
    pub(super) fn stack(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.below.as_deref())
    }

    /// Whether workspaces for `commit` should start from here. The layer's own commit may have been pruned.
    pub fn is_near(&self, commit: &str, source: &dyn Checkout) -> bool {
        let index = self.dir.join("index");
        if self.dir.join("files").exists() && !source.is_sound(&index) {
            return false;
        }
        self.commit == commit
            || source.differences(&self.commit, commit).is_ok_and(|changed| {
                changed.len() <= MAX_DRIFT && !changed.iter().any(|path| path.ends_with(".gitattributes"))
            })
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if !self.dir.join("record").exists() {
            remove_all(&self.dir).ok();
        }
        // Closing is not enough: a child between `fork` and `exec` holds a copy of the descriptor.
        self.lock.unlock().ok();
    }
}

pub(super) fn fresh_dir(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let dir = parent.join(format!("{prefix}-{:016x}", RandomState::new().hash_one(())));
    fs_err::create_dir_all(&dir)?;
    Ok(dir)
}

/// The layers of one repository, shared by its runs.
pub struct Layers(pub PathBuf);

impl Layers {
    /// The lock to hold while making a layer for `key`, so that others wait for it and do not make their own.
    pub fn turn(&self, key: &str) -> io::Result<File> {
        fs_err::create_dir_all(&self.0)?;
        Ok(fs_err::File::create(self.0.join(format!("{key}.lock")))?.into_file())
    }

    pub fn find(
        &self,
        key: &str,
        below: Option<&Arc<Layer>>,
        suits: impl Fn(&Layer) -> bool,
    ) -> Option<Layer> {
        let prefix = format!("{key}-");
        let is_named =
            |dir: &PathBuf| dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
        self.by_last_use().into_iter().filter(is_named).find_map(|dir| {
            let lock = File::open(&dir).ok().filter(|lock| lock.try_lock_shared().is_ok())?;
            let commit = record(&dir)?.commit;
            let layer = Some(Layer { dir, commit, below: below.cloned(), lock }).filter(&suits)?;
            layer.lock.set_modified(SystemTime::now()).ok();
            Some(layer)
        })
    }

    /// An empty layer, which is removed when dropped unless it has been published.
    pub fn begin(&self, key: &str, commit: &str, below: Option<&Arc<Layer>>) -> io::Result<Layer> {
        let lock = self.turn("all")?;
        lock.lock()?;
        Layer::create(&self.0, key, commit, below.cloned())
    }

    pub fn publish(&self, layer: &Layer) -> io::Result<()> {
        // Go makes its downloads read-only, which would keep `rm -r` from emptying the cache.
        unlock(&layer.dir.join("home")).ok();
        let record = Record { commit: layer.commit.clone(), bytes: size(&layer.dir), boot: boot() };
        fs_err::write(layer.dir.join("record"), postcard::to_stdvec(&record).map_err(io::Error::other)?)?;
        self.trim(MAX_LAYERS, MAX_BYTES)
    }

    /// Removes every layer that nobody is using.
    pub fn clear(&self) -> io::Result<()> {
        self.trim(0, 0)
    }

    fn trim(&self, mut layers: usize, mut bytes: u64) -> io::Result<()> {
        let lock = self.turn("all")?;
        lock.lock()?;
        for dir in self.by_last_use() {
            let size = record(&dir).map(|record| record.bytes);
            let fits = size.is_some_and(|size| layers > 0 && size <= bytes);
            if let Some(_unused) = File::open(&dir).ok().filter(|lock| !fits && lock.try_lock().is_ok()) {
                let name = dir.file_name().unwrap_or_default().to_string_lossy();
                let turn = self.0.join(format!("{}.lock", name.split('-').next().unwrap_or_default()));
                [dir.join("record"), dir.clone(), turn].iter().try_for_each(|path| remove_all(path))?;
            } else {
                (layers, bytes) = (layers.saturating_sub(1), bytes.saturating_sub(size.unwrap_or(0)));
            }
        }
        Ok(())
    }

    fn by_last_use(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut dirs: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(modified(dir)));
        dirs
    }
}

/// Nothing is synced, so after a restart a layer counts only if it was still in use once it was surely on disk.
fn record(dir: &Path) -> Option<Record> {
    let record: Record = postcard::from_bytes(&std::fs::read(dir.join("record")).ok()?).ok()?;
    (record.boot == boot() || modified(dir)? > modified(&dir.join("record"))? + WRITEBACK).then_some(record)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

#[cfg(target_os = "linux")]
fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

fn size(dir: &Path) -> u64 {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let found = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry)));
    found
        .map(|(found, entry)| found.blocks() * 512 + if found.is_dir() { size(&entry.path()) } else { 0 })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(layers: &Layers, key: &str, age: u64) -> Layer {
        let layer = layers.begin(key, "commit", None).unwrap();
        fs_err::write(layer.dir.join("content"), [1; 100_000]).unwrap();
        layers.publish(&layer).unwrap();
        layer.lock.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        layer
    }

    #[test]
    fn the_cache_keeps_what_is_in_use_and_what_was_used_last() {
        let dir = tempfile::tempdir().unwrap();
        let layers = Layers(dir.path().into());
        let held = published(&layers, "held", 100);
        (0..10).for_each(|number| drop(published(&layers, &format!("k{number}"), 50 - number)));
        let kept = || layers.by_last_use().len();
        assert_eq!(kept(), MAX_LAYERS + 1);
        assert!(layers.find("k0", None, |_| true).is_none() && layers.find("k2", None, |_| true).is_some());
        layers.trim(MAX_LAYERS, 150_000).unwrap();
        assert!(kept() == 2 && layers.find("k2", None, |_| true).is_some());
        layers.clear().unwrap();
        assert_eq!(layers.by_last_use(), std::slice::from_ref(&held.dir));
    }

    #[test]
    fn a_layer_that_is_unfinished_or_may_not_have_reached_the_disk_is_not_used() {
        let dir = tempfile::tempdir().unwrap();
        let layers = Layers(dir.path().into());
        let layer = layers.begin("key", "commit", None).unwrap();
        assert!(layers.find("key", None, |_| true).is_none());
        let record = Record { commit: "commit".into(), bytes: 0, boot: "an earlier one".into() };
        fs_err::write(layer.dir.join("record"), postcard::to_stdvec(&record).unwrap()).unwrap();
        assert!(layers.find("key", None, |_| true).is_none());
        layer.lock.set_modified(SystemTime::now() + 2 * WRITEBACK).unwrap();
        assert!(layers.find("key", None, |_| true).is_some());
    }
}
