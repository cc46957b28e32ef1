//! How long the pages of `wave serve` take to arrive, for a small run and for a very large one.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Bench;
use crate::broker::request;
use crate::figures::{ms, row, table, time};
use crate::project::{Project, finish};
use crate::workloads::{step, with_files, write_pipeline};

pub(crate) struct Server {
    process: Child,
    address: String,
    token: String,
}

impl Server {
    pub(crate) fn start(project: &Project) -> Result<Self> {
        let mut process =
            project.wave("serve --port 0 --json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let line = BufReader::new(process.stdout.take().context("no output")?).lines().next();
        let said: Value = serde_json::from_str(&line.context("no address")??)?;
        let text = |key| said[key].as_str().unwrap_or_default();
        let address = text("api").trim_start_matches("http://").trim_end_matches("/api").into();
        Ok(Self { process, address, token: text("token").into() })
    }

    pub(crate) fn time(&self, path: &str) -> Result<f64> {
        let head = format!("GET {path} HTTP/1.1\r\nauthorization: Bearer {}", self.token);
        time(|| request(&self.address, &head, ""))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// A project whose pipeline `w` has so many steps in a row, adds so many lines, and ends at a gate.
pub(crate) fn with_gate(bench: &Bench, [files, steps, lines]: [usize; 3]) -> Result<Project> {
    let project = with_files(bench, files)?;
    let work = format!("seq -f 'let value = compute(%g, \"text\");' {} >> lib/made.rs", lines / steps);
    let previous = |n: usize| n.checked_sub(1).map(|last| format!("s{last}"));
    let gate = json!({"id": "gate", "dependencies": [previous(steps)], "gate": {"type": "approval"}});
    let steps = (0..steps).map(|n| step(&format!("s{n}"), &work, previous(n), &json!({})));
    write_pipeline(&project, "w", steps.chain([gate]).collect())?;
    project.commit().map(|()| project)
}

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let serve = |size| {
        let project = with_gate(bench, size)?;
        finish(&mut project.wave("run w request"), 43)?;
        let status: Value = serde_json::from_str(&project.sh("wave status --json")?)?;
        let run = status["runs"][0]["run_id"].as_str().context("no run")?.to_string();
        anyhow::Ok((Server::start(&project)?, run, project))
    };
    let runs = [serve([20, 3, 30])?, serve([20, 500, 10_000])?];
    table("Page | 3 steps, 30 lines | 500 steps, 10,000 lines");
    for (page, path) in
        [("Inbox", "/"), ("Gate", "/runs/RUN/gate"), ("Run", "/runs/RUN"), ("Step", "/runs/RUN/step?step=s1")]
    {
        let time = |(server, run, _): &(Server, String, _)| server.time(&path.replace("RUN", run));
        let [small, large] = bench.medians(|| Ok([time(&runs[0])?, time(&runs[1])?]))?;
        row(&[page.into(), ms(small), ms(large)]);
    }
    Ok(())
}
