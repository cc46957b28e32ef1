use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::thread::sleep;

use anyhow::Result;
use jiff::Timestamp;
use wavelock_engine::{Engine, History, refuse_as};
use wavelock_formats::waves::{Label, Lane};

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::follow::{conclude, interrupt_flag, show_lines};
use crate::live::{Live, TICK};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Follow this lane's latest wave
    #[arg(long, conflicts_with = "run")]
    lane: Option<String>,
    /// The lane's project, where wave.config.json declares several
    #[arg(long, conflicts_with = "run")]
    project: Option<String>,
    /// Follow the lane's latest wave and each one after it, until Ctrl-C
    #[arg(long, value_name = "WHICH", value_parser = ["current", "global"], conflicts_with = "run")]
    attach: Option<String>,
    /// Follow the wave that this path names, as in STATE/dashboards/wave-2.json; it is not read
    #[arg(long, value_name = "FILE", conflicts_with = "run")]
    dashboard_file: Option<PathBuf>,
    /// Accepted for scripts; it always follows
    #[arg(long, hide = true)]
    watch: bool,
    #[arg(long, hide = true, alias = "message-board")]
    refresh_ms: Vec<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let (journal, interrupted) = (engine.journal()?, interrupt_flag()?);
        let is_of_waves = self.dashboard_file.is_some()
            || [&self.lane, &self.project, &self.attach].iter().any(|flag| flag.is_some());
        if !is_of_waves {
            return watch(context, &engine, journal.find(self.which.run.as_deref())?);
        }
        let is_wanted = self.choice(&engine)?;
        let mut seen = None;
        while !interrupted.load(Ordering::Relaxed) {
            let ids = journal.runs(None)?;
            let mut unseen = ids.iter().take_while(|id| Some(*id) != seen.as_ref());
            let found = unseen.find_map(|id| {
                journal.find(Some(id)).ok().filter(|it| Label::of(it.run.plan()).is_some_and(&is_wanted))
            });
            match (found, &self.attach) {
                (Some(history), None) => return watch(context, &engine, history),
                (None, None) => {
                    let hint = "`wave launch` starts one, and `wave list runs` shows what has run";
                    return Err(refuse_as("run_not_found", "no such wave has been launched", hint));
                }
                (Some(history), Some(_)) => drop(watch(context, &engine, history)?),
                (None, Some(_)) if seen.is_some() => {
                    sleep(5 * TICK);
                    seen = ids.into_iter().next().or(seen);
                    continue;
                }
                (None, Some(_)) => {}
            }
            seen = Some(ids.into_iter().next().unwrap_or_default());
            if !interrupted.load(Ordering::Relaxed) {
                context.tell("Waiting for the lane's next wave. Ctrl-C leaves.");
            }
        }
        Ok(Exit::Done)
    }

    /// A dashboard's file lies in a directory of its lane's state, and may have the wave's number in its name.
    fn choice(&self, engine: &Engine) -> Result<Box<dyn Fn(Label) -> bool>> {
        let Some(file) = self.dashboard_file.clone() else {
            let dir = Lane::open(engine.root(), self.project.as_deref(), self.lane.as_deref())?.state_dir();
            return Ok(Box::new(move |label| label.state_dir == dir));
        };
        let wave = file.file_stem().and_then(|name| Some(crate::lanes::wave_named(name.to_str()?)?.2));
        Ok(Box::new(move |label| {
            file.ancestors().nth(2).is_some_and(|dir| dir.ends_with(&label.state_dir))
                && wave.is_none_or(|wave| wave == label.wave)
        }))
    }
}

/// Until nobody drives the run, or the user leaves.
fn watch(context: &Context, engine: &Engine, mut history: History) -> Result<Exit> {
    let (id, journal, interrupted) = (history.id().to_string(), engine.journal()?, interrupt_flag()?);
    let live = context.is_live().then(|| Live::open(context, engine.journal()?, &id, Timestamp::MIN));
    let (mut live, mut show) = (live.transpose()?, show_lines(context, ""));
    loop {
        // Asked before reading, so that the last events of a run that ends now are not missed.
        let was_live = engine.is_live(&id);
        match &mut live {
            Some(live) => live.draw(was_live.then_some("Ctrl-C leaves it running"))?,
            None => journal.catch_up(&mut history, |run, entry| {
                show(run, &entry);
                Ok(())
            })?,
        }
        if !was_live {
            break;
        } else if interrupted.load(Ordering::Relaxed) {
            context.tell(format!("The run goes on; `wave cancel {id}` stops it."));
            return Ok(Exit::Done);
        }
        sleep(TICK);
    }
    let history = live.map_or(history, |live| live.history);
    if !context.json {
        conclude(context, engine, &history, None);
    }
    Ok(history.run.status().into())
}
