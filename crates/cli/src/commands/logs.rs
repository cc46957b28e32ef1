use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use wavelock_core::event::Event;
use wavelock_engine::{Entry, History};

use super::{WhichRun, check_step};
use crate::batch;
use crate::context::Context;
use crate::exit::Exit;
use crate::json::EventLines;
use crate::terminal::print;
use wavelock_views::{Kind, LogLine};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Keep printing until the run ends; as JSON, one event a line
    #[arg(short, long)]
    follow: bool,
    /// Only this step's events
    #[arg(long)]
    step: Option<String>,
    /// Only events of these kinds
    #[arg(long, value_enum, value_delimiter = ',')]
    kind: Vec<Kind>,
    /// Only tool calls and network requests that were refused
    #[arg(long, alias = "denied")]
    refused: bool,
    /// Only failures
    #[arg(long)]
    errors: bool,
    /// Only the last N events so far
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// Only events since this time, or in the last 10m, 2h and so on
    #[arg(long, value_name = "WHEN", value_parser = crate::times::moment)]
    since: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    level: Level,
    /// Accepted for scripts; the events are the trace
    #[arg(long, hide = true)]
    trace: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Level {
    #[default]
    #[value(alias = "debug")]
    All,
    /// What a run shows as it goes, and how it ended
    Info,
    /// The same as `--errors`
    Error,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let journal = engine.journal()?;
        let chosen = self.which.run.as_deref();
        let batch =
            chosen.filter(|id| batch::is_id(id) && journal.batch_ids(id).is_ok_and(|ids| !ids.is_empty()));
        let id =
            batch.map_or_else(|| journal.find(chosen).map(|run| run.id().to_string()), |id| Ok(id.into()))?;
        let mut runs = BTreeMap::<String, (History, EventLines)>::new();
        let mut tail = self.tail.filter(|tail| *tail > 0 || self.follow);
        loop {
            // Asked before reading, so that the last events of a run that ends now are not missed.
            let was_live = if batch.is_some() { engine.is_batch_live(&id) } else { engine.is_live(&id) };
            let mut lines = Vec::new();
            for run in batch.map_or(Ok(vec![id.clone()]), |batch| journal.batch_ids(batch))? {
                let label = batch.map(|_| format!("[{run}] ")).unwrap_or_default();
                let (history, as_json) = match runs.entry(run.clone()) {
                    Occupied(known) => known.into_mut(),
                    Vacant(new) => new.insert((journal.find(Some(&run))?, EventLines::default())),
                };
                journal.catch_up(history, |run, entry| {
                    let (line, data) =
                        (LogLine::new(run, &entry), context.json.then(|| as_json.line(run, &entry)));
                    if self.wants(&line, &entry, context) {
                        lines.push(data.unwrap_or_else(|| format!("{label}{}", line.full()).into()));
                    }
                    Ok(())
                })?;
                check_step(&history.run, self.step.as_deref())?;
            }
            lines.drain(..lines.len().saturating_sub(tail.take().unwrap_or(usize::MAX)));

            if context.json && !self.follow {
                let simulated = runs.values().any(|(history, _)| history.run.start().simulated);
                print(json!({"run_id": id, "simulated": simulated, "logs": lines}))?;
            } else {
                lines.iter().try_for_each(|line| line.as_str().map_or_else(|| print(line), print))?;
            }
            if !self.follow || !was_live {
                return Ok(Exit::Done);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn wants(&self, line: &LogLine, entry: &Entry, context: &Context) -> bool {
        let is_end = matches!(entry.event, Event::RunEnded { .. });
        (context.json || line.is_telling())
            && (self.kind.is_empty() || self.kind.contains(&line.kind))
            && (!self.refused || line.is_refusal())
            && is_of_step(entry, self.step.as_deref())
            && (!self.errors && self.level != Level::Error || line.is_error())
            && (self.level != Level::Info || line.is_progress() || is_end)
            && self.since.is_none_or(|since| entry.time >= since)
    }
}

/// A step that runs others has their events too.
pub(super) fn is_of_step(entry: &Entry, step: Option<&str>) -> bool {
    step.is_none_or(|step| entry.event.at().is_some_and(|at| at.key.is_within(step)))
}
