use anyhow::Result;
use serde_json::json;
use wavelock_engine::Engine;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{count, shorten, table};
use crate::views::RunView;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum, default_value_t)]
    kind: Kind,
    /// How many runs to show
    #[arg(long, default_value_t = 20)]
    limit: u32,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Kind {
    #[default]
    Pipelines,
    Runs,
    Personas,
    Contracts,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let (data, text) = match self.kind {
            Kind::Runs => {
                let runs = recent_runs(&engine, Some(self.limit))?;
                (json!({"runs": runs}), RunView::list(&runs))
            }
            Kind::Pipelines => {
                let pipelines = context.project(&engine)?.pipelines();
                let data = pipelines.iter().map(|pipeline| {
                    let mut data = json!(pipeline);
                    data["step_count"] = pipeline.steps.len().into();
                    data
                });
                let rows = pipelines.iter().map(|pipeline| {
                    [
                        pipeline.name.clone(),
                        count(pipeline.steps.len(), "step"),
                        shorten(&pipeline.description, 80),
                    ]
                });
                (json!({"pipelines": data.collect::<Vec<_>>()}), table(rows))
            }
            Kind::Personas => {
                let personas = context.project(&engine)?.personas();
                let rows = personas.iter().map(|persona| {
                    let access = if persona.read_only { "read-only" } else { "writes" };
                    let origin = if persona.built_in { "built in" } else { "wave.yaml" };
                    [persona.name.clone(), origin.into(), access.into(), shorten(&persona.description, 80)]
                });
                (json!({"personas": personas}), table(rows))
            }
            Kind::Contracts => {
                let contracts = context.project(&engine)?.contracts();
                (json!({"contracts": contracts}), contracts.join("\n"))
            }
        };
        if text.is_empty() {
            context.tell("There are none yet.");
        }
        context.answer(data, || text)?;
        Ok(Exit::Done)
    }
}

pub(super) fn recent_runs(engine: &Engine, limit: Option<u32>) -> Result<Vec<RunView>> {
    let journal = engine.journal()?;
    journal.runs(limit)?.iter().map(|id| Ok(RunView::new(engine, &journal.load(Some(id))?))).collect()
}
