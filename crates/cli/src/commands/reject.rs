use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use wavelock_core::approval::Answer;
use wavelock_engine::refuse;

use super::WhichRun;
use super::approve::give;
use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Why; it is kept with the run
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    reason: String,
    /// Accepted like the other answers'; a refusal ends the whole run
    #[arg(long, hide = true)]
    step: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let mut history = self.which.load(&engine)?;
        // A refusal ends the whole run, so any open question will do.
        let Some(dossier) = engine.dossiers(&history.run)?.into_iter().next() else {
            return Err(refuse(
                format!("nothing in run {} waits for a person", history.id()),
                "`wave cancel` stops a run that is working",
            ));
        };
        give(context, &engine, &mut history, &dossier, Answer::Refuse(self.reason))
    }
}
