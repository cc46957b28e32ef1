use anyhow::Result;
use serde_json::json;
use wavelock_engine::refuse;

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::{Inspection, WhichLane, inspect};
use crate::terminal::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    lane: WhichLane,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Some(Inspection { waves, errors, warnings }) = inspect(&context.engine()?, &self.lane) else {
            return Err(refuse("this project has no waves", "`wave init --waves` writes a first one"));
        };
        context.answer(json!({"ready": errors.is_empty(), "errors": errors, "warnings": warnings}), || {
            let mut lines = Vec::from_iter((!errors.is_empty()).then(|| format!("{errors}\n")));
            lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
            lines.push(match errors.len() {
                0 => format!("{} can run. No file was changed.", count(waves, "wave")),
                number => {
                    format!("{} to correct before a launch. No file was changed.", count(number, "error"))
                }
            });
            lines.join("\n")
        })
    }
}
