use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use wavelock_engine::refuse_as;

use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive_and_conclude;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    /// The run's id [default: the latest]
    run: Option<String>,
    /// What should change, in your own words
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    note: String,
    /// The step that works again [default: the last agent that changed files]
    #[arg(long, value_name = "STEP")]
    to: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        if self.run.is_none() && engine.journal()?.find(Some(&self.note)).is_ok() {
            let hint = format!("wave continue {} \"what should change\"", self.note);
            return Err(refuse_as("invalid_args", "the note is missing", hint));
        }
        let driver = engine.take_further(self.run.as_deref(), &self.note, self.to.as_deref())?;
        Ok(drive_and_conclude(context, &engine, driver)?.run.status().into())
    }
}
