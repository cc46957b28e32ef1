//! Finds a Markdown document's quotations and numbers, and the link that each is credited to.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::links::{Link, Targets};
use super::numbers::{Number, numbers};
use crate::text::pattern;

/// A block of code, or a picture.
static UNTRACED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ms)^ *```[^`\n]*\n.*?^ *```+ *$|!\[[^\[\]\n]*\]\([^()\n]*\)"));

static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`\n]+`"));

static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[.!?]\s"));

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
const MAX_LEAD_BYTES: usize = 200;

pub(super) struct Claim {
    pub text: Range<usize>,
    /// Absent for a quotation.
    pub number: Option<Number>,
    /// Where its mark goes.
    pub end: usize,
    /// The target of the next link in its paragraph, list item or table row.
    pub source: Option<String>,
    /// The source is a link that leads up to it instead, which may not be meant as one.
    pub is_implied: bool,
    /// What leads up to it there.
    pub context: Range<usize>,
}

/// In the order of their marks.
pub(super) fn claims(document: &str) -> Vec<Claim> {
    // Each copy has parts blanked out, at the same offsets.
    let (mut claims, mut shown) = (Vec::new(), document.to_owned());
    UNTRACED.find_iter(document).for_each(|found| blank(&mut shown, found.range()));
    let (targets, definitions) = Targets::of(&shown);
    definitions.into_iter().for_each(|place| blank(&mut shown, place));
    for block in blocks(&shown) {
        let text = &shown[block.clone()];
        let code: Vec<_> = CODE.find_iter(text).map(|code| code.range()).collect();
        let is_syntax = ['"', '\'', '[', ']'];
        let mut prose =
            CODE.replace_all(text, |code: &Captures| code[0].replace(is_syntax, "\0")).into_owned();
        let links = targets.links(&prose);
        let marker = ITEM.find(text).map(|marker| marker.range());
        links.iter().map(|link| link.address.clone()).chain(marker).for_each(|part| blank(&mut prose, part));
        let quoted = quotations(&prose, &links);
        quoted.iter().for_each(|(quoted, _)| blank(&mut prose, quoted.clone()));
        let stops: Vec<_> = SENTENCE_END.find_iter(&prose).map(|stop| stop.end()).collect();
        let quoted = quoted.into_iter().map(|(words, end)| (words, end, None));
        let figures = numbers(&prose).map(|number| (number.at.clone(), number.at.end, Some(number)));
        claims.extend(quoted.chain(figures).map(|(words, end, number)| {
            let lead = lead_in(&prose, &links, &stops, end);
            let next = links.get(links.partition_point(|link| link.address.start < end));
            let around =
                code.get(code.partition_point(|code| code.end < end)).filter(|code| code.start < end);
            Claim {
                text: block.start + words.start..block.start + words.end,
                number,
                end: block.start + around.map_or(end, |code| code.end),
                source: lead.or(next).map(|link| link.target.clone()),
                is_implied: lead.is_some(),
                context: block.start + text.ceil_char_boundary(end.saturating_sub(200))..block.start + end,
            }
        }));
    }
    claims.sort_by_key(|claim| claim.end);
    claims
}

fn blank(text: &mut String, part: Range<usize>) {
    text.replace_range(part.clone(), &"\0".repeat(part.len()));
}

/// The only link of the sentence around `at`, if it comes before every claim: "In [the offer](a.md), it is 5."
fn lead_in<'a>(prose: &str, links: &'a [Link], stops: &[usize], at: usize) -> Option<&'a Link> {
    let next = stops.partition_point(|stop| *stop < at);
    let (start, end) = (stops[..next].last().map_or(0, |stop| *stop), stops.get(next).unwrap_or(&usize::MAX));
    let first = |from: usize| links.partition_point(|link| link.whole.start < from);
    let [link] = &links[first(start)..first(*end)] else { return None };
    let is_near = link.whole.end <= at && link.whole.start - start < MAX_LEAD_BYTES;
    let is_claim = |c: char| c == '\0' || c.is_numeric();
    (is_near && !prose[start..link.whole.start].trim_start_matches('\0').contains(is_claim)).then_some(link)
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
        // The '90s.
        '\'' | '‘' if after.as_str().get(..3).is_some_and(|year| year.ends_with("0s")) => false,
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
