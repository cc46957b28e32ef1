use anyhow::Result;
use serde_json::{Value, json};
use wavelock_engine::{Engine, History};

use crate::context::Context;
use crate::exit::Exit;
use crate::json::run_status;
use crate::terminal::{count, print, shorten, table};
use wavelock_views::RunView;

const STATUSES: [&str; 7] =
    ["running", "waiting", "completed", "failed", "cancelled", "rejected", "interrupted"];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum, default_value_t)]
    kind: Kind,
    /// How many runs to show; 0 means all
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Only runs of this pipeline
    #[arg(long, value_name = "NAME")]
    run_pipeline: Option<String>,
    /// Only runs that stand so
    #[arg(long, value_name = "STATUS", ignore_case = true, value_parser = STATUSES)]
    run_status: Option<String>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Kind {
    #[default]
    Pipelines,
    Runs,
    Personas,
    Contracts,
    Adapters,
    Skills,
    /// The pipelines that have a sub-pipeline, an iteration, a branch, a loop or a gate
    Compositions,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let (data, text) = match self.kind {
            Kind::Runs => return show_runs(context, &engine, &self.runs(&engine)?),
            Kind::Pipelines | Kind::Compositions => {
                let project = context.project(&engine)?;
                let (key, pipelines) = match self.kind {
                    Kind::Pipelines => {
                        ("pipelines", [project.pipelines(), project.built_in_pipelines()].concat())
                    }
                    _ => ("compositions", project.compositions()),
                };
                let data = pipelines.iter().map(|pipeline| {
                    let mut data = json!(pipeline);
                    data["step_count"] = pipeline.steps.len().into();
                    data
                });
                let rows = pipelines.iter().map(|pipeline| {
                    [
                        pipeline.name.clone(),
                        if pipeline.built_in { "built in" } else { "yours" }.into(),
                        count(pipeline.steps.len(), "step"),
                        shorten(&pipeline.description, 80),
                    ]
                });
                (json!({key: data.collect::<Vec<_>>()}), table(rows))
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
            Kind::Adapters => {
                let (adapters, probe) = (context.project(&engine)?.adapters(), engine.probe()?);
                let is_there = |program: &Option<String>| {
                    program.as_ref().is_none_or(|program| probe.find(program).is_ok())
                };
                let data = adapters.iter().map(|(name, program)| json!({"name": name, "binary": program, "available": is_there(program)}));
                let rows = adapters.iter().map(|(name, program)| {
                    let state = if is_there(program) { "ready" } else { "not installed" };
                    [name.clone(), program.clone().unwrap_or("built in".into()), state.into()]
                });
                (json!({"adapters": data.collect::<Vec<_>>()}), table(rows))
            }
            Kind::Skills => {
                let skills = context.project(&engine)?.skills();
                let data = skills
                    .iter()
                    .map(|(name, description)| json!({"name": name, "description": description}));
                let rows = skills.iter().map(|(name, description)| [name.clone(), shorten(description, 80)]);
                (json!({"skills": data.collect::<Vec<_>>()}), table(rows))
            }
        };
        show(context, data, text)
    }

    fn runs(&self, engine: &Engine) -> Result<Vec<History>> {
        let (journal, mut runs) = (engine.journal()?, Vec::new());
        for id in journal.runs(None)? {
            let history = journal.load(Some(&id))?;
            let has_status =
                |status: &String| run_status(engine, &history)["status"] == status.to_lowercase();
            if self.run_pipeline.as_ref().is_none_or(|name| *name == history.run.start().pipeline)
                && self.run_status.as_ref().is_none_or(has_status)
            {
                runs.push(history);
                if runs.len() == self.limit {
                    break;
                }
            }
        }
        Ok(runs)
    }
}

pub(super) fn show_runs(context: &Context, engine: &Engine, runs: &[History]) -> Result<Exit> {
    if context.json {
        let runs: Vec<_> = runs.iter().map(|history| run_status(engine, history)).collect();
        return print(json!({"runs": runs})).map(|()| Exit::Done);
    }
    let views: Vec<_> = runs.iter().map(|history| RunView::new(engine, history)).collect();
    show(context, Value::Null, RunView::list(&views))
}

fn show(context: &Context, data: Value, text: String) -> Result<Exit> {
    if text.is_empty() {
        context.tell("There are none yet.");
    }
    context.answer(data, || text)
}
