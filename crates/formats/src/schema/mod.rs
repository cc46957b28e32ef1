//! JSON Schemas: checking one, checking a document against one, and making a value that fits one.

mod check;
mod extract;
mod markdown;
mod placeholder;
mod sample_text;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;
use wavelock_core::Memo;

pub(crate) use check::check;
pub use extract::{json_in, value_in};
pub use markdown::specification;
pub use placeholder::placeholder;

use crate::diagnostics::printable;

const MAX_MESSAGES: usize = 20;

/// Checks a document, less any BOM, code fence or prose around its JSON. Nothing more is repaired.
///
/// The error holds short messages for the document's author, each naming a place in the JSON.
pub fn validate(schema: &str, document: &[u8]) -> Result<(), Vec<String>> {
    static VALIDATORS: Memo<String, Validator> = Memo::empty();
    let validator = VALIDATORS
        .get(schema.into(), |schema| compile(schema).map(|(_, validator)| validator))
        .map_err(|error| vec![format!("the schema is invalid: {error}")])?;
    let text = str::from_utf8(document).map_err(|error| vec![format!("not UTF-8 text: {error}")])?;
    let parse = |json| serde_json::from_str(json).map_err(|error| error.to_string());
    let value =
        extract::locate(text).and_then(parse).map_err(|error| vec![format!("not valid JSON: {error}")])?;
    let mut errors = validator.iter_errors(&value);
    let mut messages: Vec<_> = errors.by_ref().take(MAX_MESSAGES).map(|error| describe(&error)).collect();
    if let (more @ 1.., Some(last)) = (errors.count(), messages.last_mut()) {
        last.push_str(&format!(" (and {more} more)"));
    }
    if messages.is_empty() { Ok(()) } else { Err(messages) }
}

fn compile(schema: &str) -> Result<(Value, Validator), String> {
    let schema =
        serde_json::from_str(schema.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let validator = jsonschema::validator_for(&schema).map_err(|error| error.to_string())?;
    Ok((schema, validator))
}

fn describe(error: &ValidationError<'_>) -> String {
    let place =
        Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("the top level");
    let problem = error.masked_with(shorten(&error.instance().to_string(), 60)).to_string();
    printable(&format!("at {}: {}", shorten(place, 200), shorten(&problem, 300)))
}

fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(limit)]) }
}
