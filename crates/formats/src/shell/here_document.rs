//! Here-documents, whose bodies follow the line that announces them.

use std::ops::Range;

use super::HOLE;
use super::hazards::Position;
use super::lexer::{Lexer, Word};
use super::words::Quoting;

pub(super) struct HereDocument {
    delimiter: String,
    /// Where the delimiter stands in the output.
    written: Range<usize>,
    is_quoted: bool,
    strips_tabs: bool,
    pipeline: usize,
}

impl Lexer<'_> {
    /// What follows `<<`.
    pub(super) fn announce_here_document(&mut self, pipeline: usize) {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let start = self.out.len();
        let word = self.word();
        self.misplaced.push((word.holes, Position::Delimiter));
        let (written, is_quoted) = (start..self.out.len(), self.out[start..].contains(['\'', '"', '\\']));
        self.pending.push(HereDocument { delimiter: word.text, written, is_quoted, strips_tabs, pipeline });
    }

    /// Reads a line break and the bodies that wait for it.
    pub(super) fn end_line(&mut self) {
        self.copy();
        let mut renamed = Vec::new();
        for document in std::mem::take(&mut self.pending) {
            let first = self.next_hole;
            let (mut body, mut last_line) = self.take_body(&document);
            let has_values = body.contains(HOLE);
            if document.is_quoted && has_values {
                // Nothing expands under a quoted delimiter, so the quoting moves to the body.
                body = body.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`");
                let mut delimiter = String::from("WAVE_TEXT");
                while body.contains(&delimiter) {
                    delimiter.push('_');
                }
                last_line = format!("{delimiter}\n");
                renamed.push((document.written, delimiter));
            }
            if has_values || !document.is_quoted {
                let mut expanded = Word::default();
                self.within(&body, |lexer| {
                    while lexer.peek().is_some() {
                        lexer.piece(Quoting::HereDocument, &mut expanded);
                    }
                });
                self.pending.clear();
                body = expanded.text;
            } else {
                self.out.push_str(&body);
            }
            self.out.push_str(&last_line);
            self.fed.push((document.pipeline, first..self.next_hole));
            self.inputs.push((document.pipeline, body));
        }
        for (written, delimiter) in renamed.into_iter().rev() {
            self.out.replace_range(written, &delimiter);
        }
    }

    /// The body, and the line that ends it.
    fn take_body(&mut self, document: &HereDocument) -> (String, String) {
        let mut body = String::new();
        while let Some(line) = self.input[self.at..].split_inclusive(|c| *c == '\n').next() {
            self.at += line.len();
            let line = String::from_iter(line);
            let bare = if document.strips_tabs { line.trim_start_matches('\t') } else { &line };
            if bare.trim_end_matches('\n') == document.delimiter {
                return (body, line);
            }
            body.push_str(&line);
        }
        self.is_malformed = true;
        if !body.ends_with('\n') && body.contains(HOLE) {
            body.push('\n');
        }
        (body, String::new())
    }
}
