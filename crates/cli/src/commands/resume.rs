use anyhow::Result;
use wavelock_core::budget::Amount;
use wavelock_core::event::Status;
use wavelock_engine::refuse_as;

use super::WhichRun;
use crate::context::Context;
use crate::detach::{self, Worker};
use crate::exit::Exit;
use crate::follow::{drive, drive_and_conclude};
use crate::json::run_status;
use wavelock_views::RunView;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// The new total for the limit that parked the run: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = wavelock_views::amount::parse)]
    budget: Vec<Amount>,
    /// Return at once, while the run goes on in the background
    #[arg(long)]
    detach: bool,
    #[arg(long, hide = true)]
    from_step: Option<String>,
    #[arg(long, hide = true)]
    model: Option<String>,
    #[arg(long, hide = true)]
    mock: bool,
    /// Accepted for scripts; no check is ever skipped
    #[arg(long, hide = true)]
    force: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.detach && !detach::is_child() {
            return detach::start_child(context);
        }
        let engine = context.engine()?;
        let found = engine.journal()?.find(self.which.run.as_deref())?;
        let id = found.id().to_string();
        if self.from_step.is_some() || self.model.is_some() || self.mock && !found.run.start().simulated {
            let step = self.from_step.as_deref().unwrap_or("STEP");
            return Err(refuse_as(
                "invalid_args",
                "a run resumes where it stopped, and with the agents that it started with",
                format!("`wave fork {id} --from-step {step}` starts a new run from its work"),
            ));
        }
        if engine.journal()?.load(Some(&id))?.run.status() == Some(Status::Failed) {
            context.tell(format!(
                "A run keeps the configuration that it started with. After an edit to it, use `wave rerun {id}`."
            ));
        }
        let enlist = || Worker::enlist(&engine, &context.project(&engine)?, 1);
        let worker = self.detach.then(enlist).transpose()?;
        let history = match (engine.resume(&id, &self.budget)?, &worker) {
            (Some(mut driver), Some(worker)) => {
                driver.announce()?;
                worker.leave_terminal(context, "run_id", &id, engine.files(&id).dir())?;
                drive(context, driver)?
            }
            (Some(driver), None) => drive_and_conclude(context, &engine, driver)?,
            (None, _) => {
                let history = engine.journal()?.load(Some(&id))?;
                let view = RunView::new(&engine, &history);
                context.tell("This run has nothing left to do.");
                context.answer(run_status(&engine, &history), || view.conclusion())?;
                history
            }
        };
        crate::lanes::conclude(context, &engine, history)
    }
}
