//! The runs of a batch, and the locks of batches and detached runs. A lock says only who is at work now.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{History, Journal, RunLock};
use crate::refusal::refuse;
use crate::{Engine, private_dir};

/// A file by this name asks the holder of a batch's lock to stop.
const STOP: &str = "stop";

impl Journal {
    /// The latest run of each of the batch's items, oldest first.
    pub fn batch(&self, batch: &str) -> Result<Vec<History>> {
        self.batch_ids(batch)?.iter().map(|id| self.load(Some(id))).collect()
    }

    pub fn batch_ids(&self, batch: &str) -> Result<Vec<String>> {
        let mut query = self.connection.prepare(
            "SELECT id, max(number) FROM runs CROSS JOIN events ON run = number AND seq = 1
             WHERE body ->> '$.batch.batch' = ? GROUP BY body ->> '$.batch.item' ORDER BY 2",
        )?;
        Ok(query.query_map([batch], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

impl Engine {
    /// Held by the one process that works through a batch.
    pub fn lock_batch(&self, id: &str) -> Result<impl Sized> {
        let dir = private_dir(self.batch_dir(id))?;
        let lock = RunLock::take(&dir)?.ok_or_else(|| {
            refuse(
                format!("batch {id} is still running"),
                format!("`wave status {id}` shows it; `wave cancel {id}` stops it"),
            )
        })?;
        std::fs::remove_file(dir.join(STOP)).ok();
        Ok(lock)
    }

    pub fn is_batch_asked_to_stop(&self, id: &str) -> bool {
        self.batch_dir(id).join(STOP).exists()
    }

    pub fn is_batch_live(&self, id: &str) -> bool {
        RunLock::is_held(&self.batch_dir(id))
    }

    /// Returns once the items that were at work have been cancelled.
    pub fn stop_batch(&self, id: &str) -> Result<()> {
        while self.is_batch_live(id) {
            fs_err::write(self.batch_dir(id).join(STOP), "")?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Locks `wanted` of the repository's first `limit` places for detached runs, if so many are free.
    pub fn take_places(&self, wanted: usize, limit: usize) -> Result<Option<Vec<File>>> {
        let (dir, mut taken) = (private_dir(self.state_dir().join("workers"))?, Vec::new());
        for number in 0..limit {
            let place = fs_err::File::create(dir.join(number.to_string()))?.into_file();
            taken.extend(place.try_lock().is_ok().then_some(place));
            if taken.len() == wanted {
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    pub fn batch_dir(&self, id: &str) -> PathBuf {
        self.state_dir().join("batches").join(id)
    }
}
