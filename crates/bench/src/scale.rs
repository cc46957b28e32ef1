//! What happens as runs and projects grow.

use anyhow::Result;
use serde_json::json;

use crate::Bench;
use crate::figures::{ms, row, table, time};
use crate::workloads::{Kind, Workload, step, with_files, write_pipeline};

const PIPELINES: usize = 36;

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    table("Workload | Steps | Time | Ten times the steps | Ratio");
    for few in [Kind::Chain, Kind::Edit, Kind::Fanout].map(Kind::usual) {
        let projects = [few.generate(bench)?, Workload { steps: few.steps * 10, ..few }.generate(bench)?];
        let [short, long, ratio] = bench.medians(|| {
            let (short, long) = (projects[0].time(few.command())?, projects[1].time(few.command())?);
            Ok([short, long, long / short])
        })?;
        row(&[few.name(), few.steps.to_string(), ms(short), ms(long), format!("{ratio:.1}")]);
    }

    table("Case | Figure");
    let project = with_files(bench, 20)?;
    let none = json!({});
    write_pipeline(
        &project,
        "live",
        (0..200).map(|n| step(&format!("s{n}"), "sleep 5", None, &none)).collect(),
    )?;
    let flood = "yes 'a line that an agent prints again and again' | head -c 1000000000; echo";
    write_pipeline(&project, "flood", vec![step("s", flood, None, &none)])?;
    project.commit()?;
    for (case, pipeline) in [("200 live steps", "live"), ("an agent that prints 1 GB", "flood")] {
        row(&[
            format!("Memory with {case}"),
            format!("{:.0} MB", project.memory(&format!("run {pipeline} request"))?),
        ]);
    }

    let chain = Kind::Chain.usual();
    let project = chain.generate(bench)?;
    project.time(chain.command())?;
    let prompt = project.sh("cat .git/wave/runs/*/steps/s1@*/prompt.md")?;
    let given = step("s1", "true", None, &none)["exec"]["source"].as_str().map_or(0, str::len)
        + project.sh("cat .wave/personas/*")?.len();
    row(&["Text added to a step's prompt".into(), format!("{} bytes", prompt.len() - given)]);

    project.sh("rm .wave/pipelines/w.yaml")?;
    for number in 0..PIPELINES {
        let wordy = |n: usize| {
            step(
                &format!("s{n}"),
                &"echo some words for the agent; ".repeat(50),
                n.checked_sub(1).map(|last| format!("s{last}")),
                &none,
            )
        };
        write_pipeline(&project, &format!("p{number}"), (0..5).map(wordy).collect())?;
    }
    let [took, share] = bench.medians(|| {
        let took = project.time("validate --all")?;
        Ok([took, took / time(|| project.sh(&chain.baseline()))?])
    })?;
    row(&[
        format!("Validating {PIPELINES} pipelines"),
        format!("{}, {share:.2} of the `chain` baseline", ms(took)),
    ]);
    Ok(())
}
