//! Runs a project's install once, and gives each workspace a private copy of the result.

mod basis;
mod errand;
mod ignored;
mod inputs;
mod install;
mod rehearsal;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_core::Digest;
use wavelock_core::setup::Setup;
use wavelock_sandbox::HostView;
use wavelock_sandbox::workspace::{Layer, Layers, Overlays, Pool, Workspaces};

pub(crate) use self::ignored::IgnoredFiles;
pub(crate) use self::inputs::package_files;
use self::install::Failures;
pub(crate) use self::install::Installer;
pub use self::rehearsal::{Obstacle, Rehearsal};
use crate::Engine;
use crate::refusal::refuse;
use crate::registries::Registries;
use crate::repo::plumbing::Plumbing;
use crate::scratch::Scratch;

/// The size of git's index from which an overlay is faster than a scan of a checkout: about 1,000 files.
const LARGE_INDEX: u64 = 80_000;

pub(crate) struct Dependencies {
    pub(crate) ignored_files: IgnoredFiles,
    /// What an install depends on outside the project's files.
    identity: String,
    layers: Layers,
    /// The install of the run's starting commit.
    starting: Mutex<Option<Arc<Layer>>>,
    failures: Failures,
}

impl Dependencies {
    pub(crate) fn new(
        engine: &Engine,
        setup: &Setup,
        view: &HostView,
        registries: &Registries,
    ) -> Result<Self> {
        let identity = setup.command.as_ref().map(|command| {
            // An install holds absolute paths, which without mounts are not the project's.
            let place = if engine.host.sandbox.has_mounts() { &engine.repo.root } else { &engine.host.cache };
            format!("{command}\0{}\0{}", place.display(), inputs::toolchains(&engine.host, view))
        });
        Ok(Self {
            ignored_files: IgnoredFiles::read(&engine.repo, &setup.ignored_files)?
                .without(&registries.secrets()),
            identity: identity.unwrap_or_default(),
            layers: engine.layers()?,
            starting: Mutex::default(),
            failures: Mutex::default(),
        })
    }

    pub(crate) fn fingerprint(&self) -> Digest {
        Digest::of(format!("{}\0{}", self.identity, self.ignored_files.fingerprint()))
    }
}

/// Ignore rules for what installs make, in case the project has none.
pub(crate) fn excludes(setup: &Setup) -> &'static str {
    match &setup.command {
        Some(command) if command.contains("cargo ") => "\nnode_modules/\n.venv/\n*.egg-info/\n/target/\n",
        Some(_) => "\nnode_modules/\n.venv/\n*.egg-info/\n",
        None => "",
    }
}

/// `HOME` is a mount of its own, to which nothing can be linked. Left to itself, pnpm would then keep its store
/// in the project, and uv would warn.
pub(crate) fn environment(engine: &Engine, setup: &Setup, view: &HostView) -> Vec<(String, String)> {
    let uses = |tool: &str, lockfile: &str| {
        setup.command.as_ref().is_some_and(|code| code.contains(tool))
            || engine.repo.root.join(lockfile).exists()
    };
    let store = view.home.join(".cache/pnpm-store").display().to_string();
    let pnpm = uses("pnpm", "pnpm-lock.yaml")
        .then(|| ["npm", "pnpm"].map(|tool| (format!("{tool}_config_store_dir"), store.clone())));
    pnpm.into_iter()
        .flatten()
        .chain(uses("uv ", "uv.lock").then(|| ("UV_LINK_MODE".into(), "copy".into())))
        .collect()
}

impl Engine {
    pub(crate) fn layers(&self) -> Result<Layers> {
        Ok(Layers(self.cache_dir()?.join("layers")))
    }

    /// Overlays where they pay and can be mounted, else the pool. Both keep the same walls.
    pub(crate) fn workspaces(
        &self,
        setup: &Setup,
        plumbing: &Plumbing,
        scratch: &Scratch,
    ) -> Result<Box<dyn Workspaces>> {
        let (source, layers) = (Arc::new(plumbing.clone()), self.layers()?);
        let pool = Box::new(Pool::new(self.cache_dir()?.join("pool"), source.clone()));
        let overlays = || Overlays::open(&self.host.launcher, layers, scratch.path().into(), source);
        let is_large =
            || self.repo.git_dir.join("index").metadata().is_ok_and(|index| index.len() > LARGE_INDEX);
        Ok(match self.host.env.get("WAVE_WORKSPACES").map(|kind| kind.trim().to_lowercase()).as_deref() {
            None | Some("") if !self.host.sandbox.has_mounts() => pool,
            None | Some("") if setup.command.is_some() || is_large() => overlays().unwrap_or(pool),
            None | Some("" | "pool") => pool,
            Some("overlay") if !self.host.sandbox.has_mounts() => {
                return Err(refuse(
                    format!("the {} sandbox has no overlays", self.host.sandbox),
                    "unset WAVE_WORKSPACES",
                ));
            }
            Some("overlay") => overlays()?,
            Some(other) => {
                return Err(refuse(
                    format!("WAVE_WORKSPACES is {other:?}"),
                    "set it to `overlay` or `pool`, or unset it",
                ));
            }
        })
    }
}
