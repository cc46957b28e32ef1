//! The hashes that tie each event to all before it.

use anyhow::Result;
use rusqlite::OptionalExtension;
use wavelock_core::Digest;
use wavelock_core::event::Event;

use super::Journal;

pub(super) fn link(previous: &str, seq: i64, time_ms: i64, body: &str) -> String {
    Digest::of(format!("{previous}\n{seq}\n{time_ms}\n{body}")).to_string()
}

impl Journal {
    /// The hashes of a run's events up to the first flaw, and that flaw. It works on events that no longer load.
    pub(crate) fn audit(&self, run: &str) -> Result<(Vec<String>, Option<String>)> {
        let events =
            "SELECT seq, time_ms, body, hash FROM events JOIN runs ON run = number WHERE id = ? ORDER BY seq";
        let mut query = self.connection.prepare(events)?;
        let (mut rows, mut hashes) = (query.query([run])?, Vec::<String>::new());
        while let Some(row) = rows.next()? {
            let seq = hashes.len() as i64 + 1;
            if row.get(0).ok() != Some(seq) {
                return Ok((hashes, Some(format!("event {seq} is missing"))));
            }
            let body: String = row.get(2).unwrap_or_default();
            let hash = link(hashes.last().map_or("", String::as_str), seq, row.get(1).unwrap_or(0), &body);
            if row.get::<_, String>(3).ok().as_ref() != Some(&hash) {
                return Ok((hashes, Some(format!("event {seq} was altered"))));
            }
            if seq == 1 && !self.has_plan_of(&body)? {
                return Ok((hashes, Some("the plan that event 1 names was altered".into())));
            }
            hashes.push(hash);
        }
        let flaw = hashes.is_empty().then(|| "event 1 is missing".into());
        Ok((hashes, flaw))
    }

    fn has_plan_of(&self, first_event: &str) -> Result<bool> {
        let Ok(Event::RunStarted(start)) = serde_json::from_str(first_event) else { return Ok(false) };
        let query = "SELECT body FROM plans WHERE digest = ?";
        let plan = self.connection.query_row(query, [start.plan.as_str()], |row| row.get::<_, String>(0));
        Ok(plan.optional()?.is_some_and(|plan| Digest::of(plan) == start.plan))
    }
}
