use anyhow::Result;

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::views::RunView;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Accepted for scripts; a cancel always ends every process
    #[arg(short, long, hide = true)]
    force: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let view = RunView::new(&engine, &engine.cancel(self.which.run.as_deref())?);
        context.answer(&view, || view.conclusion())?;
        Ok(Exit::Done)
    }
}
