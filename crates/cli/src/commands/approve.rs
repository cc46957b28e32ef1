use anyhow::Result;
use serde_json::json;
use wavelock_core::approval::Answer;
use wavelock_engine::{Dossier, Engine, History, refuse};

use super::WhichRun;
use crate::context::Context;
use crate::exit::Exit;
use crate::gate::open_question;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// The step that waits, if several do
    #[arg(long)]
    step: Option<String>,
    /// The key of one of the gate's choices
    #[arg(long)]
    choice: Option<String>,
    /// Kept with the approval
    #[arg(long, default_value = "")]
    note: String,
    /// Approve only if the work is still this commit
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let mut history = self.which.load(&engine)?;
        let dossier = open_question(&engine, &history, self.step.as_deref())?;
        if self.commit.is_some_and(|seen| seen.len() < 7 || !dossier.work.commit.starts_with(&seen)) {
            return Err(refuse(
                format!("the work is now commit {:.12}", dossier.work.commit),
                "read it with `wave status` and `wave diff`",
            ));
        }
        let answer = dossier.choose(self.choice.as_deref(), &self.note)?;
        give(context, &engine, &mut history, &dossier, answer)
    }
}

/// Records the answer, and shows the evidence that is recorded with it.
pub(super) fn give(
    context: &Context,
    engine: &Engine,
    history: &mut History,
    dossier: &Dossier,
    answer: Answer,
) -> Result<Exit> {
    engine.answer(history, dossier, answer.clone())?;
    let id = history.id();
    let data = json!({"run_id": id, "step": dossier.at.key.to_string(), "commit": dossier.work.commit, "answer": answer, "evidence": dossier.evidence});
    context.answer(data, || {
        let next = if history.run.status().is_none() && engine.is_live(id) {
            "The run goes on.".into()
        } else {
            format!("Next: `wave resume {id}`")
        };
        let outcome = match &answer {
            Answer::Refuse(_) => "Rejected. The run is over.".into(),
            Answer::SendBack { to, .. } => format!("Sent back to {to}. {next}"),
            Answer::Approve { .. } | Answer::Mended(_) => format!("Approved. {next}"),
        };
        format!("{}\n\n{outcome}", dossier.evidence)
    })
}
