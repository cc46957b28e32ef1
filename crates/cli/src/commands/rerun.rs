use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use wavelock_core::budget::Amount;
use wavelock_core::plan::{Course, Plan};
use wavelock_engine::rerun::{Fate, Rerun};
use wavelock_engine::{Engine, Request, refuse};
use wavelock_formats::waves::Label;
use wavelock_formats::{Options, Project};

use super::WhichRun;
use super::selection::Casting;
use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive_and_conclude;
use crate::terminal::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Say what would run again and why, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Another request, for which every step runs again
    #[arg(long, allow_hyphen_values = true)]
    input: Option<String>,
    #[command(flatten)]
    casting: Casting,
    /// Simulate the agents by following this script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// The run's limit, in place of the project's: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = wavelock_views::amount::parse)]
    budget: Vec<Amount>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let context = &context.configured()?;
        let engine = context.engine()?;
        let earlier = self.which.load(&engine)?.run;
        let id = &earlier.start().run;
        if engine.is_live(id) {
            return Err(refuse(format!("run {id} is still running"), format!("`wave cancel {id}` stops it")));
        }
        let options = Options {
            mock: earlier.start().simulated,
            script: self.script.map(|script| context.dir.join(script)),
            ..self.casting.options()
        };
        let plan = compile_again(context, &engine, earlier.plan(), options)?;
        let Rerun { fates, request } = engine.plan_rerun(&earlier, &plan, self.input)?;

        let text = || table(fates.iter().map(|(id, fate)| [id.clone(), describe(fate)]));
        if self.dry_run || context.json {
            let step = |(id, fate): &(String, Fate)| {
                let mut step = json!(fate);
                step["id"] = json!(id);
                step
            };
            let steps = Vec::from_iter(fates.iter().map(step));
            context.answer(json!({"type": "rerun", "earlier_run": id, "steps": steps}), text)?;
        } else {
            context.tell(format!("{}\n", text()));
        }
        if self.dry_run {
            return Ok(Exit::Done);
        }
        let driver = engine.start(plan, Request { budget: self.budget, ..request })?;
        Ok(drive_and_conclude(context, &engine, driver)?.run.status().into())
    }
}

/// An earlier plan's pipeline as it stands now, on the same course unless `options` names another.
pub(super) fn compile_again(
    context: &Context,
    engine: &Engine,
    plan: &Plan,
    options: Options,
) -> Result<Plan> {
    let (Course { stage, with, rigor }, earlier) = (options.course.clone(), plan.course.clone());
    let with = if with.is_empty() { earlier.with } else { with };
    let course = Course { stage: stage.or(earlier.stage), with, rigor: rigor.or(earlier.rigor) };
    let (project, options) = (context.project(engine)?, Options { course, ..options });
    Ok(match Project::persona_of_task(plan) {
        Some(persona) => project.compile_task(persona, &options)?,
        None => project.compile(file_of(plan)?, &options)?,
    })
}

fn file_of(plan: &Plan) -> Result<&str> {
    plan.file.as_deref().ok_or_else(|| match Label::of(plan) {
        Some(Label { lane, wave, .. }) => refuse(
            "that run is a wave's, and waves are launched again",
            match plan.name.strip_prefix("adhoc-").and_then(|rest| rest.split('-').next()) {
                Some(id) => format!("`wave adhoc run --run adhoc-{id}` does that"),
                None => format!(
                    "`wave launch --lane {lane} --start-wave {wave} --end-wave {wave}` reuses each worker whose inputs are the same"
                ),
            },
        ),
        None => refuse("that run's pipeline is no file of the project", "repeat the command that started it"),
    })
}

fn describe(fate: &Fate) -> String {
    match fate {
        Fate::Keep => "is kept".into(),
        Fate::Check => "is kept, and checked again".into(),
        Fate::Ask => "asks again, as a gate always does".into(),
        Fate::IfRouted => "runs only if a route leads to it".into(),
        Fate::Run(reason) => format!("runs: {reason}"),
    }
}
