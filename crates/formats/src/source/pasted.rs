//! What web pages and word processors put into text, and nobody sees.

/// Joiners are not among them: some scripts need those.
fn is_unseen(letter: char) -> bool {
    "\u{a0}\u{ad}\u{2007}\u{200b}\u{200e}\u{200f}\u{202f}\u{2060}\u{feff}".contains(letter)
}

/// The cure, if `text` holds a character that looks like a space or like nothing.
pub(crate) fn unseen(text: &str) -> Option<String> {
    let letter = text.chars().find(|letter| is_unseen(*letter))?;
    Some(match letter.is_whitespace() {
        true => "replace the non-breaking spaces here with ordinary ones".into(),
        false => format!("remove the invisible character U+{:04X} here", u32::from(letter)),
    })
}

/// For a rule or a pattern, which would silently match nothing. The error says how to correct it.
pub(crate) fn check(text: &str) -> Result<(), String> {
    let is_typeset = |word: &str| word.starts_with(['“', '„', '‘', '–', '—']) && word.chars().count() > 1;
    let typeset = || "replace the curly quotes or long dashes here with plain ones".into();
    unseen(text).or_else(|| text.split([' ', '(']).any(is_typeset).then(typeset)).map_or(Ok(()), Err)
}
