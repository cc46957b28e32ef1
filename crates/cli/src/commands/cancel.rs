use anyhow::Result;
use serde_json::json;
use wavelock_engine::refuse;

use super::WhichRun;
use crate::batch::{self, Summary};
use crate::context::Context;
use crate::exit::Exit;
use crate::json::run_status;
use wavelock_views::RunView;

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
        let chosen = self.which.run.as_deref();
        let summary = |id: Option<&str>| anyhow::Ok(Summary::of(&engine, &batch::runs_of(&engine, id)?));
        match summary(chosen)? {
            Some(batch) if batch.running => {
                engine.stop_batch(&batch.batch_id)?;
                let batch = summary(Some(&batch.batch_id))?.unwrap_or(batch);
                context.answer(json!({"batch": batch}), || batch.text())
            }
            Some(batch) if chosen.is_some() => Err(refuse(
                format!("batch {} is not at work", batch.batch_id),
                "`wave cancel RUN` ends one of its runs",
            )),
            _ => {
                let history = engine.cancel(chosen)?;
                context.answer(run_status(&engine, &history), || RunView::new(&engine, &history).conclusion())
            }
        }
    }
}
