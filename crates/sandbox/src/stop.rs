use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

/// A signal that ends every confined process supervised with it.
#[derive(Clone)]
pub struct Stop(Arc<(PipeReader, Mutex<Option<PipeWriter>>)>);

impl Stop {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(Arc::new((reader, Mutex::new(Some(writer))))))
    }

    /// Closes the pipe, which wakes everyone who polls it.
    pub fn raise(&self) {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    pub fn is_raised(&self) -> bool {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}
