//! Whether commands slow down as runs and board records pile up.

use anyhow::Result;
use serde_json::json;

use crate::Bench;
use crate::figures::{ms, row, table};
use crate::pages::Server;
use crate::project::Project;
use crate::workloads::{Kind, step, with_files, write_pipeline};

const POST: &str = "coord post --wave 0 --agent B1 --kind evidence --target agent:B2 --summary measured";

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let with_runs = |count| {
        let project = with_files(bench, 20)?;
        write_pipeline(&project, "w", vec![step("s", "true", None, &json!({}))])?;
        project.commit()?;
        repeat(&project, "run w request", count).map(|()| project)
    };
    let projects = [with_runs(10)?, with_runs(bench.many)?];
    table(&format!("Command | 10 past runs | {} | Ratio", bench.many));
    for line in ["status", "logs", "list runs", "run w request"] {
        compare(bench, &format!("`{line}`"), |which| projects[which].time(line))?;
    }
    let servers = [Server::start(&projects[0])?, Server::start(&projects[1])?];
    for (page, path) in [("The inbox page", "/"), ("The history page", "/runs")] {
        compare(bench, page, |which| servers[which].time(path))?;
    }

    Ok(())
}

pub(crate) fn measure_board(bench: &Bench) -> Result<()> {
    let with_records = |count| {
        let project = Kind::Wave.usual().generate(bench)?;
        repeat(&project, POST, count).map(|()| project)
    };
    let projects = [with_records(100)?, with_records(bench.many)?];
    table(&format!("Command | 100 records | {} | Ratio", bench.many));
    for (name, line) in [("`coord post`", POST), ("`coord inbox`", "coord inbox --wave 0 --agent B2")] {
        compare(bench, name, |which| projects[which].time(line))?;
    }
    Ok(())
}

fn repeat(project: &Project, line: &str, count: usize) -> Result<()> {
    project.sh(&format!("seq {count} | xargs -P4 -I_ wave {line} >/dev/null 2>&1")).map(drop)
}

fn compare(bench: &Bench, name: &str, time: impl Fn(usize) -> Result<f64>) -> Result<()> {
    let [few, many, ratio] = bench.medians(|| {
        let (few, many) = (time(0)?, time(1)?);
        Ok([few, many, many / few])
    })?;
    row(&[name.into(), ms(few), ms(many), format!("{ratio:.1}")]);
    Ok(())
}
