use std::path::PathBuf;

use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a run's plan, events, prompts, logs and artifacts to a directory, redacted and hashed
    Export {
        /// The run [default: the latest]
        run: Option<String>,
        /// A new or empty directory [default: one beside the journal]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Action::Export { run, to } = self.action;
        let bundle =
            context.engine()?.export(run.as_deref(), to.map(|to| context.dir.join(to)).as_deref())?;
        let (events, files) = (count(bundle.events, "event"), count(bundle.files, "file"));
        context.tell(format!("Exported run {}: {events}, {files}.", bundle.run_id));
        if bundle.was_cleaned {
            context.tell("warning: the run was cleaned, so the bundle has no prompts, logs or artifacts");
        }
        context.answer(&bundle, || bundle.path.display().to_string())
    }
}
