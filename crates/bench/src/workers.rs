//! Runs on workers, with a real Temporal server and a bare repository on the same machine.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use serde_json::json;
use wavelock_testkit::temporal::Temporal;

use crate::Bench;
use crate::figures::{ms, row, table};
use crate::project::Project;
use crate::workloads::{Kind, Workload, step, with_files, write_pipeline};

/// For throughput: how many agents there are, and for how many seconds each sleeps.
const SLEEPERS: [(usize, usize); 2] = [(16, 4), (8, 15)];

/// Of each worker that takes those.
const CAPACITY: usize = 2;

struct Worker {
    process: Child,
    _clone: Project,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let temporal = Temporal::start(port);
    let bench = &Bench { wave: fs_err::canonicalize(&bench.wave_with_remote)?, ..bench.clone() };

    table("Workload | Steps | Here | On a worker | Added to each step");
    for workload in [Workload { steps: 20, ..Kind::Chain.usual() }, Kind::Edit.usual()] {
        let project = shared(workload.generate(bench)?, &temporal, &workload.name())?;
        let _worker = hire(bench, &project, &temporal, 1)?;
        let [here, there, added] = bench.medians(|| {
            let command = workload.command();
            let (here, there) = (project.time(command)?, project.time(&format!("{command} --remote"))?);
            Ok([here, there, (there - here) / workload.steps as f64])
        })?;
        row(&[workload.name(), workload.steps.to_string(), ms(here), ms(there), ms(added)]);
    }

    table("Agents | Workers | Time | Share of linear");
    SLEEPERS.into_iter().try_for_each(|sleepers| throughput(bench, &temporal, sleepers))
}

fn throughput(bench: &Bench, temporal: &Temporal, (count, seconds): (usize, usize)) -> Result<()> {
    let project = with_files(bench, 20)?;
    let sleeper = |n| step(&format!("s{n}"), &format!("sleep {seconds}"), None, &json!({}));
    write_pipeline(&project, "sleepers", (0..count).map(sleeper).collect())?;
    project.commit()?;
    let project = shared(project, temporal, &format!("sleepers{seconds}"))?;
    let (mut workers, mut alone) = (Vec::new(), None);
    for size in [1, 2, 4] {
        while workers.len() < size {
            workers.push(hire(bench, &project, temporal, CAPACITY)?);
        }
        let took = project.time("run sleepers request --remote")?;
        let share = format!("{:.0}%", *alone.get_or_insert(took) / took / size as f64 * 1e2);
        row(&[format!("{count} of {seconds} s"), size.to_string(), ms(took), share]);
    }
    Ok(())
}

fn shared(mut project: Project, temporal: &Temporal, name: &str) -> Result<Project> {
    let place = format!("~/{}.git", name.replace('`', ""));
    project.sh(&format!("git clone -q --bare . {place}; git remote add wave-workers {place}"))?;
    project.env.push(("TEMPORAL_ADDRESS", temporal.address().into()));
    Ok(project)
}

fn hire(bench: &Bench, project: &Project, temporal: &Temporal, capacity: usize) -> Result<Worker> {
    let (mut clone, url) = (Project::new(bench)?, project.sh("git remote get-url wave-workers")?);
    clone.sh(&format!("rm -rf .git; git clone -q -o wave-workers '{}' .", url.trim()))?;
    clone.env.push(("TEMPORAL_ADDRESS", temporal.address().into()));
    let mut command = clone.wave(&format!("worker --json --runtime claude,command --capacity {capacity}"));
    let mut worker = Worker { process: command.stdout(Stdio::piped()).spawn()?, _clone: clone };
    let said = worker.process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    said.context("the worker did not start")??;
    Ok(worker)
}
