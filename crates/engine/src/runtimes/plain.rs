use wavelock_core::event::Activity;

use super::{Conclusion, Reader};
use crate::text::head;
use crate::untrusted::MAX_FILE_BYTES;

/// Takes all of stdout as the final message.
#[derive(Default)]
pub(super) struct PlainReader {
    output: Vec<u8>,
    overflowed: bool,
    /// It stands in for an agent, so its message is reported as one's would be.
    speaks: bool,
}

impl PlainReader {
    pub(super) fn speaking() -> Self {
        Self { speaks: true, ..Self::default() }
    }
}

impl Reader for PlainReader {
    fn feed(&mut self, bytes: &[u8], _: &mut dyn FnMut(Activity)) {
        self.overflowed |= (self.output.len() + bytes.len()) as u64 > MAX_FILE_BYTES;
        if self.overflowed {
            self.output = Vec::new();
        } else {
            self.output.extend_from_slice(bytes);
        }
    }

    fn finish(self: Box<Self>, report: &mut dyn FnMut(Activity)) -> Conclusion {
        if self.speaks && !self.output.is_empty() {
            report(Activity::Said(head(&String::from_utf8_lossy(&self.output), 2000)));
        }
        Conclusion { message: (!self.overflowed).then_some(self.output), ..Conclusion::default() }
    }
}
