use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use wavelock_core::budget::Amount;
use wavelock_engine::{Request, refuse};
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive_and_conclude;
use crate::views::PlanView;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline's name, or the path of its file
    #[arg(value_name = "PIPELINE")]
    first: Option<String>,
    /// The request, in your own words
    #[arg(value_name = "INPUT")]
    second: Option<String>,
    /// The pipeline, as a flag
    #[arg(long)]
    pipeline: Option<String>,
    /// The request, as a flag
    #[arg(long, allow_hyphen_values = true)]
    input: Option<String>,
    /// Show the steps and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Simulate the agents: no model is called, and artifacts are placeholders
    #[arg(long)]
    mock: bool,
    /// Simulate the agents by following this script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Start from this commit instead of the working tree
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The limit for each attempt, where the step sets none
    #[arg(long, value_name = "MINUTES", value_parser = minutes)]
    timeout: Option<Duration>,
    /// The run's limit, in place of the project's: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = crate::amount::parse)]
    budget: Vec<Amount>,
    /// Let gates that declare a default take it. That is recorded as automatic, and releases no hold
    #[arg(long)]
    auto_approve: bool,
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let duration =
        text.parse::<f64>().ok().and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number above 0")
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut words = self.first.into_iter().chain(self.second);
        let pipeline = self.pipeline.or_else(|| words.next());
        let input = self.input.or_else(|| words.next()).unwrap_or_default();
        let (Some(mut pipeline), None) = (pipeline, words.next()) else {
            return Err(refuse(
                "give one pipeline and at most one request",
                "wave run PIPELINE \"the request\"; `wave list` shows the pipelines",
            ));
        };
        if pipeline.contains(['/', '.']) && context.dir.join(&pipeline).is_file() {
            pipeline = fs_err::canonicalize(context.dir.join(&pipeline))?.display().to_string();
        }

        let engine = context.engine()?;
        let options = Options {
            mock: self.mock,
            script: self.script.map(|script| context.dir.join(script)),
            timeout: self.timeout,
            ..Options::default()
        };
        let plan = context.project(&engine)?.compile(&pipeline, &options)?;
        if self.dry_run {
            let view = PlanView::new(&plan);
            return context.answer(&view, || view.text()).map(|()| Exit::Done);
        }
        let driver = engine.start(
            plan,
            Request {
                input,
                base: self.base,
                budget: self.budget,
                auto_approve: self.auto_approve,
                ..Request::default()
            },
        )?;
        Ok(drive_and_conclude(context, &engine, driver)?.run.status().into())
    }
}
