//! Measures Wavelock on projects that it generates, and prints the figures as Markdown.

mod broker;
mod commands;
mod figures;
mod history;
mod pages;
mod project;
mod runs;
mod scale;
mod suites;
mod waves;
mod workers;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

#[derive(Clone, Parser)]
struct Bench {
    /// What to measure; all by default
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// The program to measure; by default the `wave` beside this one
    #[arg(long, default_value_os_t = std::env::current_exe().unwrap_or_default().with_file_name("wave"), hide_default_value = true)]
    wave: PathBuf,
    /// For `workers`: the same, built with the feature `remote`
    #[arg(long, default_value_os_t = std::env::current_exe().unwrap_or_default().with_file_name("wave-with-remote"), hide_default_value = true)]
    wave_with_remote: PathBuf,
    /// How often each thing is timed
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// For `runs`: only these workloads, each as NAME[:STEPS[:FILES]]
    #[arg(long, value_delimiter = ',', value_parser = workloads::Workload::parse)]
    workloads: Vec<workloads::Workload>,
    /// For `runs`: take the files of this repository's last commit, in place of generated ones
    #[arg(long)]
    repository: Option<PathBuf>,
    /// For `history` and `board`: how many past runs and board records make a long one
    #[arg(long, default_value_t = 10_000)]
    many: usize,
    /// Times requests to this URL. The benchmark calls itself so, in a step and outside
    #[arg(long, hide = true)]
    probe: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Whole runs, beside the same work done with plain git
    Runs,
    /// More steps, many live steps, a flood of output, and validation
    Scale,
    /// Every command, on a small and a large run
    Commands,
    /// The pages of `wave serve`
    Pages,
    /// What a long history of runs adds
    History,
    /// What many records on a board add
    Board,
    /// What the broker adds to a call
    Broker,
    /// A project's own tests, in a step and in the checkout
    Suites,
    /// What workers add to a step, and what more of them bring
    Workers,
}

fn main() -> Result<()> {
    let mut bench = Bench::parse();
    if let Some(url) = &bench.probe {
        return broker::probe(url);
    }
    bench.wave = fs_err::canonicalize(&bench.wave).context("build `wave` first, or name it with --wave")?;
    for part in if bench.parts.is_empty() { Part::value_variants() } else { &bench.parts } {
        match part {
            Part::Runs => runs::measure(&bench),
            Part::Scale => scale::measure(&bench),
            Part::Commands => commands::measure(&bench),
            Part::Pages => pages::measure(&bench),
            Part::History => history::measure(&bench),
            Part::Board => history::measure_board(&bench),
            Part::Broker => broker::measure(&bench),
            Part::Suites => suites::measure(&bench),
            Part::Workers => workers::measure(&bench),
        }?;
    }
    Ok(())
}
