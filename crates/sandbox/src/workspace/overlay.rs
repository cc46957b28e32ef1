//! Workspaces that are a fresh upper directory over cached layers.
//!
//! From the top: the upper directory, the tracked files that differ from the cached commit, the cached
//! checkout, and what its install made. So nothing that an install did can hide a tracked file, and a file
//! is newer than the install's build exactly if it differs from what was built.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use rustix::fs::{XattrFlags, setxattr};

use super::layer::{Layer, Layers, fresh_dir};
use super::upper::Views;
use super::{Change, Checkout, Workspace, Workspaces, delta, outwait_clock, remove_all, unlock};
use crate::keeper::Keeper;

/// The key of a layer with no install.
const PLAIN: &str = "checkout";

/// How many commits' layers a run keeps at hand, for a step's checks and the steps after it.
const RECENT: usize = 8;

type Sweepers = Arc<Mutex<Vec<JoinHandle<()>>>>;

pub struct Overlays {
    keeper: &'static Keeper,
    layers: Layers,
    scratch: PathBuf,
    source: Arc<dyn Checkout>,
    plain: Mutex<Option<Arc<Layer>>>,
    deltas: Mutex<VecDeque<Arc<Layer>>>,
    sweepers: Sweepers,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Overlays {
    /// Fails if this kernel or file system cannot do it. `scratch` must lie on the layers' file system.
    pub fn open(
        launcher: &Path,
        layers: Layers,
        scratch: PathBuf,
        source: Arc<dyn Checkout>,
    ) -> io::Result<Box<dyn Workspaces>> {
        let (plain, deltas, sweepers) = Default::default();
        fs_err::create_dir_all(scratch.join("empty"))?;
        let keeper = Keeper::get(launcher).map_err(io::Error::other)?;
        let overlays = Self { keeper, layers, scratch, source, plain, deltas, sweepers };
        let trial = Arc::new(Layer::create(&overlays.scratch, "trial", "", None)?);
        // Without these two the mount would succeed, and removing a directory would fail.
        setxattr(&trial.dir, "user.wavelock", b"", XattrFlags::empty())?;
        delta::white_out(&trial.dir.join("files"), Path::new("file"))?;
        fs_err::write(overlays.mount(trial, false)?.root.join("file"), "")?;
        Ok(Box::new(overlays))
    }

    fn plain(&self, commit: &str) -> io::Result<Arc<Layer>> {
        let mut plain = lock(&self.plain);
        if let Some(layer) = &*plain {
            return Ok(layer.clone());
        }
        let key = PLAIN.to_string() + &self.source.supplies(commit)?;
        let turn = self.layers.turn(&key)?;
        turn.lock()?;
        let layer = match self.layers.find(&key, None, |layer| layer.is_near(commit, &*self.source)) {
            Some(layer) => layer,
            None => {
                let layer = self.layers.begin(&key, commit, None)?;
                delta::write_files(&layer, &*self.source)?;
                self.layers.publish(&layer).map(|()| layer)?
            }
        };
        Ok(plain.insert(Arc::new(layer)).clone())
    }

    /// A layer that takes `base` to `commit`.
    fn reach(&self, commit: &str, base: &Arc<Layer>) -> io::Result<Arc<Layer>> {
        if base.commit == commit {
            return Ok(base.clone());
        }
        let mut deltas = lock(&self.deltas);
        let is_on_base = |layer: &Layer| layer.below.as_ref().is_some_and(|below| below.dir == base.dir);
        if let Some(layer) = deltas.iter().find(|layer| layer.commit == commit && is_on_base(layer)) {
            return Ok(layer.clone());
        }
        let layer = Arc::new(Layer::create(&self.scratch, "delta", commit, Some(base.clone()))?);
        delta::write_files(&layer, &*self.source)?;
        deltas.push_front(layer.clone());
        deltas.truncate(RECENT);
        Ok(layer)
    }

    fn mount(&self, layer: Arc<Layer>, has_home: bool) -> io::Result<Overlay> {
        let (dir, place) =
            (fresh_dir(&self.scratch, "workspace")?, fresh_dir(&self.keeper.overlays(), "workspace")?);
        // Links with plain names spare us the escaping of paths in mount options.
        let link = |to: &Path, name: &str| fs_err::os::unix::fs::symlink(to, place.join(name));
        link(&dir, "own").and(link(&self.scratch.join("empty"), "empty"))?;
        layer.stack().enumerate().try_for_each(|(depth, layer)| link(&layer.dir, &depth.to_string()))?;
        let lower = |parts: &[&str]| {
            let all = parts.iter().flat_map(|part| layer.stack().enumerate().map(move |layer| (layer, part)));
            let present = all.filter(|((_, layer), part)| layer.dir.join(part).exists());
            format!(
                "lowerdir={}empty",
                present.map(|((depth, _), part)| format!("{depth}/{part}:")).collect::<String>()
            )
        };
        let mut overlays = vec![["tracked".into(), lower(&["files"])]];
        for (name, parts) in [("tree", &["files", "made"][..]), ("home", &["home"])]
            .into_iter()
            .take(1 + usize::from(has_home))
        {
            ["upper", "work"]
                .iter()
                .try_for_each(|part| fs_err::create_dir(dir.join(format!("{name}.{part}"))))?;
            overlays.push([
                name.into(),
                format!("volatile,upperdir=own/{name}.upper,workdir=own/{name}.work,{}", lower(parts)),
            ]);
        }
        overlays.iter().try_for_each(|[name, _]| fs_err::create_dir(place.join(name)))?;
        let mounted = Mounted(place.clone());
        self.keeper
            .mount(&place, &overlays)
            .map_err(|error| io::Error::other(format!("cannot mount the workspace: {error}")))?;
        // The kernel gives these no permissions, so after a crash `rm -r` could not empty the cache.
        for name in ["tree.work", "home.work"] {
            unlock(&dir.join(name)).ok();
        }
        Ok(Overlay {
            root: place.join("tree"),
            home: has_home.then(|| place.join("home")),
            index: layer.dir.join("index"),
            mounted: Some(mounted),
            dir,
            layer,
            source: self.source.clone(),
            sweepers: self.sweepers.clone(),
        })
    }
}

impl Workspaces for Overlays {
    fn kind(&self) -> &'static str {
        "overlay"
    }

    fn writable(&self, commit: &str) -> io::Result<Box<dyn Workspace>> {
        Ok(Box::new(self.mount(self.reach(commit, &self.plain(commit)?)?, false)?))
    }

    fn read_only(&self, commit: &str) -> io::Result<Box<dyn Workspace>> {
        self.writable(commit)
    }

    fn installed(&self, commit: &str, install: &Arc<Layer>) -> io::Result<Box<dyn Workspace>> {
        if !install.dir.join("files").exists() {
            delta::write_files(install, &*self.source)?;
        }
        Ok(Box::new(self.mount(self.reach(commit, install)?, true)?))
    }
}

impl Drop for Overlays {
    fn drop(&mut self) {
        lock(&self.sweepers).drain(..).for_each(|sweeper| drop(sweeper.join()));
    }
}

/// The directory that holds a workspace's mounts.
struct Mounted(PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        let unmount = |name: &&str| {
            std::fs::remove_dir(self.0.join(name))
                .map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |()| true)
        };
        if ["tree", "tracked", "home"].iter().all(unmount) {
            remove_all(&self.0).ok();
        }
    }
}

struct Overlay {
    dir: PathBuf,
    root: PathBuf,
    home: Option<PathBuf>,
    index: PathBuf,
    mounted: Option<Mounted>,
    layer: Arc<Layer>,
    source: Arc<dyn Checkout>,
    sweepers: Sweepers,
}

impl Workspace for Overlay {
    fn root(&self) -> &Path {
        &self.root
    }

    fn index(&self) -> &Path {
        &self.index
    }

    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    fn changes(&mut self) -> io::Result<Vec<Change>> {
        let (upper, tracked) = (self.dir.join("tree.upper"), self.root.with_file_name("tracked"));
        Views { merged: &self.root, upper: &upper, tracked: &tracked }.changes()
    }

    fn keep(&mut self, install: &Layer, altered: &[PathBuf]) -> io::Result<()> {
        self.mounted = None;
        fs_err::rename(self.dir.join("tree.upper"), install.dir.join("made"))?;
        fs_err::rename(self.dir.join("home.upper"), install.dir.join("home"))?;
        outwait_clock(&self.dir.join("clock"))?;
        let files = self.layer.dir.join("files");
        // Git would leave alone a file that is as it should be.
        altered.iter().try_for_each(|path| remove_all(&files.join(path)))?;
        self.source.write(&self.layer.commit, altered, &files, &self.index)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        let (mounted, layer, dir) = (self.mounted.take(), self.layer.clone(), self.dir.clone());
        let mut sweepers = lock(&self.sweepers);
        sweepers.retain(|sweeper| !sweeper.is_finished());
        sweepers.push(std::thread::spawn(move || {
            drop((mounted, layer));
            // What cannot be removed now goes with the run's scratch directory.
            remove_all(&dir).ok();
        }));
    }
}
