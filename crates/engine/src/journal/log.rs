//! Lets a run's driver choose when to wait for the disk.

use anyhow::{Context, Result};

use super::Journal;

/// SQLite's write-ahead log. What is in it survives our own crash at once, and a power cut once it is synced.
pub(crate) struct Log {
    file: fs_err::File,
    is_synced: bool,
}

impl Journal {
    /// From now on, no transaction waits for the disk.
    pub(crate) fn take_log(&self) -> Result<Log> {
        let file = fs_err::File::open(self.dir.join("journal.db-wal"))?;
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Log { file, is_synced: true })
    }
}

impl Log {
    pub(crate) fn has_grown(&mut self) {
        self.is_synced = false;
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_synced, true) {
            self.file.sync_data().context("cannot write the journal")?;
        }
        Ok(())
    }
}
