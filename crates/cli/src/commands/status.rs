use anyhow::Result;
use serde_json::json;
use wavelock_engine::History;

use super::WhichRun;
use super::list::show_runs;
use crate::batch::{self, Summary};
use crate::context::Context;
use crate::exit::Exit;
use crate::json::run_status;
use wavelock_views::RunView;

/// How far back to look for other runs that are still at work.
const RECENT: u32 = 100;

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
        let journal = engine.journal()?;
        let load = |ids: Vec<String>| ids.iter().map(|id| journal.load(Some(id))).collect::<Result<Vec<_>>>();
        if self.all {
            return show_runs(context, &engine, &load(journal.runs(None)?)?);
        }
        let chosen = self.which.run.as_deref();
        if let Some(batch) = Summary::of(&engine, &batch::runs_of(&engine, chosen)?) {
            let runs: Vec<_> = batch.items.iter().rev().collect();
            return context.answer(json!({"runs": runs, "batch": batch}), || batch.text());
        }
        let mut ids =
            chosen.map_or_else(|| journal.runs(Some(RECENT)), |id| Ok(vec![id.into()]))?.into_iter();
        let runs = load(ids.next().into_iter().chain(ids.filter(|id| engine.is_live(id))).collect())?;
        let view = |history: &History| RunView::new(&engine, history);
        let data = || runs.iter().map(|history| run_status(&engine, history)).collect::<Vec<_>>();
        context.answer(context.json.then(|| json!({"runs": data()})), || match runs.as_slice() {
            [] => "No runs yet.".into(),
            [only] => view(only).details(),
            [latest, others @ ..] => {
                let others = RunView::list(&others.iter().map(view).collect::<Vec<_>>());
                format!("{}\n\nAlso at work:\n{others}", view(latest).details())
            }
        })
    }
}
