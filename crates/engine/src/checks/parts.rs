//! Puts back a part of a file that serves several ends, so that a new dependency beside it stays.

use serde_json::Value;

/// `new` with these keys as `old` has them. None if they are so already, or either is no JSON.
pub(super) fn with_keys_of(old: &str, new: &str, keys: &[&str]) -> Option<String> {
    let parse = |text: &str| serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).ok();
    let (old, new) = (parse(old)?, parse(new)?);
    let mut restored = new.as_object()?.clone();
    for key in keys {
        match old.get(key) {
            Some(value) => restored.insert(key.to_string(), value.clone()),
            None => restored.shift_remove(*key),
        };
    }
    Some(Value::Object(restored))
        .filter(|restored| *restored != new)
        .map(|restored| format!("{restored:#}\n"))
}

/// The same for [`sections`].
pub(super) fn with_sections_of(old: &str, new: &str, headings: &[&str]) -> Option<String> {
    let ((old, _), (new, rest)) = (sections(old, headings), sections(new, headings));
    (old.trim() != new.trim()).then(|| rest + &old)
}

/// The sections of a TOML or INI file whose headings start so, and the rest.
pub(super) fn sections(text: &str, headings: &[&str]) -> (String, String) {
    let (mut ours, mut rest, mut is_ours) = (String::new(), String::new(), false);
    for line in text.lines() {
        if line.starts_with('[') {
            is_ours = headings.iter().any(|heading| line.starts_with(heading));
        }
        (if is_ours { &mut ours } else { &mut rest }).extend([line, "\n"]);
    }
    (ours, rest)
}
