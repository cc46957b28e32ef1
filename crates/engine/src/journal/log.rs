//! Lets a run's driver choose when to wait for the disk.

use anyhow::{Context, Result};
use fs_err::File;

use super::Journal;

/// SQLite's write-ahead log. What is in it survives our own crash at once, and a power cut once it is synced.
pub(crate) struct Log {
    /// A journal that was restored from a dump has none, and each of its transactions waits.
    file: Option<File>,
    is_synced: bool,
}

impl Journal {
    /// From now on, no transaction waits for the disk.
    pub(crate) fn take_log(&self) -> Result<Log> {
        let mode: String = self.connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        let file = (mode == "wal").then(|| File::open(self.dir.join("journal.db-wal"))).transpose()?;
        self.connection.pragma_update(None, "synchronous", if file.is_some() { "NORMAL" } else { "FULL" })?;
        Ok(Log { file, is_synced: true })
    }
}

impl Log {
    pub(crate) fn has_grown(&mut self) {
        self.is_synced = false;
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_synced, true) {
            self.file.iter().try_for_each(File::sync_data).context("cannot write the journal")?;
        }
        Ok(())
    }
}
