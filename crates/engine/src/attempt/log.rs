use std::io::{self, Write};
use std::path::PathBuf;

use crate::text::tail;

/// How much of each stream is kept on disk.
const MAX_LOG_BYTES: usize = 64 << 20;

/// How much of the end of each stream explains a failure.
const TAIL_BYTES: usize = 3000;

/// One stream's file, created when there is something to put in it.
pub(super) struct Log {
    path: PathBuf,
    file: Option<fs_err::File>,
    length: usize,
    recent: Vec<u8>,
}

impl Log {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, recent: Vec::new() }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(2 * TAIL_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(2 * TAIL_BYTES));
        if self.is_full() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                self.path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                none.insert(fs_err::File::create(&self.path)?)
            }
        };
        file.write_all(bytes)?;
        self.length += bytes.len();
        if self.length > MAX_LOG_BYTES {
            writeln!(file, "\n[the rest is not kept: over {} MiB]", MAX_LOG_BYTES >> 20)?;
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.length > MAX_LOG_BYTES
    }

    pub(super) fn tail(&self) -> String {
        tail(&String::from_utf8_lossy(&self.recent), TAIL_BYTES)
    }
}
