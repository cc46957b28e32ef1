use anyhow::Result;
use wavelock_engine::{Request, refuse};
use wavelock_formats::Options;

use super::WhichRun;
use super::selection::{Casting, Selection};
use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive_and_conclude;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// The first step to run again [default: the first that did not complete]
    #[arg(long, value_name = "STEP")]
    from_step: Option<String>,
    /// Another request, for the steps that run again
    #[arg(long, allow_hyphen_values = true)]
    input: Option<String>,
    /// List the steps whose work can be taken over, and run nothing
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    casting: Casting,
    /// Simulate the agents, as the fork of a simulated run always does
    #[arg(long)]
    mock: bool,
    /// Accepted for scripts; any run can be forked
    #[arg(long, hide = true)]
    allow_failed: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let earlier = self.which.load(&engine)?.run;
        let (start, plan) = (earlier.start(), earlier.plan());
        let is_done =
            |id: &&String| earlier.steps().any(|node| node.key.to_string() == **id && node.is_completed());
        let (done, open): (Vec<_>, Vec<_>) = plan.steps.iter().map(|step| &step.id).partition(is_done);
        if self.list {
            let text = || done.iter().map(|id| id.as_str()).collect::<Vec<_>>().join("\n");
            return context.answer(serde_json::json!({"run_id": start.run, "steps": done}), text);
        }
        let Some(from_step) = self.from_step.or(open.first().map(|id| id.to_string())) else {
            return Err(refuse(
                "every step of that run completed",
                "name the first to run again with `--from-step`",
            ));
        };

        let options = Options { mock: self.mock || start.simulated, ..self.casting.options() };
        let mut plan = super::rerun::compile_again(context, &engine, plan, options)?;
        let mut request = Request {
            input: self.input.unwrap_or_default(),
            like: Some(start.clone()),
            ..Request::default()
        };
        Selection::from_step(from_step, start.run.clone()).apply(&engine, &mut plan, &mut request)?;
        Ok(drive_and_conclude(context, &engine, engine.start(plan, request)?)?.run.status().into())
    }
}
