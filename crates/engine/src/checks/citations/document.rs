//! Finds a Markdown document's quotations and numbers, and the link that each is credited to.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::numbers::{Number, numbers};
use crate::checks::marks::pattern;

/// An inline link, whose label is ordinary text, or a bare address.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\[(?<label>[^\[\]]*)\]\((?<target>(?:[^\s()"]|\([^\s()"]*\))+)\)|https?://[^\s<>()\[\]|"”»]*[^\s<>()\[\]|"”».,;:!?']"#,
    )
});

/// What starts a heading, a list item or a table's row. The number in it claims nothing.
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(#{1,6}\s+(\d{1,2}\.\s)?|[-*+]\s|\d{1,2}[.)]\s|\|)"));

/// The marks that open a quotation, and those that close it.
const PAIRS: &[(&str, &str)] = &[
    ("\"“”„‟＂〝", "\"”“＂〞"),
    ("«", "»"),
    ("»", "«»"),
    ("‹", "›"),
    ("›", "‹"),
    ("「", "」"),
    ("『", "』"),
    (SINGLE, "'’‘"),
];
const SINGLE: &str = "'‘‚";

/// How far a closing mark is looked for. Without one, a quotation runs to the next link.
const MAX_QUOTED_CHARS: usize = 4000;

pub(super) struct Claim {
    pub text: Range<usize>,
    /// Absent for a quotation.
    pub number: Option<Number>,
    /// Where its mark goes.
    pub end: usize,
    /// The target of the next link in its paragraph, list item or table row.
    pub source: Option<String>,
    /// What leads up to it there.
    pub context: Range<usize>,
}

struct Link {
    whole: Range<usize>,
    /// The part that a reader does not take for prose.
    address: Range<usize>,
    target: String,
}

/// In the order of their marks.
pub(super) fn claims(document: &str) -> Vec<Claim> {
    let mut claims = Vec::new();
    for block in blocks(document) {
        let text = &document[block.clone()];
        let links = links(text);
        // With the addresses blanked out, at the same offsets.
        let mut prose = text.to_owned();
        let marker = ITEM.find(text).map(|marker| marker.range());
        for hidden in links.iter().map(|link| link.address.clone()).chain(marker) {
            prose.replace_range(hidden.clone(), &"\0".repeat(hidden.len()));
        }
        let quoted = quotations(&prose, &links);
        quoted.iter().for_each(|(quoted, _)| prose.replace_range(quoted.clone(), &"\0".repeat(quoted.len())));
        let quoted = quoted.into_iter().map(|(words, end)| (words, end, None));
        let figures = numbers(&prose).map(|number| (number.at.clone(), number.at.end, Some(number)));
        claims.extend(quoted.chain(figures).map(|(words, end, number)| {
            Claim {
                text: block.start + words.start..block.start + words.end,
                number,
                end: block.start + end,
                source: links
                    .get(links.partition_point(|link| link.address.start < end))
                    .map(|link| link.target.clone()),
                context: block.start + text.ceil_char_boundary(end.saturating_sub(200))..block.start + end,
            }
        }));
    }
    claims.sort_by_key(|claim| claim.end);
    claims
}

/// A block quotation, with all its paragraphs, is one.
fn blocks(document: &str) -> Vec<Range<usize>> {
    let (mut blocks, mut start, mut is_open) = (Vec::<Range<usize>>::new(), 0, false);
    for line in document.split_inclusive('\n') {
        let end = start + line.len();
        let is_quoted = |text: &str| ITEM.replace(text, "").trim_start().starts_with('>');
        match blocks.last_mut().filter(|_| is_open) {
            _ if line.trim().is_empty() => {}
            Some(last)
                if !ITEM.is_match(line) && (!is_quoted(line) || is_quoted(&document[last.clone()])) =>
            {
                last.end = end
            }
            _ => blocks.push(start..end),
        }
        (start, is_open) = (end, !line.trim().is_empty() && !line.starts_with(['#', '|']));
    }
    blocks
}

fn links(text: &str) -> Vec<Link> {
    let link = |found: regex::Captures| {
        let whole = found.get_match().range();
        let target = found.name("target").map_or(&found[0], |target| target.as_str()).to_owned();
        // A label that only repeats the file's name is no prose either.
        let label = found.name("label").filter(|label| {
            !label.as_str().contains(char::is_alphabetic) || !target.ends_with(label.as_str())
        });
        Link { address: label.map_or(whole.start, |label| label.end())..whole.end, whole, target }
    };
    LINK.captures_iter(text).map(link).collect()
}

/// The words of each, and where its mark goes.
fn quotations(prose: &str, links: &[Link]) -> Vec<(Range<usize>, usize)> {
    let trimmed = |range: Range<usize>| {
        let end = range.start
            + prose[range.clone()]
                .trim_end_matches(|c: char| c.is_whitespace() || "(<>—–-\0".contains(c))
                .len();
        (range.start..end, end)
    };
    let (mut found, mut from) = (Vec::new(), 0);
    let lead = prose.trim_start_matches(|c: char| c.is_whitespace() || c == '\0');
    if lead.starts_with('>') {
        // All of it is quoted, whatever links interrupt it.
        let mut start = prose.len() - lead.len();
        for link in
            links.iter().map(|link| link.whole.clone()).chain(std::iter::once(prose.len()..prose.len()))
        {
            found.push(trimmed(start.min(link.start)..link.start));
            start = link.end + usize::from(prose[link.end..].starts_with(')'));
        }
        from = prose.len();
    }
    while let Some((at, opener, pair)) = prose[from..].char_indices().find_map(|(offset, c)| {
        let pair = PAIRS.iter().find(|(openers, _)| opens(prose, from + offset, openers))?;
        Some((from + offset, c, pair))
    }) {
        from = at + opener.len_utf8();
        let limit = links
            .get(links.partition_point(|link| link.whole.start < from))
            .map_or(prose.len(), |link| link.whole.start);
        let quotation = match closer(prose, from, limit, pair) {
            Some(closer) => (from..closer.start, closer.end),
            // An apostrophe, or an arrow.
            None if "'»›".contains(opener) => continue,
            None => trimmed(from..limit),
        };
        from = quotation.1;
        found.push(quotation);
    }
    found.retain(|(words, _)| prose[words.clone()].contains(char::is_alphanumeric));
    found
}

fn opens(prose: &str, at: usize, openers: &str) -> bool {
    let (before, mut after) = (&prose[..at], prose[at..].chars());
    let Some(mark) = after.next().filter(|c| openers.contains(*c)) else { return false };
    match mark {
        '\'' => !before.ends_with(char::is_alphanumeric) && after.next().is_some_and(|c| !c.is_whitespace()),
        // After a digit, these are inches.
        '"' | '”' => !before.ends_with(|c: char| c.is_ascii_digit()),
        _ => true,
    }
}

/// `limit` is where the next link starts.
fn closer(prose: &str, from: usize, limit: usize, (openers, closers): &(&str, &str)) -> Option<Range<usize>> {
    let (mut depth, mut last) = (0, None);
    for (offset, c) in prose[from..].char_indices().take(MAX_QUOTED_CHARS) {
        let (at, end) = (from + offset, from + offset + c.len_utf8());
        let starts_word = prose[..at].ends_with(|c: char| c.is_whitespace() || c == '(')
            && prose[end..].starts_with(char::is_alphanumeric);
        let is_inner = openers.contains(c) && (starts_word || !closers.contains(c));
        if *openers == SINGLE {
            // The apostrophe of a plural looks like the end, so the last one counts.
            if is_inner || last.is_some() && at >= limit {
                break;
            } else if closers.contains(c) && !prose[end..].starts_with(char::is_alphanumeric) {
                last = Some(at..end);
            }
        } else if is_inner {
            depth += 1;
        } else if closers.contains(c) {
            if depth == 0 {
                return Some(at..end);
            }
            depth -= 1;
        }
    }
    last
}
