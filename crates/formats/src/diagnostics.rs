//! Faults in files, collected so that the user sees all of them at once.

use std::collections::BTreeSet;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use crate::source::{Span, pasted};

/// How many bytes of a long line are shown before the fault, and from it on.
const CONTEXT: usize = 120;

const MAX_SHOWN: usize = 100;

/// The fields are in sorting order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Diagnostic {
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
    message: String,
    /// The offending text.
    text: String,
    suggestion: String,
    /// What stands before and after `text` on its line.
    #[serde(skip)]
    around: (String, String),
}

impl Diagnostic {
    pub(crate) fn new(at: &Span, message: impl AsRef<str>, suggestion: impl AsRef<str>) -> Box<Self> {
        let mut new = Box::new(Self {
            message: printable(message.as_ref()),
            suggestion: printable(suggestion.as_ref()),
            ..Self::default()
        });
        if let Some(source) = &at.source {
            let (text, start) = (&source.text, at.range.start);
            let (number, line) = source.line_at(start);
            let from = text.ceil_char_boundary(start.saturating_sub(CONTEXT)).max(line.start);
            let to = text.floor_char_boundary(start + CONTEXT).min(line.end);
            let end = if at.range.is_empty() { to } else { at.range.end.min(to) };
            new.file = Some(printable(&source.name));
            new.line = Some(number);
            new.column = Some(text[line.start..start].chars().count() + 1);
            new.text = printable(&text[start..end]);
            // No other advice helps while the text looks right.
            new.suggestion = pasted::unseen(&new.text).unwrap_or(std::mem::take(&mut new.suggestion));
            new.around = (printable(&text[from..start]), printable(&text[end..to]));
        }
        new
    }

    /// `what` is the subject of the sentence.
    pub(crate) fn unsupported(at: &Span, what: &str, suggestion: impl AsRef<str>) -> Box<Self> {
        Self::new(at, format!("{what} is not supported"), suggestion)
    }

    /// For a file that could not be read, so that it has no line to show.
    pub(crate) fn unreadable(file: &str, error: &std::io::Error) -> Box<Self> {
        let message = format!("cannot read `{file}`: {error}");
        let mut new = Self::new(&Span::NOWHERE, message, "check the file and its path");
        new.file = Some(printable(file));
        new
    }
}

/// One line of text that cannot drive a terminal or reorder what it shows.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        let (before, after) = &self.around;
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            let fault = AnnotationKind::Primary.span(before.len()..before.len() + self.text.len());
            let snippet = Snippet::source(format!("{before}{}{after}", self.text));
            group = group.element(snippet.path(file).line_start(line).annotation(fault));
        } else if let Some(file) = &self.file {
            group = group.element(Origin::path(file));
        }
        f.write_str(&Renderer::plain().render(&[group.element(Level::HELP.message(&self.suggestion))]))
    }
}

/// Every fault found, sorted by file and line, each once.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnostics(BTreeSet<Diagnostic>);

impl Diagnostics {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn add(&mut self, at: &Span, message: impl AsRef<str>, suggestion: impl AsRef<str>) {
        self.push(&Diagnostic::new(at, message, suggestion));
    }

    pub(crate) fn push(&mut self, diagnostic: &Diagnostic) {
        self.0.insert(diagnostic.clone());
    }

    /// Notes a failure, so that the caller can go on to find the next.
    pub(crate) fn keep<T>(&mut self, result: Fallible<T>) -> Option<T> {
        result.map_err(|diagnostic| self.push(&diagnostic)).ok()
    }
}

pub(crate) type Fallible<T> = Result<T, Box<Diagnostic>>;

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = (self.len() > MAX_SHOWN).then(|| format!("and {} more errors", self.len() - MAX_SHOWN));
        let shown = self.0.iter().take(MAX_SHOWN).map(Diagnostic::to_string).chain(more);
        f.write_str(&shown.collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}
