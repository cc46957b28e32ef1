use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use wavelock_engine::trace::{Replay, replay};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory that `wave trace export` wrote
    bundle: PathBuf,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let found = replay(&context.dir.join(&self.bundle))?;
        let (mut data, ok) = (json!(found), found.differences.is_empty());
        data["ok"] = ok.into();
        context.answer(data, || describe(&found))?;
        Ok(if ok { Exit::Done } else { Exit::Failed })
    }
}

fn describe(found: &Replay) -> String {
    let listed = |checks: &BTreeMap<String, usize>| {
        let each: Vec<_> = checks.iter().map(|(kind, times)| format!("{kind} ({times})")).collect();
        if each.is_empty() { "none".into() } else { each.join(", ") }
    };
    let status = found.status.as_str().unwrap_or("not ended");
    let mut lines = vec![
        format!(
            "Run {}: {status}, {}, last hash {}",
            found.run_id,
            count(found.events, "event"),
            found.journal
        ),
        format!("Decisions made again: {}", found.decisions),
        format!("Checks made again: {}", listed(&found.recomputed)),
        format!(
            "Checks taken from the record, like all that agents and people did: {}",
            listed(&found.from_record)
        ),
    ];
    if found.redacted_events > 0 {
        lines.push(format!(
            "Redacted, so not checked against their hashes: {}",
            count(found.redacted_events, "event")
        ));
    }
    let figures = found.quality.as_object().into_iter().flatten();
    lines.extend(figures.map(|(name, value)| format!("  {name}: {value}")));
    lines.extend(found.differences.iter().cloned());
    lines.push(match found.differences.len() {
        0 => "The replay matches.".into(),
        many => format!("The replay does not match: {}.", count(many, "difference")),
    });
    lines.join("\n")
}
