//! A run as it is stored, for a bundle.

use anyhow::Result;

use super::{History, Journal, chain};
use crate::trace::Stamp;

impl Stamp {
    /// Whether it is the stamp of this event, in this place.
    pub(crate) fn fits(&self, previous: &str, seq: usize, body: &str) -> bool {
        chain::link(previous, seq as i64, self.time_ms, body) == self.hash
    }
}

impl Journal {
    /// The plan and the events, as the very text that their hashes are of.
    pub(crate) fn stored(&self, history: &History) -> Result<(String, Vec<(Stamp, String)>)> {
        let digest = history.run.start().plan.as_str();
        let plan = self
            .connection
            .query_row("SELECT body FROM plans WHERE digest = ?", [digest], |row| row.get(0))?;
        let mut query =
            self.connection.prepare("SELECT time_ms, hash, body FROM events WHERE run = ? ORDER BY seq")?;
        let events = query.query_map([history.number], |row| {
            Ok((Stamp { time_ms: row.get(0)?, hash: row.get(1)? }, row.get(2)?))
        })?;
        Ok((plan, events.collect::<Result<_, _>>()?))
    }
}
