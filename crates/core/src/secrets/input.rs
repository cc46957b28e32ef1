//! Text that may be only the beginning of a stream.

use std::cell::Cell;

/// How far any matcher looks back.
pub(super) const CONTEXT: usize = 64;

/// Notes any read past the end, after which a verdict holds only if nothing more will arrive.
pub(super) struct Input<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) ran_out: Cell<bool>,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, ran_out: Cell::new(false) }
    }

    pub(super) fn get(&self, at: usize) -> Option<u8> {
        if at >= self.bytes.len() {
            self.ran_out.set(true);
        }
        self.bytes.get(at).copied()
    }

    pub(super) fn before(&self, at: usize) -> &'a [u8] {
        &self.bytes[at.saturating_sub(CONTEXT)..at]
    }

    /// Where `text` ends, if it starts here.
    pub(super) fn after(&self, at: usize, text: &[u8]) -> Option<usize> {
        text.iter().zip(at..).all(|(&byte, at)| self.get(at) == Some(byte)).then_some(at + text.len())
    }

    /// Where a run of at most `limit` such bytes ends.
    pub(super) fn run(&self, at: usize, limit: usize, belongs: impl Fn(u8) -> bool) -> usize {
        (at..at + limit).find(|&at| !self.get(at).is_some_and(&belongs)).unwrap_or(at + limit)
    }

    pub(super) fn hex(&self, at: usize, digits: usize) -> Option<u32> {
        (at..at + digits).try_fold(0, |sum, at| Some(sum * 16 + char::from(self.get(at)?).to_digit(16)?))
    }

    /// The character that a JSON escape stands for, and where the escape ends.
    pub(super) fn escape(&self, at: usize) -> Option<(char, usize)> {
        let letter = self.get(self.after(at, b"\\")?)?;
        if letter != b'u' {
            let index = b"\"\\/bfnrt".iter().position(|&known| known == letter)?;
            return Some((b"\"\\/\x08\x0c\n\r\t"[index].into(), at + 2));
        }
        let first = self.hex(at + 2, 4)?;
        if let Some(character) = char::from_u32(first) {
            return Some((character, at + 6));
        }
        let second = self.hex(self.after(at + 6, b"\\u")?, 4)?;
        Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, at + 12))
    }

    /// Where the byte or the whole JSON escape that starts here ends.
    pub(super) fn step(&self, at: usize) -> usize {
        self.escape(at).map_or(at + 1, |(_, end)| end)
    }
}
