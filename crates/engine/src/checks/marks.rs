//! The marks that the engine puts in a document. No agent's text keeps one, or can hide one.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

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

pub(super) fn without_marks(text: &str) -> String {
    let mut text = UNSEEN.replace_all(text, "").into_owned();
    // Taking one out may join the halves of another.
    for _ in 0..8 {
        text = MARK.replace_all(&text, "").into_owned();
    }
    if MARK.is_match(&text) {
        text.retain(|c| !"✓✔☑✅√🗸".contains(c));
    }
    let escaped =
        MARKUP.replace_all(&text, |found: &Captures| match (found.name("tag"), found.name("entity")) {
            (Some(_), _) => found[0].replacen('<', "&lt;", 1),
            (_, Some(_)) => found[0].replacen('&', "&amp;", 1),
            _ => found[0].into(),
        });
    escaped.into_owned()
}

pub(super) fn mark(text: &str) -> String {
    format!("⟦{text}⟧")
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
