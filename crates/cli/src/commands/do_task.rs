use anyhow::Result;
use wavelock_engine::refuse_as;

use super::run::Launch;
use crate::context::Context;
use crate::detach;
use crate::exit::{Exit, about_files};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What you want done, in your own words
    #[arg(required = true)]
    task: Vec<String>,
    /// Who makes the change
    #[arg(long, default_value = "craftsman")]
    persona: String,
    #[command(flatten)]
    launch: Launch,
    /// Accepted for scripts; the built-in pipeline is always used
    #[arg(long, hide = true)]
    no_classify: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.launch.is_for_a_child() {
            return detach::start_child(context);
        }
        let task = self.task.join(" ");
        if task.trim().is_empty() {
            return Err(refuse_as("invalid_args", "the task is empty", "wave do \"what you want done\""));
        }
        let engine = context.engine()?;
        let project = context.project(&engine)?;
        let options = self.launch.options(context);
        let plan = project
            .compile_task(&self.persona, &options)
            .map_err(|faults| about_files(faults, &project, []))?;
        if plan.all_steps().iter().all(|step| step.checks.is_empty()) {
            context.tell(
                "No tests were found to check the change; `project.test_command` in wave.yaml names them.",
            );
        }
        self.launch.run(context, &engine, &project, plan, self.launch.request(&task))
    }
}
