//! The suite's result on the commit that the work started from, run once and kept.

use std::fs::File;

use anyhow::{Context, Result};
use wavelock_core::Digest;

use super::suite::{Suite, Trial};
use crate::checks::Bench;

/// Waits for whoever is already running it.
pub(super) fn of(suite: &Suite, bench: &Bench) -> Result<Trial> {
    let (workshop, setting) = (bench.workshop, &suite.setting);
    let commit = &setting.work.commit;
    let tree = workshop.plumbing.git.run(["rev-parse", &format!("{commit}^{{tree}}")]).text()?;
    let passed: Vec<_> =
        setting.passed_env.iter().map(|name| (name, suite.variable(workshop, name))).collect();
    let surroundings = (&setting.files, &setting.network, &workshop.view.env, passed);
    let key = (env!("CARGO_PKG_VERSION"), tree, &suite.code, &setting.env, &suite.dir, surroundings);
    let key = Digest::of(serde_json::to_vec(&key)?);

    let scratch = workshop.scratch.path();
    let cache = scratch.ancestors().nth(2).context("there is no cache directory")?.join("baselines");
    fs_err::create_dir_all(&cache)?;
    // The lock is this run's own, so that stopping never waits for another process.
    let lock = File::create(scratch.join(format!("{}.lock", key.as_str())))?;
    lock.lock()?;
    let (lasting, for_this_run) = (cache.join(key.as_str()), scratch.join(key.as_str()));
    let read = |path| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
    if let Some(trial) = read(&lasting).or_else(|| read(&for_this_run)) {
        return Ok(trial);
    }

    let trial = suite.settle(bench, commit, "base.", |_| Ok(false))?;
    if !trial.timed_out {
        // A failure before any test may be the machine's, such as a missing tool.
        let is_telling = trial.passed() || trial.report.counts.ran() > 0;
        let file = tempfile::NamedTempFile::new_in(scratch)?;
        fs_err::write(file.path(), serde_json::to_vec(&trial)?)?;
        file.persist(if is_telling { lasting } else { for_this_run })?;
    }
    Ok(trial)
}
