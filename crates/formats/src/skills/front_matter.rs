//! The header of a `SKILL.md` or a slash command, read as leniently as the agent CLIs read it.

use crate::diagnostics::{Diagnostics, printable};
use crate::source::Source;
use crate::yaml;

const MAX_DESCRIPTION_CHARS: usize = 1024;

fn split(text: &str) -> (&str, &str) {
    let is_rule = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let Some(start) = lines.next().filter(|line| is_rule(line)).map(str::len) else { return ("", text) };
    let mut end = start;
    for line in lines {
        if is_rule(line) {
            return (&text[start..end], &text[end + line.len()..]);
        }
        end += line.len();
    }
    ("", text)
}

/// The text without its header.
pub fn body(text: &str) -> &str {
    split(text).1.trim()
}

/// The header's, else the first line of the text.
pub(super) fn description(text: &str) -> String {
    let (header, body) = split(text);
    let parsed = yaml::parse(&Source::new("", header), &mut Diagnostics::default());
    // A colon in an unquoted description is common, and is not YAML.
    let as_written = || header.lines().find_map(|line| line.strip_prefix("description:"));
    let first_line =
        || body.lines().map(|line| line.trim_start_matches('#')).find(|line| !line.trim().is_empty());
    let found = parsed.get("description").text().or_else(as_written).or_else(first_line);
    printable(found.unwrap_or_default().trim()).chars().take(MAX_DESCRIPTION_CHARS).collect()
}
