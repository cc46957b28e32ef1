//! Every command, in the order in which a run's life calls for them.

use anyhow::{Result, ensure};

use crate::figures::{ms, row, table, time};
use crate::pages::{Server, with_gate};
use crate::project::{Project, finish};
use crate::{Bench, waves};

/// A `?` marks those that end at the gate, and a `-` those that only lead on.
const LIFE: [&str; 52] = [
    "doctor",
    "validate",
    "schema pipeline",
    "explain w",
    "allow 10.0.0.5 --revoke",
    "graph w",
    "list",
    "?run w request",
    "status",
    "logs",
    "?watch",
    "decisions",
    "artifacts",
    "diff",
    "exceptions",
    "shell s0",
    "?rerun",
    "send-back --note again",
    "?resume",
    "reject --reason no",
    "?fork --from-step s1",
    "cancel",
    "-?run w request",
    "approve",
    "-resume",
    "?continue more",
    "-approve",
    "-resume",
    "trace export --to ../bundle",
    "replay ../bundle",
    "trust add",
    "land",
    "why lib/made.rs",
    "verify",
    "clean",
    "test w",
    "do request",
    "add fix",
    "project setup --mode oversight",
    "upgrade",
    "coord show --wave 0",
    "feedback list",
    "dep show",
    "adhoc plan --task lib/d0/f0.txt",
    "launch",
    "autonomous",
    "draft --title More --goal more --owns src/more.txt",
    "completions bash",
    "man ../man",
    "demo",
    "init",
    "serve",
];

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let lives = [[20, 3, 30], [20_000, 50, 10_000]].map(|size| {
        let project = with_gate(bench, size)?;
        waves::write(&project, size[1])?;
        project.commit()?;
        let help = project.sh("git tag start; wave --help")?;
        let commands = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        // A worker has a part of its own.
        for name in commands.filter(|name| !["help", "worker"].contains(name)) {
            let is_timed =
                LIFE.iter().any(|line| line.trim_start_matches('?').split(' ').next() == Some(name));
            ensure!(is_timed, "the benchmark does not time `wave {name}`");
        }
        bench.medians(|| live(&project))
    });
    let [small, large] = lives;
    let (small, large) = (small?, large?);
    table("Command | 20 files, 3 steps | 20,000 files, 50 steps");
    for (place, line) in LIFE.iter().enumerate().filter(|(_, line)| !line.starts_with('-')) {
        let name = line.trim_start_matches('?').split(' ').next().unwrap_or_default();
        row(&[format!("`{name}`"), ms(small[place]), ms(large[place])]);
    }
    Ok(())
}

fn live(project: &Project) -> Result<[f64; LIFE.len()]> {
    project.sh("git reset -q --hard start; git clean -qfdx; rm -rf .git/wave ../bundle")?;
    let mut times = [0.0; LIFE.len()];
    for (took, line) in times.iter_mut().zip(LIFE) {
        let code = if line.trim_start_matches('-').starts_with('?') { 43 } else { 0 };
        *took = match line.trim_start_matches(['-', '?']) {
            "serve" => time(|| Server::start(project)),
            "init" => project.sh("rm -r wave.yaml .wave").and_then(|_| project.time("init")),
            line => time(|| finish(&mut project.wave(line), code)),
        }?;
    }
    Ok(times)
}
