use anyhow::Result;
use serde_json::json;
use wavelock_engine::{JournalCheck, Verification};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// BASE..TIP, or BASE for BASE..HEAD [default: origin's default branch, else main, to HEAD]
    range: Option<String>,
    /// Check this run's journal instead [default: the latest]
    #[arg(long, conflicts_with = "range", value_name = "RUN")]
    run: Option<Option<String>>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let (mut data, text, ok) = if let Some(run) = self.run {
            let found = engine.verify_run(run.as_deref())?;
            (json!(found), of_journal(&found), found.problem.is_none())
        } else {
            let found = engine.verify(self.range.as_deref())?;
            (json!(found), of_range(&found), found.problems.is_empty())
        };
        data["ok"] = ok.into();
        context.answer(data, || text)?;
        Ok(if ok { Exit::Done } else { Exit::Failed })
    }
}

fn of_journal(JournalCheck { run_id, events, problem }: &JournalCheck) -> String {
    match problem {
        Some(problem) => format!("The journal of run {run_id} does not verify: {problem}."),
        None => format!("The journal of run {run_id} is intact: {}.", count(*events, "event")),
    }
}

fn of_range(found: &Verification) -> String {
    let mut lines = Vec::new();
    for record in &found.records {
        lines.push(format!("ok: {}, asked by {}", record.path, record.requester));
        lines.extend(record.approvals.iter().map(|approval| format!("  approved: {approval}")));
        lines.extend(record.unapproved.iter().map(|path| format!("  changed after the last gate: {path}")));
    }
    lines.extend(
        found.unrecorded.iter().map(|each| format!("no record: {:.12} {}", each.commit, each.subject)),
    );
    lines.extend(found.problems.iter().map(|problem| format!("failed: {problem}")));
    let (range, commits) = (&found.range, count(found.commits, "commit"));
    lines.push(match found.problems.len() {
        0 if found.commits == 0 => {
            format!(
                "{range} has no commits, so nothing was verified. `wave verify BASE` starts further back."
            )
        }
        0 => format!("{range} verifies: {commits}, {}.", count(found.records.len(), "record")),
        problems => format!("{range} does not verify: {}.", count(problems, "problem")),
    });
    lines.join("\n")
}
