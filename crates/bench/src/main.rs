//! Times commands in a step and in the user's own checkout, by turns, on projects that it generates.

mod project;
mod workloads;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::json;

use crate::project::Project;
use crate::workloads::{WORKLOADS, Workload};

#[derive(Parser)]
struct Args {
    /// The workloads to measure; all by default
    #[arg(value_parser = WORKLOADS.map(|workload| workload.name))]
    workloads: Vec<String>,
    /// The program to measure; by default the `wave` beside this one
    #[arg(long)]
    wave: Option<PathBuf>,
    /// How often each is timed
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let wave = args.wave.unwrap_or(std::env::current_exe()?.with_file_name("wave"));
    let wave = fs_err::canonicalize(wave).context("build `wave` first, or name it with --wave")?;
    println!(
        "| Workload | Checkout | In a step | Ratio | Whole run | First run |\n|---|---|---|---|---|---|"
    );
    for workload in WORKLOADS {
        if args.workloads.is_empty() || args.workloads.iter().any(|name| name == workload.name) {
            println!("{}", measure(&workload, &wave, args.rounds).context(workload.name)?);
        }
    }
    Ok(())
}

/// One row of the table.
fn measure(workload: &Workload, wave: &Path, rounds: u16) -> Result<String> {
    let project = Project::new(wave)?;
    (workload.generate)(&project)?;
    let Workload { name, before, command, .. } = workload;
    // The same code times the command on both sides, and prints nanoseconds.
    let timed = format!(
        "set -e; {before}\nstart=$(date +%s%N); {command} >/dev/null 2>&1; echo $(($(date +%s%N) - start))"
    );
    let step =
        json!({"id": "timed", "script": timed, "output_artifacts": [{"name": "time", "source": "stdout"}]});
    project.write(".wave/pipelines/timed.yaml", &format!("{:#}", json!({"steps": [step]})))?;
    project.sh("wave init && git add -A && git commit -qm Start")?;

    let millis = |nanos: String| anyhow::Ok(nanos.trim().parse::<f64>()? / 1e6);
    let round = || {
        let outside = millis(project.sh(&timed)?)?;
        let started = Instant::now();
        project.sh("wave run timed --base HEAD -q measure")?;
        let whole = started.elapsed().as_secs_f64() * 1e3;
        let inside = millis(project.sh("wave artifacts --step timed --show time")?)?;
        ensure!(outside > 0.0, "the clock did not move");
        Ok([outside, inside, inside / outside, whole])
    };
    let [.., first] = round()?;
    let samples = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let [outside, inside, ratio, whole] = [0, 1, 2, 3].map(|column| {
        let mut values: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    });
    Ok(format!(
        "| `{name}` | {outside:.0} ms | {inside:.0} ms | {ratio:.2} | {whole:.0} ms | {first:.0} ms |"
    ))
}
