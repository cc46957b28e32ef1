use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

/// Held by the one process that drives a run. The kernel releases it if that process dies.
pub(crate) struct RunLock(File);

impl RunLock {
    pub(crate) fn take(run_dir: &Path) -> Result<Option<Self>> {
        fs_err::create_dir_all(run_dir)?;
        let dir = fs_err::File::open(run_dir)?.into_file();
        // A process that was just killed may take a moment to let go.
        let mut turns = 20;
        while turns > 0 {
            match dir.try_lock() {
                Ok(()) => return Ok(Some(Self(dir))),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
            // Someone who only asks whether it is held shares it, however slowly, and is no reason to give up.
            turns -= u32::from(Self::is_held(run_dir));
        }
        Ok(None)
    }

    pub(crate) fn is_held(run_dir: &Path) -> bool {
        File::open(run_dir).is_ok_and(|dir| dir.try_lock_shared().is_err())
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}
