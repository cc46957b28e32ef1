use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use wavelock_core::budget::Amount;
use wavelock_core::plan::Plan;
use wavelock_engine::{Engine, Request, refuse_as};
use wavelock_formats::{Options, Project};

use super::selection::{Casting, Selection};
use crate::batch;
use crate::context::Context;
use crate::detach::{self, Worker};
use crate::exit::{Exit, about_files};
use crate::follow::{drive, drive_and_conclude};
use crate::remote::RemoteFlags;
use crate::terminal::count;
use wavelock_views::PlanView;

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
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    selection: Selection,
    /// Let gates that declare a default take it. That is recorded as automatic, and releases no hold
    #[arg(long)]
    auto_approve: bool,
    /// Accepted for scripts; every attempt's work is kept until `wave clean`
    #[arg(long, hide = true)]
    preserve_workspace: bool,
    /// Accepted for scripts; no retrospective is ever written
    #[arg(long, hide = true)]
    no_retro: bool,
    /// Accepted for scripts; no check is ever skipped
    #[arg(long, hide = true)]
    force: bool,
    #[command(flatten)]
    batch: batch::Args,
}

/// The flags that `run` and `do` share.
#[derive(clap::Args)]
pub(super) struct Launch {
    /// Show the steps and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the run's id and return, while the run goes on in the background
    #[arg(long)]
    detach: bool,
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
    #[arg(long, value_name = "MINUTES", value_parser = crate::times::minutes)]
    timeout: Option<Duration>,
    /// The run's limit, in place of the project's: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = wavelock_views::amount::parse)]
    budget: Vec<Amount>,
    #[command(flatten)]
    casting: Box<Casting>,
    #[command(flatten)]
    workers: RemoteFlags,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.launch.is_for_a_child() {
            return detach::start_child(context);
        }
        let mut words = self.first.into_iter().chain(self.second);
        let pipeline = self.pipeline.or_else(|| words.next());
        let input = self.input.or_else(|| words.next()).unwrap_or_default();
        let (Some(mut pipeline), None) = (pipeline, words.next()) else {
            return Err(refuse_as(
                "invalid_args",
                "give one pipeline and at most one request",
                "wave run PIPELINE \"the request\"; `wave list` shows the pipelines",
            ));
        };
        if pipeline.contains(['/', '.']) && context.dir.join(&pipeline).is_file() {
            pipeline = fs_err::canonicalize(context.dir.join(&pipeline))?.display().to_string();
        }
        let mut context = context.clone();
        if self.batch.is_asked_for() {
            if !input.is_empty() {
                let message = "in a batch, each item is the request";
                return Err(refuse_as("flag_conflict", message, "leave out the request or `--continuous`"));
            }
            context.host.ask = None;
        }

        let (context, launch, engine) = (&context, &self.launch, context.engine()?);
        let project = context.project(&engine)?;
        let mut plan = (project.compile(&pipeline, &launch.options(context)))
            .map_err(|faults| about_files(faults, &project, [&pipeline]))?;
        let request = || Request { auto_approve: self.auto_approve, ..launch.request(&input) };
        let mut only = request();
        self.selection.apply(&engine, &mut plan, &mut only)?;
        match self.batch.read(context, &engine, &plan)? {
            None if plan.needs_request
                && launch.is_for_real()
                && only.like.is_none()
                && only.input.trim().is_empty() =>
            {
                let hint = format!("wave run {pipeline} \"what you want, in your own words\"");
                Err(refuse_as("invalid_args", format!("`{}` needs a request", plan.name), hint))
            }
            None => launch.run(context, &engine, &project, plan, only),
            Some(batch) if launch.dry_run => {
                let (view, items) = (PlanView::new(&plan), batch.pending(&engine)?);
                let mut data = json!(view);
                data["items"] = json!(items);
                let text = || {
                    format!("{}\n\n{} to do:\n{}", view.text(), count(items.len(), "item"), items.join("\n"))
                };
                context.answer(data, text)
            }
            Some(batch) => batch.run(
                context,
                &engine,
                &request,
                launch.worker(&engine, &project, self.batch.jobs())?.as_ref(),
            ),
        }
    }
}

impl Launch {
    pub(super) fn is_for_a_child(&self) -> bool {
        self.detach && !self.dry_run && !detach::is_child()
    }

    fn is_for_real(&self) -> bool {
        !self.dry_run && !self.mock && self.script.is_none()
    }

    pub(super) fn options(&self, context: &Context) -> Options {
        Options {
            mock: self.mock,
            script: self.script.as_ref().map(|script| context.dir.join(script)),
            // Zero stands for the default, as it does in files.
            timeout: self.timeout.filter(|timeout| !timeout.is_zero()),
            ..self.casting.options()
        }
    }

    pub(super) fn request(&self, input: &str) -> Request {
        Request {
            input: input.into(),
            base: self.base.clone(),
            budget: self.budget.clone(),
            fleet: self.workers.fleet(),
            ..Request::default()
        }
    }

    pub(super) fn run(
        &self,
        context: &Context,
        engine: &Engine,
        project: &Project,
        plan: Plan,
        request: Request,
    ) -> Result<Exit> {
        if self.dry_run {
            let view = PlanView::new(&plan);
            return context.answer(&view, || view.text());
        }
        let worker = self.worker(engine, project, 1)?;
        let driver = engine.start(plan, request)?;
        let history = match &worker {
            Some(worker) => {
                let id = driver.history().id();
                worker.leave_terminal(context, "run_id", id, engine.files(id).dir())?;
                drive(context, driver)?
            }
            None => drive_and_conclude(context, engine, driver)?,
        };
        Ok(history.run.status().into())
    }

    fn worker(&self, engine: &Engine, project: &Project, runs: usize) -> Result<Option<Worker>> {
        self.detach.then(|| Worker::enlist(engine, project, runs)).transpose()
    }
}
