//! Finds the install that a commit needs, and runs it if nobody has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use wavelock_core::event::Activity;
use wavelock_core::{Digest, Line, Work};
use wavelock_sandbox::workspace::{ChangeKind, Layer, opened_during, remove_all};

use super::basis::{self, Basis};
use super::errand::{self, Errand};
use super::{Obstacle, inputs};
use crate::attempt::Chamber;
use crate::broker::Reporter;
use crate::threads::locked;
use crate::workshop::Workshop;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, thiserror::Error)]
#[error("the install (`project.setup_command`) failed: {0}")]
pub(super) struct InstallFailed(String);

pub(crate) struct Installer<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) reporter: Reporter,
    pub(crate) command: &'a str,
}

impl Installer<'_> {
    /// With `may_mend`, manifests that do not install are met with the install of the starting commit.
    pub(crate) fn provide(&self, commit: &str, may_mend: bool) -> Result<Option<Arc<Layer>>> {
        match self.for_commit(commit) {
            // Only hooks run once a run is stopping, and they do not wait for a new install.
            Err(_) if self.workshop.stop.is_raised() => Ok(self.starting().ok()),
            Err(error) if may_mend && error.is::<InstallFailed>() => {
                let starting = self.starting()?;
                let notice =
                    format!("the step has the dependencies from the start of the run, because {error}");
                (self.reporter)(Activity::Notice(notice));
                Ok(Some(starting))
            }
            layer => layer.map(Some),
        }
    }

    fn starting(&self) -> Result<Arc<Layer>> {
        let Workshop { dependencies, plumbing, origin, plan, workspaces, .. } = self.workshop;
        let known = || locked(&dependencies.starting);
        if let Some(layer) = known().clone() {
            return Ok(layer);
        }
        let (mut inputs, is_input) = (plumbing.git.entries(origin)?, inputs::selector(&plan.setup)?);
        inputs.retain(|path, _| is_input(path));
        // What is no longer given must not live on in what an earlier install made of it.
        let given = (&plan.setup.env, &plan.setup.ignored_files);
        let key = format!("{}\0{}\0{inputs:?}\0{given:?}", workspaces.kind(), dependencies.identity)
            + &plumbing.supplies(origin)?;
        let is_near = |layer: &Layer| layer.is_near(origin, plumbing);
        let holds = |layer: &Layer| Basis::holds(self.workshop, layer, origin);
        let mut layer = self.obtain(&key, None, is_near, || Ok(origin.clone()))?;
        if !holds(&layer) {
            let suits = |layer: &Layer| is_near(layer) && holds(layer);
            layer = self.obtain(layer.name(), Some(&layer), suits, || Ok(origin.clone()))?;
        }
        Ok(known().get_or_insert(layer).clone())
    }

    fn for_commit(&self, commit: &str) -> Result<Arc<Layer>> {
        let base = self.starting()?;
        if commit == self.workshop.origin {
            return Ok(base);
        }
        let holds = |layer: &Layer| Basis::holds(self.workshop, layer, commit);
        match holds(&base).then(|| self.with_manifests(&base, commit)) {
            Some(Ok(layer)) if Arc::ptr_eq(&layer, &base) || holds(&layer) => Ok(layer),
            Some(Err(error)) if !error.is::<InstallFailed>() => Err(error),
            // It needs a step's sources, such as a schema or a new package. That install serves this commit only.
            _ => self.obtain(
                &format!("{}\0{commit}", base.name()),
                Some(&base),
                |_| true,
                || Ok(commit.into()),
            ),
        }
    }

    /// Of the steps' work this install sees only what is in its key, so it can be shared.
    fn with_manifests(&self, base: &Arc<Layer>, commit: &str) -> Result<Arc<Layer>> {
        let Workshop { plumbing, origin, plan, repo, run, .. } = self.workshop;
        let (mut edits, is_input) = (plumbing.git.edits(origin, commit)?, inputs::selector(&plan.setup)?);
        edits.retain(|path, _| is_input(path));
        if edits.is_empty() {
            return Ok(base.clone());
        }
        let manifests_alone = || {
            let commit =
                plumbing.commit(&base.commit, &base.commit, &edits, "Manifests to install from\n")?;
            repo.pin(run, &commit).map(|()| commit)
        };
        let exists = |layer: &Layer| plumbing.git.commit_of(&layer.commit).is_ok_and(|found| found.is_some());
        self.obtain(&format!("{}\0{edits:?}", base.name()), Some(base), exists, manifests_alone)
    }

    fn obtain(
        &self,
        key: &str,
        below: Option<&Arc<Layer>>,
        suits: impl Fn(&Layer) -> bool,
        commit: impl FnOnce() -> Result<String>,
    ) -> Result<Arc<Layer>> {
        let (dependencies, key) = (&self.workshop.dependencies, Digest::of(key).as_str()[..32].to_string());
        let cached = || dependencies.layers.find(&key, below, &suits).map(Arc::new);
        if let Some(layer) = cached() {
            return Ok(layer);
        }
        (self.reporter)(Activity::Notice("installing dependencies with `project.setup_command`".into()));
        let turn = dependencies.layers.turn(&key)?;
        // Polled, so that a run can be cancelled while another one installs.
        while let Err(std::fs::TryLockError::WouldBlock) = turn.try_lock() {
            ensure!(!self.workshop.stop.is_raised(), "stopped");
            std::thread::sleep(Duration::from_millis(20));
        }
        let failures = || locked(&dependencies.failures);
        if let Some(layer) = cached() {
            return Ok(layer);
        } else if let Some(failure) = failures().get(&key) {
            bail!(InstallFailed(failure.clone()));
        }
        ensure!(!self.workshop.stop.is_raised(), "stopped");
        let layer = Arc::new(dependencies.layers.begin(&key, &commit()?, below)?);
        if let Some(failure) =
            self.install(&layer, below.map(|below| Basis::of(below)).unwrap_or_default())?
        {
            bail!(InstallFailed(failures().entry(key).or_insert(failure).clone()));
        }
        dependencies.layers.publish(&layer)?;
        Ok(layer)
    }

    /// Says why the command failed, if it did.
    fn install(&self, layer: &Arc<Layer>, basis: Basis) -> Result<Option<String>> {
        let Self { workshop, reporter, command } = self;
        let setup = &workshop.plan.setup;
        let work = Work::at_origin(Line::new("wave-install", layer.commit.clone()));
        let mut setting =
            errand::setting(work, setup.network.clone(), setup.timeout.unwrap_or(DEFAULT_TIMEOUT));
        setting.passed_env = basis::variables(workshop).into_iter().map(|(name, _)| name.clone()).collect();
        let mut chamber =
            Chamber::around(workshop, &setting, workshop.workspaces.installed(&layer.commit, layer)?)?;
        let ignored_files = &workshop.dependencies.ignored_files;
        ignored_files.place(&chamber.project_files())?;
        let candidates = Basis::candidates(workshop, command, &layer.commit)?;
        let errand = Errand { workshop, setting: &setting, chamber: &chamber, is_install: true };
        let (outcome, mut read) =
            opened_during(chamber.workspace.root(), candidates.clone(), || errand.run(command, reporter));
        let outcome = outcome?;
        if let Some(failure) = &outcome.failure {
            let refused = outcome
                .refusals
                .iter()
                .map(|Obstacle { what, remedy }| format!("\n{what}; {remedy}"))
                .collect::<String>();
            return Ok(Some(format!("{failure}{refused}")));
        }

        let changes = chamber.workspace.changes()?;
        let root = chamber.workspace.root();
        let (added, altered): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|change| matches!(change.kind, ChangeKind::Added | ChangeKind::AddedInSubmodule));
        let added: Vec<_> = added.iter().map(|change| change.path.as_path()).collect();
        let ignored = workshop.plumbing.ignored(root, &added)?;
        // Such as a new lockfile: an agent's `git add -A` would take it for the agent's own work.
        let is_kept = |path: &Path| {
            ignored.contains(path) && !wavelock_core::flows(path) && !ignored_files.contains(path)
        };
        for path in added.iter().filter(|path| !is_kept(path)) {
            remove_all(&root.join(path))?;
        }
        let altered: Vec<PathBuf> = altered.iter().map(|change| change.path.clone()).collect();
        // pnpm makes its copies with hard links, which change a file without opening it.
        read.extend(altered.iter().filter(|path| candidates.contains(*path)).cloned());
        basis.save(workshop, layer, read)?;
        chamber.workspace.keep(layer, &altered)?;
        Ok(None)
    }
}

/// Why installs failed, by key. A run does not try the same one twice.
pub(super) type Failures = Mutex<BTreeMap<String, String>>;
