//! How a batch stands.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use wavelock_engine::{Engine, History};

use crate::json::run_status;
use crate::terminal::{count, shorten, table};
use wavelock_views::simulated_mark;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(crate) batch_id: String,
    pipeline: String,
    source: String,
    simulated: bool,
    pub(crate) running: bool,
    total: usize,
    not_started: usize,
    /// How many items have each status.
    counts: BTreeMap<String, usize>,
    cost_usd: f64,
    /// Each as `wave status RUN` gives it, oldest first.
    pub(crate) items: Vec<Value>,
}

impl Summary {
    pub(crate) fn of(engine: &Engine, runs: &[History]) -> Option<Self> {
        let start = runs.last()?.run.start();
        let place = start.batch.as_ref()?;
        let items: Vec<_> = runs.iter().map(|history| run_status(engine, history)).collect();
        let mut counts = BTreeMap::new();
        items.iter().for_each(|item| *counts.entry(text(&item["status"])).or_default() += 1);
        Some(Self {
            batch_id: place.batch.clone(),
            pipeline: start.pipeline.clone(),
            source: place.source.clone(),
            simulated: start.simulated,
            running: engine.is_batch_live(&place.batch),
            total: place.total,
            not_started: place.total.saturating_sub(items.len()),
            counts,
            cost_usd: runs.iter().map(|history| history.run.usage().microdollars as f64).sum::<f64>() / 1e6,
            items,
        })
    }

    pub(crate) fn text(&self) -> String {
        let unstarted = (self.not_started > 0).then(|| format!("{} not started", self.not_started));
        let counts = self.counts.iter().map(|(status, number)| format!("{number} {status}")).chain(unstarted);
        let headline = format!(
            "Batch {}{}: {} on {}\n{}: {}; ${:.2}",
            self.batch_id,
            simulated_mark(self.simulated),
            self.pipeline,
            self.source,
            count(self.total, "item"),
            counts.collect::<Vec<_>>().join(", "),
            self.cost_usd
        );
        let rows = table(self.items.iter().map(|item| {
            [
                format!("  {}", text(&item["run_id"])),
                text(&item["status"]),
                shorten(&text(&item["input"]), 70),
            ]
        }));
        let with_moves = rows.lines().zip(&self.items).flat_map(|(row, item)| {
            let moves = item["next"].as_array().into_iter().flatten();
            [row.to_string()].into_iter().chain(moves.map(|next| format!("    Next: {}", text(next))))
        });
        let is_unfinished = self.not_started > 0
            || ["interrupted", "cancelled"].iter().any(|status| self.counts.contains_key(*status));
        let next = if self.running {
            Some(format!("Next: it is at work; `wave cancel {}` stops it", self.batch_id))
        } else {
            is_unfinished.then(|| "Next: the same `wave run --continuous` command takes up the rest".into())
        };
        [headline].into_iter().chain(with_moves).chain(next).collect::<Vec<_>>().join("\n")
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
