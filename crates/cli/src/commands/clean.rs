use anyhow::Result;
use serde_json::json;
use wavelock_core::event::Status;
use wavelock_engine::refuse;

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Clean every run that has ended, and the cached checkouts and installs
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Clean every run that has ended, but for the latest N
    #[arg(long, value_name = "N", conflicts_with = "run")]
    keep_last: Option<usize>,
    /// Also clean runs that were interrupted or are waiting for a person
    #[arg(long)]
    force: bool,
    /// Say what would be cleaned
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let journal = engine.journal()?;
        let many = self.all || self.keep_last.is_some();
        let ids = if many {
            journal.runs(None)?
        } else {
            vec![journal.find(self.which.run.as_deref())?.id().into()]
        };
        let (mut cleaned, mut kept) = (Vec::new(), Vec::new());
        for id in ids.into_iter().skip(self.keep_last.unwrap_or(0)) {
            let mut history = journal.load(Some(&id))?;
            let is_unfinished = matches!(history.run.status(), None | Some(Status::Waiting));
            if history.run.is_cleaned() && !engine.files(&id).dir().exists() {
                continue;
            } else if engine.is_live(&id) || is_unfinished && !self.force {
                if !many {
                    return Err(refuse(
                        format!("run {id} has not ended"),
                        "`wave cancel` it first, or `wave resume` it",
                    ));
                }
                kept.push(id);
                continue;
            } else if !many
                && self.which.run.is_none()
                && !self.force
                && matches!(history.run.status(), Some(Status::Failed | Status::Cancelled))
            {
                return Err(refuse(
                    format!(
                        "the latest run, {id}, can still be resumed, and cleaning it would lose its work"
                    ),
                    format!("`wave clean {id}` does so all the same"),
                ));
            } else if !self.dry_run {
                engine.clean(&mut history)?;
            }
            cleaned.push(id);
        }
        if self.all && !self.dry_run {
            engine.clean_cache()?;
        }
        context.answer(json!({"cleaned": cleaned, "kept": kept, "dry_run": self.dry_run}), || {
            let verb = if self.dry_run { "Would clean" } else { "Cleaned" };
            let summary = format!(
                "{verb} {}. Branches and the journal stay; a cleaned run cannot be resumed.",
                count(cleaned.len(), "run")
            );
            let lines = cleaned
                .iter()
                .map(|id| format!("{verb} {id}"))
                .chain(kept.iter().map(|id| format!("Kept {id}, which has not ended")));
            lines.chain([summary]).collect::<Vec<_>>().join("\n")
        })
    }
}
