use anyhow::Result;
use serde_json::json;
use wavelock_core::event::Status;

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;
use wavelock_views::simulated_mark;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Push the result and open a pull request, and leave your checkout as it is
    #[arg(long)]
    pr: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let mut history = self.which.load(&engine)?;
        if self.pr {
            let proposal = engine.propose(&mut history)?;
            let mut data = json!(proposal);
            data["run_id"] = history.id().into();
            let verb = if proposal.already_open { "is in" } else { "is proposed in" };
            return context.answer(data, || format!("Run {} {verb} {}", history.id(), proposal.url));
        }
        if history.run.status() == Some(Status::Completed) && engine.tests_before_landing(&history.run)? {
            context.tell("Your branch has moved on, so the tests run on the merge first.");
        }
        let landing = engine.land(&mut history)?;
        engine.deliver(&history.run)?;
        let simulated = history.run.start().simulated;
        let mut data = json!(landing);
        (data["run_id"], data["simulated"]) = (history.id().into(), simulated.into());
        context.answer(data, || {
            let (run, branch) = (
                format!("{}{}", history.id(), simulated_mark(simulated)),
                landing.branch.as_deref().unwrap_or("HEAD"),
            );
            if landing.already_landed {
                return format!("Run {run} is already in {branch}.");
            }
            let merged = if landing.merge_tested {
                "\nYour branch had moved on, so it was merged; the tests pass on that merge."
            } else if landing.merged {
                "\nYour branch had moved on, so it was merged; the checks ran before that merge."
            } else if landing.leaves_uncommitted {
                "\nThe checks ran with your uncommitted work in place; commit that too if the change needs it."
            } else {
                ""
            };
            format!(
                "Landed run {run} on {branch} as {:.12}: {}.{merged}",
                landing.commit,
                count(landing.files.len(), "file")
            )
        })
    }
}
