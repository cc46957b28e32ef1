//! Finds the JSON in a message.

use serde::de::{DeserializeOwned, IgnoredAny};
use wavelock_core::Fence;

/// The JSON text inside a message: all of it, its one fenced block, or the one value amid prose.
pub fn json_in(text: &str) -> Option<&str> {
    locate(text).ok()
}

/// What [`json_in`] finds, if it is a `T`.
pub fn value_in<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(json_in(text)?).ok()
}

/// The error says what is wrong with the text that was most likely meant as JSON.
pub(super) fn locate(text: &str) -> Result<&str, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if parses(text) {
        return Ok(text);
    }
    let blocks = fenced(text);
    let labelled = |label: &'static str| {
        blocks.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(label)).map(|(_, body)| *body)
    };
    let is_keyed = |text: &&str| text.contains("\":");
    let in_a_row =
        serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().take(2).flatten().count();
    let mut likeliest = [
        Vec::from_iter(bracketed(text).filter(|_| in_a_row == 2 && text.starts_with(['{', '[']))),
        labelled("json").collect(),
        labelled("").filter(|text| parses(text)).collect(),
        // A broken object stays in the running, lest some scrap of valid JSON be taken in its place.
        bracketed(text).filter(is_keyed).collect(),
        Vec::from_iter(bracketed(text).filter(|text| parses(text)).max_by_key(|text| text.len())),
    ]
    .into_iter()
    .find(|candidates| !candidates.is_empty())
    .unwrap_or(vec![text]);
    likeliest.dedup();
    // To take one of several would be a guess.
    let [best] = likeliest[..] else {
        return Err("there are several JSON values, and there must be one".into());
    };
    serde_json::from_str::<serde_json::Value>(best).map(|_| best).map_err(|error| error.to_string())
}

fn parses(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The label and body of each closed code fence.
fn fenced(text: &str) -> Vec<(&str, &str)> {
    let (mut blocks, mut open, mut offset) = (Vec::new(), None::<(Fence, usize)>, 0);
    for line in text.split_inclusive('\n') {
        match open {
            None => open = Fence::of(line).map(|fence| (fence, offset + line.len())),
            Some((fence, start)) if fence.ends_at(line) => {
                blocks.push((fence.info, text[start..offset].trim()));
                open = None;
            }
            Some(_) => {}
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
