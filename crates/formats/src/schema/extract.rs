//! Finds the JSON in a message.

use serde::de::IgnoredAny;

/// The JSON text inside a message: all of it, a fenced block, or the longest value amid prose.
pub fn json_in(text: &str) -> Option<&str> {
    locate(text).ok()
}

/// The error is the text that was most likely meant as JSON, for a message that says what is wrong.
pub(super) fn locate(text: &str) -> Result<&str, &str> {
    let text = text.trim_start_matches('\u{feff}').trim();
    // Of several values in a row, to take one would be a guess.
    if serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().take(2).flatten().count() == 2
        && text.starts_with(['{', '['])
    {
        return Err(text);
    }
    let blocks = fenced(text);
    let labelled = |label: &'static str| {
        blocks.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(label)).map(|(_, body)| *body)
    };
    let found = [text].into_iter().chain(labelled("json")).chain(labelled("")).find(|text| parses(text));
    // A broken object stays in the running, lest some scrap of valid JSON be taken in its place.
    let amid_prose = || {
        let candidates = bracketed(text).filter(|text| text.contains("\":") || parses(text));
        candidates.max_by_key(|text| text.len())
    };
    let best = found.or_else(|| labelled("json").next()).or_else(amid_prose).unwrap_or(text);
    if parses(best) { Ok(best) } else { Err(best) }
}

fn parses(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The label and body of each closed code fence.
fn fenced(text: &str) -> Vec<(&str, &str)> {
    let (mut blocks, mut open, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with("```") {
            match open.take() {
                Some((label, start)) => blocks.push((label, text[start..offset].trim())),
                None => open = Some((line.trim().trim_start_matches('`').trim(), offset + line.len())),
            }
        }
        offset += line.len();
    }
    blocks
}

/// The outermost stretches in brackets. One that is never closed runs to the end.
fn bracketed(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = &rest[rest.find(['{', '['])?..];
        let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
        let close = rest.bytes().position(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = in_string,
                b'"' => in_string = !in_string,
                b'{' | b'[' if !in_string => depth += 1,
                b'}' | b']' if !in_string => depth -= 1,
                _ => {}
            }
            depth == 0
        });
        let (stretch, after) = rest.split_at(close.map_or(rest.len(), |close| close + 1));
        rest = after;
        Some(stretch)
    })
}
