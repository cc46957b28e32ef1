//! The text of a file, and places in it.

pub(crate) mod pasted;

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::diagnostics::printable;

const MAX_FILE_MIB: u64 = 16;

/// A file's text as all of a project's are read: without a byte-order mark, and with plain line ends.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    Source::decode(bytes, "").map(|source| source.text.clone())
}

#[derive(Debug)]
pub(crate) struct Source {
    /// As messages show it.
    pub name: String,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { name: name.into(), text, line_starts: OnceLock::new() })
    }

    /// The error does not name the file: the caller knows how the user spelled it.
    pub(crate) fn read(path: &Path, name: &str) -> io::Result<Arc<Self>> {
        // Opening a named pipe would block for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
        Self::decode(&bytes, name)
    }

    pub(crate) fn decode(bytes: &[u8], name: &str) -> io::Result<Arc<Self>> {
        if bytes.len() as u64 > MAX_FILE_MIB << 20 {
            return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
        }
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = valid.split('\0').next().unwrap_or_default();
        if text.len() < bytes.len() {
            let line = text.matches('\n').count() + 1;
            return Err(io::Error::other(format!("line {line} is not UTF-8 text; save the file as UTF-8")));
        }
        Ok(Self::new(name, text))
    }

    pub(crate) fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        Span { source: Some(self.clone()), range: start..self.text.ceil_char_boundary(range.end.max(start)) }
    }

    pub(crate) fn whole(self: &Arc<Self>) -> Span {
        self.span(0..self.text.len())
    }

    /// The number, from 1, and the extent of the line that holds `offset`.
    pub(crate) fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts();
        let number = starts.partition_point(|start| *start <= offset);
        (number, starts[number - 1]..starts.get(number).map_or(self.text.len(), |next| next - 1))
    }

    /// Where line `number`, from 1, begins.
    pub(crate) fn line_start(&self, number: usize) -> usize {
        self.line_starts().get(number.saturating_sub(1)).copied().unwrap_or(self.text.len())
    }

    fn line_starts(&self) -> &[usize] {
        let after_breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
        self.line_starts.get_or_init(|| [0].into_iter().chain(after_breaks).collect())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub source: Option<Arc<Source>>,
    pub range: Range<usize>,
}

impl Span {
    pub(crate) const NOWHERE: Self = Self { source: None, range: 0..0 };

    /// `owner`, then the file and line if there are any.
    pub(crate) fn cite(&self, owner: &str) -> String {
        let Some(source) = &self.source else { return owner.into() };
        printable(&format!("{owner}, {}:{}", source.name, source.line_at(self.range.start).0))
    }

    /// Steps past the next occurrence of `needle` and gives its place; failing that, what is left.
    pub(crate) fn advance_to(&mut self, needle: &str) -> Self {
        let found = self.source.as_ref().and_then(|source| source.text[self.range.clone()].find(needle));
        let Some(offset) = found else {
            // Giving up keeps many misses from each searching all of it.
            let left = self.clone();
            self.range.end = self.range.start;
            return left;
        };
        let start = self.range.start + offset;
        self.range.start = start + needle.len();
        Self { source: self.source.clone(), range: start..self.range.start }
    }
}
