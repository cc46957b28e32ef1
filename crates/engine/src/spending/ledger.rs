//! What each project has spent on each day. It is the user's, and shared by all their runs.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, params};
use wavelock_core::budget::Usage;

const SCHEMA: &str = "
    CREATE TABLE days (
        day TEXT NOT NULL,
        project TEXT NOT NULL,
        metered INTEGER NOT NULL,
        microdollars INTEGER NOT NULL,
        turns INTEGER NOT NULL,
        millis INTEGER NOT NULL,
        PRIMARY KEY (day, project, metered)
    );";

pub(crate) struct Ledger(Connection);

fn today() -> String {
    jiff::Zoned::now().date().to_string()
}

impl Ledger {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let connection =
            crate::database::open(&crate::private_dir(dir.into())?.join("spending.db"), SCHEMA, 1)?;
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(connection))
    }

    pub(super) fn add(&self, project: &str, metered: bool, usage: Usage) -> Result<()> {
        // An agent's own report can be any number, and must not overflow the sums.
        let [microdollars, turns, millis] =
            [usage.microdollars, usage.turns, usage.millis].map(|value| value.min(1 << 40) as i64);
        let mut insert = self.0.prepare_cached(
            "INSERT INTO days VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
             SET microdollars = microdollars + ?4, turns = turns + ?5, millis = millis + ?6",
        )?;
        insert.execute(params![today(), project, metered, microdollars, turns, millis])?;
        Ok(())
    }

    /// One project's spending today or, without a name, that of all. Then money counts only where it is billed.
    pub(super) fn today(&self, project: Option<&str>) -> Result<Usage> {
        let mut query = self.0.prepare_cached(
            "SELECT total(microdollars * (metered OR ?2 NOT NULL)), total(turns), total(millis)
             FROM days WHERE day = ?1 AND (?2 IS NULL OR project = ?2)",
        )?;
        Ok(query.query_row(params![today(), project], |row| {
            let sum = |column| row.get::<_, f64>(column).map(|sum| sum as u64);
            Ok(Usage { microdollars: sum(0)?, turns: sum(1)?, millis: sum(2)?, ..Usage::default() })
        })?)
    }
}
