//! Keeps a suite's results, so that a base is run once and a pass is not repeated.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use wavelock_core::Digest;

use super::suite::{Suite, Trial};
use crate::checks::Bench;
use crate::disk::{recall, remember};
use crate::records::tree_hash;
use crate::workshop::Workshop;

/// What no key can show, such as a toolchain's update or a remote server, changes in time.
const PASS_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// The suite's result on the commit that the work started from. Waits for whoever is already running it.
pub(super) fn base(suite: &Suite, bench: &Bench) -> Result<Trial> {
    let commit = &suite.setting.work.commit;
    let shelf = Shelf::of(suite, bench.workshop, commit)?;
    let _lock = shelf.lock()?;
    if let Some(trial) =
        [&shelf.lasting, &shelf.for_this_run, &shelf.any_files].into_iter().find_map(|path| recall(path))
    {
        return Ok(trial);
    }
    let trial = suite.settle(bench, commit, "base.", |_| Ok(false))?;
    if !trial.timed_out {
        // A failure before any test may be the machine's, such as a missing tool.
        let is_telling = trial.passed() || trial.report.counts.ran() > 0;
        remember(if is_telling { &shelf.lasting } else { &shelf.for_this_run }, &trial)?;
    }
    Ok(trial)
}

/// Like `Suite::settle`, unless the very same suite has lately passed at its first try.
pub(super) fn trial(
    suite: &Suite,
    bench: &Bench,
    commit: &str,
    label: &str,
    expected: impl FnOnce(&Trial) -> Result<bool>,
) -> Result<Trial> {
    let shelf = Shelf::of(suite, bench.workshop, commit)?;
    // A base that is under way may be this very tree.
    drop(shelf.lock()?);
    let age = shelf.lasting.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
    let known = recall::<Trial>(&shelf.lasting).filter(|known| known.passed() && !known.passed_on_rerun);
    if let Some(known) = known.filter(|_| age.is_some_and(|age| age < PASS_LIFETIME)) {
        return Ok(Trial { is_reused: true, ..known });
    }
    let trial = suite.settle(bench, commit, label, expected)?;
    if trial.passed() {
        [&shelf.lasting, &shelf.any_files].into_iter().try_for_each(|path| remember(path, &trial))?;
    }
    Ok(trial)
}

/// Where the results of one suite on one tree are kept.
struct Shelf {
    lasting: PathBuf,
    for_this_run: PathBuf,
    /// A pass beside other artifacts. It shows which tests there are, so it will do for a base.
    any_files: PathBuf,
}

impl Shelf {
    fn of(suite: &Suite, workshop: &Workshop, commit: &str) -> Result<Self> {
        let (setting, plan) = (&suite.setting, &workshop.plan);
        let passed: Vec<_> =
            setting.passed_env.iter().map(|name| (name, suite.variable(workshop, name))).collect();
        let search_path = workshop.view.env.iter().filter(|(name, _)| name == "PATH");
        // Installing or replacing a program changes its directory's time.
        let tools: Vec<_> = search_path
            .flat_map(|(_, dirs)| std::env::split_paths(dirs))
            .map(|dir| dir.metadata().and_then(|found| found.modified()).ok())
            .collect();
        let command =
            (&suite.code, &suite.dir, &setting.env, &setting.path_env, passed, &workshop.view.env, tools);
        let surroundings = (&setting.network, &plan.setup, &plan.services, workshop.furnishings());
        let tree = (tree_hash(&workshop.plumbing.git, commit)?, workshop.plumbing.supplies(commit)?);
        let any_files =
            Digest::of(serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), tree, command, surroundings))?);
        let exact = Digest::of(serde_json::to_vec(&(&any_files, &setting.files))?);
        let cache = shared_dir(workshop, "baselines")?;
        Ok(Self {
            lasting: cache.join(exact.as_str()),
            for_this_run: workshop.scratch.path().join(exact.as_str()),
            any_files: cache.join(any_files.as_str()),
        })
    }

    /// It is this run's own, so that stopping never waits for another process.
    fn lock(&self) -> Result<File> {
        let lock = File::create(self.for_this_run.with_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }
}

/// A directory for all of the project's runs.
pub(super) fn shared_dir(workshop: &Workshop, name: &str) -> Result<PathBuf> {
    let dir = workshop.scratch.path().ancestors().nth(2).context("there is no cache directory")?.join(name);
    fs_err::create_dir_all(&dir)?;
    Ok(dir)
}
