//! The little Markdown that waves and role prompts use. Every piece is a slice of its file.

use std::sync::Arc;

use wavelock_core::Fence;

use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::source::{Source, Span};
use crate::yaml::{Data, Node};

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    source: &'a Arc<Source>,
    pub text: &'a str,
}

/// A heading, and the text up to the next `##` or `###`.
pub(super) struct Section<'a> {
    pub level: usize,
    pub heading: Text<'a>,
    pub body: Text<'a>,
}

/// What remains of words however they are spaced, capitalised or decorated.
pub(super) fn bare(words: &str) -> String {
    words.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Text<'a> {
    pub(super) fn of(source: &'a Arc<Source>) -> Self {
        Self { source, text: &source.text }
    }

    /// `part` is a slice of the same file.
    pub(super) fn part(self, part: &'a str) -> Self {
        Self { text: part.trim(), ..self }
    }

    pub(super) fn span(self) -> Span {
        let start = self.text.as_ptr() as usize - self.source.text.as_ptr() as usize;
        self.source.span(start..start + self.text.len())
    }

    pub(super) fn node(self) -> Node {
        Node { span: self.span(), data: Data::Text(self.text.into()) }
    }

    pub(super) fn lines(self) -> impl Iterator<Item = Self> {
        self.text.lines().map(move |line| self.part(line)).filter(|line| !line.text.is_empty())
    }

    /// Without one pair of quotes or backticks.
    pub(super) fn unquoted(self) -> Self {
        let inside = |quote| self.text.strip_prefix(quote)?.strip_suffix(quote);
        ['`', '"', '\''].into_iter().find_map(inside).map_or(self, |inside| self.part(inside))
    }

    pub(super) fn as_bullet(self) -> Option<Self> {
        let rest = self
            .text
            .strip_prefix(['-', '*', '+', '•', '–'])
            .filter(|rest| rest.starts_with(char::is_whitespace));
        rest.map(|rest| self.part(rest))
    }

    pub(super) fn bullets(self, errors: &mut Diagnostics) -> Vec<Self> {
        let fault =
            |line: Self| Diagnostic::new(&line.span(), "this section is a list", "start the line with `- `");
        self.prose().filter_map(|line| errors.keep(line.as_bullet().ok_or_else(|| fault(line)))).collect()
    }

    /// `key: value`.
    pub(super) fn pair(self) -> Fallible<(Self, Self)> {
        let pair = self.text.split_once(':').map(|(key, value)| (self.part(key), self.part(value)));
        pair.map(|(key, value)| (key.unquoted(), value.unquoted()))
            .filter(|(key, value)| !key.text.is_empty() && !value.text.is_empty())
            .ok_or_else(|| {
                Diagnostic::new(&self.span(), "this needs a key and a value", "write `key: value`")
            })
    }

    /// Splits at each `separator` that is outside brackets and double quotes.
    pub(super) fn split(self, separator: char) -> impl Iterator<Item = Self> {
        let (mut depth, mut is_quoted) = (0, false);
        let separates = move |letter: char| {
            match letter {
                '"' => is_quoted = !is_quoted,
                '(' | '[' | '{' if !is_quoted => depth += 1,
                ')' | ']' | '}' if !is_quoted && depth > 0 => depth -= 1,
                _ => {}
            }
            letter == separator && depth == 0 && !is_quoted
        };
        self.text.split(separates).map(move |item| self.part(item)).filter(|item| !item.text.is_empty())
    }

    /// The lines outside code blocks and comments, fences included, and the line that opens one and is not closed.
    fn scan(self) -> (Vec<Self>, Option<Self>) {
        let (mut shown, mut open): (Vec<Self>, Option<Self>) = Default::default();
        for line in self.lines() {
            let opening = open.unwrap_or(line);
            if opening.text.starts_with("<!--") {
                open = Some(opening).filter(|_| !line.text.contains("-->"));
            } else if open.is_none() {
                shown.push(line);
                open = Fence::of(line.text).map(|_| line);
            } else if Fence::of(opening.text).is_some_and(|fence| fence.ends_at(line.text)) {
                // It opens a block inside this one, and to end here would cut a prompt short.
                if Fence::of(line.text).is_some_and(|fence| !fence.info.is_empty()) {
                    break;
                }
                shown.push(line);
                open = None;
            }
        }
        (shown, open)
    }

    pub(super) fn prose(self) -> impl Iterator<Item = Self> {
        self.scan().0.into_iter()
    }

    /// The content of the first fenced block.
    pub(super) fn fenced(self) -> Option<Self> {
        let mut fences = self.prose().filter(|line| Fence::of(line.text).is_some());
        let (open, close) = (fences.next()?, fences.next()?);
        Some(self.part(&self.source.text[open.span().range.end..close.span().range.start]))
    }

    pub(super) fn sections(self) -> Fallible<Vec<Section<'a>>> {
        let (lines, open) = self.scan();
        if let Some(line) = open {
            let (what, how) = match Fence::of(line.text) {
                Some(_) => {
                    ("code block", "a line of three backticks; if it holds another block, fence it with four")
                }
                None => ("comment", "`-->`"),
            };
            let suggestion = format!("close it, or the one above that was left open, with {how}");
            return Err(Diagnostic::new(&line.span(), format!("this {what} is never closed"), suggestion));
        }
        let (mut sections, mut end) = (Vec::new(), self.span().range.end);
        for line in lines.into_iter().rev().filter(|line| line.text.starts_with('#')) {
            let title = line.text.trim_start_matches('#');
            let (level, at) = (line.text.len() - title.len(), line.span().range);
            sections.push(Section {
                level,
                heading: self.part(title),
                body: self.part(&self.source.text[at.end..end]),
            });
            if matches!(level, 2 | 3) {
                end = at.start;
            }
        }
        sections.reverse();
        Ok(sections)
    }
}
