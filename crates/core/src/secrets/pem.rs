//! Private keys in PEM armour, however their lines are escaped, quoted, indented or numbered.

use super::input::Input;

const LONGEST_KEY: usize = 16 * 1024;
/// Room between lines of the body, and for the `DEK-Info` or `Comment` fields before it.
const LONGEST_GAP: usize = 200;

/// Where the key ends, if one starts here. A header with no body is no key, but a body with no footer is.
pub(super) fn end(input: &Input, start: usize) -> Option<usize> {
    let header_end = armour(input, start, b"-----BEGIN ")?;
    let (mut at, mut body_end, mut is_quoted) = (header_end, None, false);
    while at < start + LONGEST_KEY && at < body_end.unwrap_or(header_end) + LONGEST_GAP {
        if let Some(footer_end) = armour(input, at, b"-----END ") {
            return body_end.and(Some(footer_end));
        }
        let run_end =
            input.run(at, LONGEST_KEY, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        let run = &input.bytes[at..run_end];
        if body_end.map_or_else(|| opens_body(run), |_| run.len() >= 16) {
            (body_end, is_quoted) = (Some(run_end), false);
        }
        match input.get(at) {
            Some(b'"') => is_quoted = true,
            // Masking must not swallow the structure of a JSON line.
            Some(b':') if is_quoted => break,
            None | Some(b'{' | b'}' | b'[' | b']' | b';') => break,
            _ if input.after(at, b"-----BEGIN ").is_some() => break,
            _ => {}
        }
        at = run_end.max(input.step(at));
    }
    body_end
}

fn armour(input: &Input, start: usize, opening: &[u8]) -> Option<usize> {
    let from = input.after(start, opening)?;
    let to = input.run(from, 40, |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' '));
    let label = &input.bytes[from..to];
    input
        .after(to, b"-----")
        .filter(|_| label.ends_with(b"PRIVATE KEY") || label.ends_with(b"PRIVATE KEY BLOCK"))
}

/// Hashes and identifiers lack one of the three kinds of character.
fn opens_body(run: &[u8]) -> bool {
    let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    run.len() >= 40 && kinds.iter().all(|kind| run.iter().any(kind))
}
