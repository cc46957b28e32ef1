use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

#[derive(clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Granted {
    run_id: String,
    step: String,
    kind: &'static str,
    detail: String,
    approved_by: String,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let journal = context.engine()?.journal()?;
        let mut granted = Vec::new();
        for id in journal.runs(None)? {
            let run = journal.load(Some(&id))?.run;
            for node in run.held() {
                let covers =
                    |at, question| run.covered_by(at, question).iter().any(|covered| covered.key == node.key);
                let approval = run.approvals().find(|approval| {
                    !approval.witness.automatic && covers(&approval.at.key, &approval.question)
                });
                let details = node.holds[..node.released]
                    .iter()
                    .flat_map(|hold| hold.details.iter().map(|detail| (hold.kind, detail)));
                granted.extend(details.map(|(kind, detail)| Granted {
                    run_id: id.clone(),
                    step: node.key.to_string(),
                    kind: kind.title(),
                    detail: detail.clone(),
                    approved_by: approval.map(|approval| approval.witness.by.clone()).unwrap_or_default(),
                }));
            }
        }
        context.answer(json!({"exceptions": granted}), || match granted.as_slice() {
            [] => "No exception has been granted.".into(),
            all => table(all.iter().map(|one| {
                [&one.run_id, &one.step, &one.approved_by, one.kind, &one.detail].map(String::from)
            })),
        })
    }
}
