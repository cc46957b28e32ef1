//! The little Markdown that waves and role prompts use. Every piece is a slice of its file.

use std::sync::Arc;

use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::source::{Source, Span};
use crate::yaml::{Data, Node};

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    source: &'a Arc<Source>,
    pub text: &'a str,
}

/// A `##` or `###` heading, and the text up to the next.
pub(super) struct Section<'a> {
    pub level: usize,
    pub heading: Text<'a>,
    pub body: Text<'a>,
}

fn fence_length(line: &str) -> usize {
    let line = line.trim_start();
    let rest = line.trim_start_matches('`');
    Some(line.len() - rest.len()).filter(|length| *length >= 3 && !rest.contains('`')).unwrap_or(0)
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
        let rest =
            self.text.strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(char::is_whitespace));
        rest.map(|rest| self.part(rest))
    }

    pub(super) fn bullets(self, errors: &mut Diagnostics) -> Vec<Self> {
        let fault =
            |line: Self| Diagnostic::new(&line.span(), "this section is a list", "start the line with `- `");
        self.lines().filter_map(|line| errors.keep(line.as_bullet().ok_or_else(|| fault(line)))).collect()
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

    /// The content of the first fenced block.
    pub(super) fn fenced(self) -> Option<Self> {
        let mut lines = self.lines();
        let open = lines.find(|line| fence_length(line.text) > 0)?;
        let close = lines.find(|line| fence_length(line.text) >= fence_length(open.text))?;
        Some(self.part(&self.source.text[open.span().range.end..close.span().range.start]))
    }

    pub(super) fn sections(self) -> Fallible<Vec<Section<'a>>> {
        let (mut headings, mut open): (Vec<Self>, Option<Self>) = Default::default();
        for line in self.lines() {
            match open {
                Some(fence) if fence_length(line.text) >= fence_length(fence.text) => open = None,
                None if fence_length(line.text) > 0 => open = Some(line),
                None if matches!(line.text.split_whitespace().next(), Some("##" | "###")) => {
                    headings.push(line)
                }
                _ => {}
            }
        }
        if let Some(fence) = open {
            let suggestion = "close it, or the one above that was left open, with a line of three backticks";
            return Err(Diagnostic::new(&fence.span(), "this code block is never closed", suggestion));
        }
        let ends = headings.iter().skip(1).map(|next| next.span().range.start).chain([self.span().range.end]);
        let section = |(line, end): (&Self, usize)| {
            let title = line.text.trim_start_matches('#');
            let body = self.part(&self.source.text[line.span().range.end..end]);
            Section { level: line.text.len() - title.len(), heading: self.part(title), body }
        };
        Ok(headings.iter().zip(ends).map(section).collect())
    }
}
