//! Whole runs, by turns with their baselines.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::Bench;
use crate::figures::{ms, row, table, time};
use crate::project::{Project, finish};
use crate::workloads::{Kind, Workload};

/// A wave lands, and would not run twice.
const UNDO_WAVE: &str = "git checkout -q .; git clean -qfdx; rm -rf .git/wave";

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let usual: Vec<_> = Kind::value_variants().iter().map(|kind| kind.usual()).collect();
    table("Workload | Steps | Files | Baseline | Wavelock | Speed | Cold run adds | One checkout | Memory");
    for workload in if bench.workloads.is_empty() { &usual } else { &bench.workloads } {
        measure_one(bench, workload).context(workload.name())?;
    }
    Ok(())
}

fn measure_one(bench: &Bench, workload: &Workload) -> Result<()> {
    let (project, command) = (workload.generate(bench)?, workload.command());
    let undo = || project.sh(if workload.kind == Kind::Wave { UNDO_WAVE } else { ":" });
    let run = || undo().and_then(|_| project.time(command));
    let baseline = || undo().and_then(|_| time(|| project.sh(&workload.baseline())));
    let [plain, ours, speed] = bench.medians(|| {
        let (plain, ours) = (baseline()?, run()?);
        Ok([plain, ours, plain / ours])
    })?;
    let [cold, checkout] = bench.medians(|| {
        project.sh("rm -rf ~/.cache/wavelock ~/checkout; git worktree prune; sync")?;
        Ok([run()? - run()?, time(|| project.sh("git worktree add -q --detach ~/checkout"))?])
    })?;
    let memory = undo().and_then(|_| project.memory(command))?;
    let (steps, files) =
        (workload.steps.to_string(), project.sh("git ls-tree -r HEAD | wc -l")?.trim().to_string());
    let start = |name, took, speed: f64| {
        vec![
            name,
            steps.clone(),
            files.clone(),
            ms(plain),
            ms(took),
            format!("{speed:.*}", if speed < 0.1 { 3 } else { 2 }),
        ]
    };
    row(&[start(workload.name(), ours, speed), vec![ms(cold), ms(checkout), format!("{memory:.0} MB")]]
        .concat());

    if let Some(peer) = peer().filter(|_| workload.kind == Kind::Wave) {
        let took = undo().and_then(|_| launch_with(&project, peer))?;
        row(&[
            start("`wave` with wave-orchestration, once".into(), took, plain / took),
            vec![String::new(); 3],
        ]
        .concat());
    }
    Ok(())
}

/// wave-orchestration's launcher, if it is on `PATH`.
fn peer() -> Option<PathBuf> {
    let programs = std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join("wave-launch"))
        .collect::<Vec<_>>();
    programs
        .into_iter()
        .flat_map(fs_err::canonicalize)
        .find(|path| path.iter().any(|dir| dir == "wave-orchestration"))
}

/// It has no network, and whatever it starts ends with it.
fn launch_with(project: &Project, peer: PathBuf) -> Result<f64> {
    // It starts agents from a login shell.
    project.sh("echo \"PATH='$PATH'\" > ~/.profile")?;
    let mut command = project.command("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        "TMUX_TMPDIR=$HOME \"$0\" --no-dashboard",
    ]);
    time(|| finish(command.arg(peer), 0))
}
