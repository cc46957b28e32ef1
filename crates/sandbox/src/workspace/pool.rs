//! Checkouts that are reused from step to step and from run to run.
//!
//! A slot is a directory with a `tree`, its git `index`, a `manifest` of it, and a `lock`. While the tree
//! is known to be exactly one commit, the file `holds` names that commit. If it only lacks some of that
//! commit's files, `tidied` says which. `supplies` stands for what it has besides.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::copied::Copied;
use super::layer::Layer;
use super::manifest::{Manifest, as_path};
use super::{Change, Checkout, Workspace, Workspaces, remove_all};

/// After a run, no more checkouts are kept than this, nor more than have about 200,000 files in all.
const MAX_SLOTS: usize = 32;
const MAX_INDEX_BYTES: u64 = 16 << 20;

pub struct Pool {
    dir: PathBuf,
    source: Arc<dyn Checkout>,
    /// Held while a shared slot is found or made, so that parallel readers end up in the same one.
    sharing: Mutex<()>,
}

impl Pool {
    pub fn new(dir: PathBuf, source: Arc<dyn Checkout>) -> Self {
        Self { dir, source, sharing: Mutex::new(()) }
    }

    /// Empties every slot that nobody is using.
    pub fn clear(dir: &Path) -> io::Result<()> {
        Self::trim(dir, 0)
    }

    fn trim(dir: &Path, kept: usize) -> io::Result<()> {
        for dir in
            slot_dirs(dir).skip(kept).take_while(|dir| dir.exists()).filter(|dir| dir.join("tree").exists())
        {
            Slot::lock(dir, File::try_lock)?.map_or(Ok(()), |slot| slot.empty())?;
        }
        Ok(())
    }

    fn holding(&self, commit: &str, lock: Lock) -> io::Result<Option<Slot>> {
        let supplies = self.source.supplies(commit)?;
        let holds = |dir: &Path| note(dir, "holds") == commit && note(dir, "supplies") == supplies;
        for dir in slot_dirs(&self.dir).take_while(|dir| dir.exists()).filter(|dir| holds(dir)) {
            let is_ready =
                |slot: &Slot| holds(&slot.dir) && slot.tree.is_dir() && self.source.is_sound(&slot.index);
            if let Some(slot) = Slot::lock(dir, lock)?.filter(is_ready) {
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }

    fn check_out(&self, commit: &str) -> io::Result<(Slot, Manifest)> {
        let free = slot_dirs(&self.dir).find_map(|dir| Slot::lock(dir, File::try_lock).transpose());
        let slot = free.expect("the slots never run out")?;
        let supplies = self.source.supplies(commit)?;
        let is_fit = note(&slot.dir, "supplies") == supplies && self.source.is_sound(&slot.index);
        let reusable =
            slot.manifest().ok().filter(|_| is_fit).zip(slot.tidied()).and_then(|(manifest, tidied)| {
                let changed = self.source.differences(&tidied.commit, commit).ok()?;
                // Attributes change how files are written that are the same in both commits.
                let is_whole =
                    slot.tree.is_dir() && !changed.iter().any(|path| path.ends_with(".gitattributes"));
                is_whole.then_some((manifest, changed, tidied))
            });
        // With these gone, a checkout that is cut short is thrown away.
        ["holds", "tidied", "manifest"].iter().try_for_each(|name| slot.forget(name))?;
        if reusable.is_none() {
            slot.empty()?;
            fs_err::create_dir(&slot.tree)?;
            fs_err::write(slot.dir.join("supplies"), supplies)?;
        }
        // A Mac's disk finds a file under any spelling of its name, so only a listing tells which one it has.
        let reusable = reusable.filter(|_| !cfg!(target_os = "macos"));
        let is_patched = match &reusable {
            Some((_, changed, tidied))
                if tidied.missing.iter().all(|path| changed.binary_search(&as_path(path).into()).is_ok()) =>
            {
                self.source.patch(&tidied.commit, commit, &slot.tree, &slot.index)?
            }
            _ => false,
        };
        if !is_patched {
            self.source.checkout(commit, &slot.tree, &slot.index, slot.lock.try_clone()?)?;
        }
        let manifest = match reusable {
            Some((mut manifest, changed, Tidied { missing, .. })) => {
                let changed = changed.iter().map(|path| path.as_os_str().as_encoded_bytes());
                manifest.refresh(&slot.tree, changed.chain(missing.iter().map(Vec::as_slice)));
                manifest
            }
            None => Manifest::scan(&slot.tree)?,
        };
        fs_err::write(slot.dir.join("manifest"), postcard::to_stdvec(&manifest).map_err(io::Error::other)?)?;
        manifest.outwait_clock(&slot.dir.join("clock"))?;
        Ok((slot, manifest))
    }

    fn lease(&self, commit: &str) -> io::Result<Lease> {
        let ready =
            self.holding(commit, File::try_lock)?.and_then(|slot| Some((slot.manifest().ok()?, slot)));
        let (slot, manifest) = match ready {
            Some((manifest, slot)) => (slot, manifest),
            None => self.check_out(commit)?,
        };
        slot.unmark()?;
        Ok(Lease { slot, commit: commit.into(), manifest, scanned: None })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let each = self.dir.join("0/index").metadata().map_or(1, |index| index.len().max(1));
        Self::trim(&self.dir, ((MAX_INDEX_BYTES / each) as usize).clamp(2, MAX_SLOTS)).ok();
    }
}

impl Workspaces for Pool {
    fn kind(&self) -> &'static str {
        "pool"
    }

    fn writable(&self, commit: &str) -> io::Result<Box<dyn Workspace>> {
        Ok(Box::new(self.lease(commit)?))
    }

    fn installed(&self, commit: &str, install: &Arc<Layer>) -> io::Result<Box<dyn Workspace>> {
        Ok(Box::new(Copied::new(self.lease(commit)?, install, &*self.source)?))
    }

    fn read_only(&self, commit: &str) -> io::Result<Box<dyn Workspace>> {
        let _turn = self.sharing.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if let Some(slot) = self.holding(commit, File::try_lock_shared)? {
                return Ok(Box::new(slot));
            }
            self.check_out(commit)?.0.mark(commit)?;
        }
    }
}

fn note(slot: &Path, name: &str) -> String {
    std::fs::read_to_string(slot.join(name)).unwrap_or_default()
}

fn slot_dirs(pool: &Path) -> impl Iterator<Item = PathBuf> {
    (0u32..).map(move |number| pool.join(number.to_string()))
}

#[derive(Serialize, Deserialize)]
struct Tidied {
    commit: String,
    missing: Vec<Vec<u8>>,
}

type Lock = fn(&File) -> Result<(), TryLockError>;

struct Slot {
    dir: PathBuf,
    tree: PathBuf,
    index: PathBuf,
    lock: File,
}

impl Slot {
    fn lock(dir: PathBuf, how: Lock) -> io::Result<Option<Self>> {
        fs_err::create_dir_all(&dir)?;
        let lock = fs_err::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(dir.join("lock"))?
            .into_file();
        match how(&lock) {
            Ok(()) => Ok(Some(Self { tree: dir.join("tree"), index: dir.join("index"), dir, lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn manifest(&self) -> io::Result<Manifest> {
        postcard::from_bytes(&fs_err::read(self.dir.join("manifest"))?).map_err(io::Error::other)
    }

    fn tidied(&self) -> Option<Tidied> {
        match std::fs::read_to_string(self.dir.join("holds")) {
            Ok(commit) => Some(Tidied { commit, missing: Vec::new() }),
            Err(_) => postcard::from_bytes(&std::fs::read(self.dir.join("tidied")).ok()?).ok(),
        }
    }

    fn mark(&self, commit: &str) -> io::Result<()> {
        match note(&self.dir, "held") == commit {
            true => fs_err::rename(self.dir.join("held"), self.dir.join("holds")),
            false => fs_err::write(self.dir.join("holds"), commit),
        }
    }

    /// The note is put aside, since making a file for each step costs more than renaming one.
    fn unmark(&self) -> io::Result<()> {
        match fs_err::rename(self.dir.join("holds"), self.dir.join("held")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed,
        }
    }

    fn forget(&self, name: &str) -> io::Result<()> {
        remove_all(&self.dir.join(name))
    }

    fn empty(&self) -> io::Result<()> {
        ["holds", "tidied", "manifest", "index", "index.lock", "tree", "home"]
            .iter()
            .try_for_each(|name| self.forget(name))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Closing is not enough: a child between `fork` and `exec` holds a copy of the descriptor.
        self.lock.unlock().ok();
    }
}

impl Workspace for Slot {
    fn root(&self) -> &Path {
        &self.tree
    }

    fn index(&self) -> &Path {
        &self.index
    }

    fn changes(&mut self) -> io::Result<Vec<Change>> {
        Ok(Vec::new())
    }
}

pub(super) struct Lease {
    slot: Slot,
    pub(super) commit: String,
    pub(super) manifest: Manifest,
    scanned: Option<Manifest>,
}

impl Lease {
    /// Once the cache has been deleted, the same path may be another's slot.
    pub(super) fn ensure_ours(&self) -> io::Result<()> {
        let is_gone = self.slot.lock.metadata()?.nlink() == 0;
        if is_gone { Err(io::Error::other("the cache was deleted")) } else { Ok(()) }
    }

    fn tidy(&mut self) -> io::Result<()> {
        self.ensure_ours()?;
        let now = self.scanned.take().map_or_else(|| Manifest::scan(&self.slot.tree), Ok)?;
        let missing = self.manifest.remove_strays(&now, &self.slot.tree)?;
        if missing.is_empty() {
            return self.slot.mark(&self.commit);
        }
        let tidied = postcard::to_stdvec(&Tidied { commit: self.commit.clone(), missing });
        fs_err::write(self.slot.dir.join("tidied"), tidied.map_err(io::Error::other)?)
    }
}

impl Workspace for Lease {
    fn root(&self) -> &Path {
        &self.slot.tree
    }

    fn index(&self) -> &Path {
        &self.slot.index
    }

    fn changes(&mut self) -> io::Result<Vec<Change>> {
        self.ensure_ours()?;
        Ok(self.manifest.changes(self.scanned.insert(Manifest::scan(&self.slot.tree)?)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If this fails the slot stays unmarked, and its next user starts it afresh.
        self.tidy().ok();
    }
}
