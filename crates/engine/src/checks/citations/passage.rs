//! A source's text, in a form where typography and line breaks make no difference.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::numbers::{Number, numbers};
use crate::text::pattern;

/// Markdown's own signs, and characters that take no room.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[\s>]*>|\[(?<label>[^\[\]]*)\]\([^\s()]*\)|\\(?<escaped>[[:punct:]])|\B\*+|\*+\B|\b_+|_+\b|[`\p{Cf}]",
    )
});

const SPELLINGS: &[(&str, &str)] =
    &[("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("…", "..."), ("ﬁ", "fi"), ("ﬂ", "fl"), ("ﬀ", "ff")];

pub(super) struct Passage {
    text: String,
    /// Where in `text` each line begins.
    lines: Vec<usize>,
    numbers: Vec<Number>,
}

impl Passage {
    pub(super) fn new(source: &str) -> Self {
        let (mut text, mut lines) = (String::new(), Vec::new());
        for line in source.lines() {
            lines.push(text.len());
            let line = DECORATION.replace_all(line, "$label$escaped");
            let line = SPELLINGS.iter().fold(line.into_owned(), |line, (from, to)| line.replace(from, to));
            let line =
                line.replace(|c| "\"“”„‟«»‹›‘’‚ʼ＂".contains(c), "'").replace(|c| "‐‑‒–−".contains(c), "-");
            // Columns that only spaces part must not run together into one number.
            let line = line.trim().replace('\t', "  ").replace("  ", " \n");
            for piece in line.split_inclusive(char::is_whitespace) {
                let (word, breaks) = (piece.trim_end(), piece.ends_with('\n'));
                if word.is_empty() && breaks && text.ends_with(' ') {
                    text.pop();
                    text.push('\n');
                } else if !word.is_empty() {
                    text.extend([word, if breaks { "\n" } else { " " }]);
                }
            }
            if text.ends_with(' ') {
                text.pop();
                let is_hyphenated =
                    text.strip_suffix('-').is_some_and(|rest| rest.ends_with(char::is_alphabetic));
                text.push_str(if is_hyphenated { "" } else { "\n" });
            }
        }
        Self { numbers: numbers(&text).collect(), text: text.replace('\n', " "), lines }
    }

    /// The line where exactly these words stand. The first letter's case and a closing stop are the quoter's.
    pub(super) fn line_quoting(&self, quotation: &str) -> Option<usize> {
        let quotation = Self::new(quotation).text;
        let quotation = quotation.trim();
        let quotation =
            quotation.strip_suffix(['.', ',']).filter(|rest| !rest.ends_with('.')).unwrap_or(quotation);
        let mut rest = quotation.chars();
        let first = rest.next()?;
        let forms = [first.to_string(), first.to_uppercase().collect(), first.to_lowercase().collect()];
        let start = forms.iter().map(|first| format!("{first}{}", rest.as_str())).find_map(|form| {
            let starts = self.text.match_indices(&form).map(|(start, _)| start);
            starts.into_iter().find(|start| !self.splits(*start) && !self.splits(start + form.len()))
        })?;
        Some(self.line_at(start))
    }

    /// Of the lines that have this number, the one that shares the most words with `context`.
    pub(super) fn line_giving(&self, number: &Number, context: &str) -> Option<usize> {
        let words = |text: &str| -> HashSet<_> {
            text.split(|c: char| !c.is_alphabetic()).map(str::to_lowercase).collect()
        };
        let context = words(context);
        let places = self.numbers.iter().filter(|given| given.is(number)).map(|given| given.at.start);
        let mut places: Vec<_> = places.take(100).map(|at| (self.line_at(at), at)).collect();
        places.dedup_by_key(|(line, _)| *line);
        let best = places.into_iter().min_by_key(|&(line, at)| {
            let end = self.lines.get(line).copied().unwrap_or(self.text.len());
            // A whole page may be one line.
            let from = self.text.ceil_char_boundary(at.saturating_sub(500)).max(self.lines[line - 1]);
            let to = self.text.floor_char_boundary(at + 500).min(end);
            std::cmp::Reverse(words(&self.text[from..to]).intersection(&context).count())
        });
        best.map(|(line, _)| line)
    }

    fn line_at(&self, offset: usize) -> usize {
        self.lines.partition_point(|start| *start <= offset)
    }

    /// Whether this place is inside a word or a number: `legal` is not in `illegal`, nor `can` in `can't`.
    fn splits(&self, at: usize) -> bool {
        static WORD_END: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]$"));
        let joins = |c: Option<char>| c.is_some_and(|c| WORD_END.is_match(c.encode_utf8(&mut [0; 4])));
        let links = |c: Option<char>| matches!(c, Some('-' | '\''));
        let (mut before, mut after) = (self.text[..at].chars().rev(), self.text[at..].chars());
        let (b, a, c, d) = (before.next(), before.next(), after.next(), after.next());
        let number = self.numbers.get(self.numbers.partition_point(|number| number.at.end <= at));
        joins(b) && (joins(c) || links(c) && joins(d))
            || links(b) && joins(a) && joins(c)
            || number.is_some_and(|number| number.at.start < at || number.at.start == at && b == Some('-'))
    }
}
