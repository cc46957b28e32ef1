//! Many runs at a glance, without reading all of their events.

use anyhow::Result;
use jiff::Timestamp;
use wavelock_core::event::Event;

use super::{Entry, Journal};

/// The last column is the latest event that ends a run or takes it up again.
const BOOKENDS: &str = r#"
    SELECT time_ms, body, (
        SELECT body FROM events WHERE run = first.run AND (
            body GLOB '{"type":"run_*' OR body GLOB '{"type":"continued"*'
            OR body GLOB '{"type":"answered"*"answer":{"refuse":*'
        ) ORDER BY seq DESC LIMIT 1
    )
    FROM events AS first
    WHERE seq = 1 AND run IN (
        SELECT number FROM runs WHERE ?1 = 0 UNION SELECT run FROM events WHERE rowid > ?1 AND ?1 > 0
    )
    ORDER BY run"#;

const HAS_PUBLISHED: &str = r#"
    SELECT body GLOB '{"type":"published"*' FROM events
    WHERE run = (SELECT number FROM runs WHERE id = ?)
        AND (seq = 1 OR body GLOB '{"type":"published"*' OR body GLOB '{"type":"continued"*')
    ORDER BY seq DESC LIMIT 1"#;

impl Journal {
    /// A number that grows with every event of this run or, with none named, of any run.
    pub fn mark(&self, run: Option<&str>) -> Result<i64> {
        let of_run = "SELECT max(seq) FROM events WHERE run = (SELECT number FROM runs WHERE id = ?)";
        let query = if run.is_some() { of_run } else { "SELECT max(rowid) FROM events" };
        let mark: Option<i64> =
            self.connection.query_row(query, rusqlite::params_from_iter(run), |row| row.get(0))?;
        Ok(mark.unwrap_or(0))
    }

    /// Whether the run has published a result, if only an empty one, since it was last continued.
    pub fn has_published(&self, run: &str) -> Result<bool> {
        Ok(self.connection.prepare_cached(HAS_PUBLISHED)?.query_row([run], |row| row.get(0))?)
    }

    /// For each run with an event after the journal's `mark`, oldest first: its start, and what it last turned on.
    pub fn bookends(&self, mark: i64) -> Result<Vec<(Entry, Event)>> {
        let mut query = self.connection.prepare_cached(BOOKENDS)?;
        let found = query.query_and_then([mark], |row| {
            let event = |column| anyhow::Ok(serde_json::from_str(row.get_ref(column)?.as_str()?)?);
            Ok((Entry { time: Timestamp::from_millisecond(row.get(0)?)?, event: event(1)? }, event(2)?))
        })?;
        found.collect()
    }
}
