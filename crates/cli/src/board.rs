//! What `coord`, `feedback` and `dep` share.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde::de::DeserializeOwned;
use serde_json::json;
use wavelock_core::board::{Charter, Record};
use wavelock_engine::board::{Act, Order, Selection, describe, relay};
use wavelock_engine::{Engine, hook, refuse};
use wavelock_formats::waves::{Lane, Options, Wave};

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::Launcher;
use crate::terminal::print;

#[derive(clap::Args)]
#[command(next_help_heading = "Which board (in a step, always its own)")]
pub(crate) struct WhichBoard {
    /// A wave's board, whether or not it has run
    #[arg(long, global = true, value_name = "N")]
    pub(crate) wave: Option<u32>,
    /// That wave's lane [default: the configuration's, else main]
    #[arg(long, global = true)]
    pub(crate) lane: Option<String>,
    /// Its project, where wave.config.json declares several
    #[arg(long, global = true)]
    pub(crate) project: Option<String>,
    /// A run's board [default: the latest run's]
    #[arg(long, global = true, conflicts_with = "wave")]
    pub(crate) run: Option<String>,
    #[arg(long, global = true, hide = true)]
    dry_run: bool,
}

impl WhichBoard {
    pub(crate) fn open_lane(&self, engine: &Engine) -> Result<Lane> {
        Ok(Lane::open(engine.root(), self.project.as_deref(), self.lane.as_deref())?)
    }

    fn compile(&self, engine: &Engine) -> Result<Wave> {
        let lane = self.open_lane(engine)?;
        let number = self.wave.filter(|number| lane.waves.contains_key(number)).ok_or_else(|| {
            let known: Vec<_> = lane.waves.keys().map(u32::to_string).collect();
            refuse(
                format!("`--wave` must name a wave of lane `{}`", lane.name()),
                format!("it has: {}", known.join(", ")),
            )
        })?;
        Ok(lane.compile(number, &Options::default())?)
    }

    pub(crate) fn serve(&self, context: &Context, order: Order) -> Result<Vec<Record>> {
        if self.dry_run && !matches!(order, Order::Read(_)) {
            return Err(refuse(
                "a dry run has no board to write to",
                "leave `--dry-run` out to write to the real one",
            ));
        }
        if let Some(address) = broker(context) {
            return relay(address, &order);
        }
        let engine = context.engine()?;
        let (name, charter) = match &order {
            // An id is enough to find a record.
            Order::Act { act: Act::Close(_) | Act::Answer { .. } | Act::Escalate, .. }
            | Order::Read(Selection::One(_)) => (String::new(), Charter::default()),
            _ if self.run.is_none() && (self.wave.is_some() || self.lane.is_some()) => {
                let Wave { plan, .. } = self.compile(&engine)?;
                (plan.name, plan.board)
            }
            _ => {
                let journal = engine.journal()?;
                if journal.latest()?.is_none() {
                    return Err(refuse(
                        "there is no run yet, and so no board to default to",
                        "name a wave's with `--wave N`",
                    ));
                }
                let run = journal.find(self.run.as_deref())?.run;
                (run.board().into(), run.plan().board.clone())
            }
        };
        engine.board(&name, charter)?.serve(&engine.operator()?, order)
    }

    /// Prints the one record that an order gives.
    pub(crate) fn write(&self, context: &Context, order: Order) -> Result<Exit> {
        let is_post = matches!(order, Order::Post(_));
        let record = self.serve(context, order)?.remove(0);
        if is_post {
            return print(json!(record)).map(|()| Exit::Done);
        }
        context.answer(&record, || describe(&record))
    }

    pub(crate) fn render(&self, context: &Context) -> Result<Exit> {
        if broker(context).is_some() {
            return context.answer(json!({"files": []}), || "In a step the views are always current.".into());
        }
        let engine = context.engine()?;
        let Wave { plan, label, .. } = self.compile(&engine)?;
        let latest = engine.runs_of(&plan.name)?.next().transpose()?;
        let views =
            engine.board(&plan.name, plan.board)?.views(latest.as_ref().map(|history| &history.run))?;
        let files = Launcher::write_board(&engine, &label, views)?;
        context.answer(json!({"files": files}), || files.join("\n"))
    }
}

/// What every new record has.
#[derive(clap::Args)]
pub(crate) struct Content {
    /// What it is about, in one line
    #[arg(long, allow_hyphen_values = true)]
    summary: String,
    #[arg(long, allow_hyphen_values = true)]
    detail: Option<String>,
    /// An agent, or `capability:NAME`; may be repeated
    #[arg(long)]
    target: Vec<String>,
    /// A path or a component that it concerns; may be repeated
    #[arg(long)]
    artifact: Vec<String>,
    #[arg(long, value_parser = PossibleValuesParser::new(["low", "normal", "high", "urgent"]))]
    priority: Option<String>,
    /// The name to post under; in a step only its own
    #[arg(long)]
    agent: Option<String>,
}

impl From<Content> for Record {
    fn from(Content { summary, detail, target, artifact, priority, agent }: Content) -> Self {
        let [detail, priority, agent_id] = [detail, priority, agent].map(Option::unwrap_or_default);
        Self {
            summary,
            detail,
            priority,
            agent_id,
            targets: target,
            artifact_refs: artifact,
            ..Self::default()
        }
    }
}

/// Reads a value by the name that it has in JSON.
pub(crate) fn named<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.trim().to_lowercase().into())
}

/// The broker's address, if this is a step.
pub(crate) fn broker(context: &Context) -> Option<&String> {
    context.host.env.get(hook::ADDRESS_VARIABLE)
}

pub(crate) fn list(context: &Context, records: &[Record], none: &str) -> Result<Exit> {
    let text = || {
        if records.is_empty() {
            none.into()
        } else {
            records.iter().map(describe).collect::<Vec<_>>().join("\n")
        }
    };
    context.answer(json!({"records": records}), text)
}
