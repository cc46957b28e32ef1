//! Cutting and matching text.

use regex::Regex;

/// For one that is written in our own code.
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// With one space for each run of white space.
pub(crate) fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// At most the first `limit` bytes, marked if something was cut.
pub(crate) fn head(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    if end < text.len() { format!("{}…", &text[..end]) } else { text.into() }
}

/// At most the last `limit` bytes, marked if something was cut.
pub(crate) fn tail(text: &str, limit: usize) -> String {
    let text = text.trim();
    let start = text.ceil_char_boundary(text.len().saturating_sub(limit));
    if start > 0 { format!("…{}", &text[start..]) } else { text.into() }
}

/// A name that is safe in a branch and in a file name.
pub(crate) fn slug(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(60);
    if slug.is_empty() { "run".into() } else { slug }
}

pub(crate) fn one_line(text: &str) -> String {
    let spelled = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.to_string() }
    };
    text.chars().map(spelled).collect()
}
