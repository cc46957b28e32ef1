//! The marks that the engine puts in a document. No agent's text keeps one, or can hide one.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

/// Control characters, and those that turn the direction of text round.
static UNSEEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[[\p{Cc}\u{202a}-\u{202e}\u{2066}-\u{2069}\u{feff}]--[\n\t]]"));

/// Ours, and what could be taken for one.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r" ?(⟦[^⟦⟧\n]*⟧|[\[(\p{Ps}]+[\s*_\\\p{Cf}]*[✓✔☑✅√🗸][^\p{Ps}\p{Pe}\n]*\p{Pe}+|[✓✔☑✅√🗸]\x{fe0f}? ?\S+:\d+)|[⟦⟧〚〛]",
    )
});

/// HTML could hide a mark, and an entity could spell one.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"<https?://[^\s<>]*>|&(lt|gt|amp);|(?<tag><[A-Za-z!/?])|(?<entity>&#?\w+;)"));

/// Code on one line, which neither a table nor an address can take apart.
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)(?:^|\s)[(*]*`[^`|\n]+`"));

static FENCED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^```[\w+#-]*\n(?s:.*?)^```$"));

/// What could pair backticks in another way: one that is left over, or a link that might hold one.
static DOUBT: LazyLock<Regex> = LazyLock::new(|| pattern(r"`|\]\[|\]\([^()\s\\<]*(?:[(\s\\<]|$)"));

/// A link's target in angle brackets, which would be taken for HTML.
static WRAPPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\]\(<([^<>\n]*)>"));

pub(super) fn without_marks(text: &str) -> String {
    let text = UNSEEN.replace_all(text, "");
    let mut text = WRAPPED
        .replace_all(&text, |link: &Captures| format!("]({}", link[1].replace(' ', "%20")))
        .into_owned();
    // Taking one out may join the halves of another.
    for _ in 0..8 {
        text = MARK.replace_all(&text, "").into_owned();
    }
    if MARK.is_match(&text) {
        text.retain(|c| !"✓✔☑✅√🗸".contains(c));
    }
    let prose = |text: &str| String::from_iter(text.split_inclusive("\n\n").map(escaped_around_code));
    let (is_plain, mut result, mut copied) = (has_plain_fences(&text), String::new(), 0);
    for code in FENCED.find_iter(&text).filter(|_| is_plain) {
        result.extend([&prose(&text[copied..code.start()]), code.as_str()]);
        copied = code.end();
    }
    result + &prose(&text[copied..])
}

/// The same for one of several parts of a document, where a fence left open would turn the next part inside out.
pub(super) fn part_without_marks(text: &str) -> String {
    let text = without_marks(text);
    if has_plain_fences(&text) { text } else { text.replace("```", "\\`\\`\\`").replace("~~~", "\\~\\~\\~") }
}

/// Whether every reader of Markdown pairs the fences as `FENCED` does.
fn has_plain_fences(text: &str) -> bool {
    !text.contains("~~~") && text.matches("```").count() == 2 * FENCED.find_iter(text).count()
}

/// `Vec<u8>` stays as it is, where every reader of Markdown takes it for code.
fn escaped_around_code(paragraph: &str) -> String {
    let is_plain = !DOUBT.is_match(&CODE.replace_all(paragraph, " "));
    let (mut text, mut copied) = (String::new(), 0);
    for code in CODE.find_iter(paragraph).filter(|_| is_plain) {
        text.extend([&escaped(&paragraph[copied..code.start()]), code.as_str()]);
        copied = code.end();
    }
    text + &escaped(&paragraph[copied..])
}

fn escaped(text: &str) -> String {
    let escaped =
        MARKUP.replace_all(text, |found: &Captures| match (found.name("tag"), found.name("entity")) {
            (Some(_), _) => found[0].replacen('<', "&lt;", 1),
            (_, Some(_)) => found[0].replacen('&', "&amp;", 1),
            _ => found[0].into(),
        });
    escaped.into_owned()
}

pub(super) fn mark(text: &str) -> String {
    format!("⟦{}⟧", text.replace('`', "%60"))
}

pub(super) fn confirmed(place: &str, line: usize) -> String {
    mark(&format!("✓ {place}:{line}"))
}

const SIGNATURE: &str = "Wavelock's marks:";

/// The last line of a marked document.
pub(super) fn legend(text: &str) -> String {
    mark(&format!("{SIGNATURE} {text}"))
}

pub(super) fn has_legend(text: &str) -> bool {
    text.contains(&format!("⟦{SIGNATURE}"))
}
