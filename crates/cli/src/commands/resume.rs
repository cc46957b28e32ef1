use anyhow::Result;
use wavelock_core::budget::Amount;

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive_and_conclude;
use crate::views::RunView;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// The new total for the limit that parked the run: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = crate::amount::parse)]
    budget: Vec<Amount>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let id = engine.journal()?.find(self.which.run.as_deref())?.id().to_string();
        let history = match engine.resume(&id, &self.budget)? {
            Some(driver) => drive_and_conclude(context, &engine, driver)?,
            None => {
                let history = engine.journal()?.load(Some(&id))?;
                let view = RunView::new(&engine, &history);
                context.tell("This run has nothing left to do.");
                context.answer(&view, || view.conclusion())?;
                history
            }
        };
        Ok(history.run.status().into())
    }
}
