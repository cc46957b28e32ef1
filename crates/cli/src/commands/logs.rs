use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{WhichRun, check_step};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::print;
use crate::views::{Kind, LogLine};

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
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let journal = engine.journal()?;
        let mut history = journal.find(self.which.run.as_deref())?;
        let mut tail = self.tail;
        loop {
            // Asked before reading, so that the last events of a run that ends now are not missed.
            let was_live = engine.is_live(history.id());
            let mut lines = Vec::new();
            journal.catch_up(&mut history, |run, entry| {
                lines.extend(Some(LogLine::new(run, &entry)).filter(|line| self.wants(line, context)));
                Ok(())
            })?;
            check_step(&history.run, self.step.as_deref())?;
            lines.drain(..lines.len().saturating_sub(tail.take().unwrap_or(usize::MAX)));

            if context.json && !self.follow {
                print(
                    json!({"run_id": history.id(), "simulated": history.run.start().simulated, "logs": lines}),
                )?;
            } else {
                lines
                    .iter()
                    .try_for_each(|line| print(if context.json { line.to_json() } else { line.full() }))?;
            }
            if !self.follow || !was_live {
                return Ok(Exit::Done);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn wants(&self, line: &LogLine, context: &Context) -> bool {
        (context.json || line.is_telling())
            && (self.kind.is_empty() || self.kind.contains(&line.kind))
            && (!self.refused || line.is_refusal())
            && (self.step.is_none() || line.step_id == self.step)
            && (!self.errors || line.is_error())
    }
}
