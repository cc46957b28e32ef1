use anyhow::Result;
use serde_json::json;
use wavelock_engine::Reason;

use crate::context::Context;
use crate::exit::Exit;
use wavelock_views::simulated_mark;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "FILE[:LINE]")]
    pub(super) place: String,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let split = self.place.rsplit_once(':').filter(|_| !context.dir.join(&self.place).exists());
        let with_line = split.and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
        let (file, line) = with_line.unwrap_or((&self.place, None));
        let reasons = context.engine()?.why(&context.dir.join(file), line)?;
        context.answer(json!({"file": file, "line": line, "records": reasons}), || {
            if reasons.is_empty() {
                return format!("No record covers {}.", self.place);
            }
            reasons.iter().map(describe).collect::<Vec<_>>().join("\n\n")
        })
    }
}

fn describe(reason: &Reason) -> String {
    let mut lines: Vec<_> = reason.request.lines().map(|line| format!("> {line}")).collect();
    lines.push(format!("Asked by {} on {}", reason.requester, reason.date));
    lines.extend(reason.notes.iter().map(|note| format!("Note from {note}")));
    lines.extend(reason.approvals.iter().map(|approval| format!("Approved: {approval}")));
    lines.extend(reason.approvals.is_empty().then(|| "No approval is recorded.".into()));
    lines.extend(reason.unapproved.then(|| "This file changed after the last gate.".into()));
    lines.push(format!("Record: {}{}", reason.record, simulated_mark(reason.simulated)));
    lines.join("\n")
}
