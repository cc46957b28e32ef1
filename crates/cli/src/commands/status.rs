use anyhow::Result;
use serde_json::json;

use super::WhichRun;
use super::list::recent_runs;
use crate::context::Context;
use crate::exit::Exit;
use crate::views::RunView;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Show every run, a line each
    #[arg(long, conflicts_with = "run")]
    all: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let runs = match self.which.run {
            Some(_) => vec![RunView::new(&engine, &self.which.load(&engine)?)],
            None => recent_runs(&engine, (!self.all).then_some(1))?,
        };
        context.answer(json!({"runs": runs}), || match runs.as_slice() {
            [] => "No runs yet.".into(),
            [run] if !self.all => run.details(),
            _ => RunView::list(&runs),
        })?;
        Ok(Exit::Done)
    }
}
