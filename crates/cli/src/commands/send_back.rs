use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use super::WhichRun;
use super::approve::give;
use crate::context::Context;
use crate::exit::Exit;
use crate::gate::open_question;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// What should change; the agent is given it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    note: String,
    /// The step that works again [default: the last agent that changed files]
    #[arg(long, value_name = "STEP")]
    to: Option<String>,
    /// The step that waits, if several do
    #[arg(long)]
    step: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let mut history = self.which.load(&engine)?;
        let dossier = open_question(&engine, &history, self.step.as_deref())?;
        give(context, &engine, &mut history, &dossier, dossier.send_back(self.to, self.note)?)
    }
}
