//! Reports, which are append-only: what an earlier review wrote stays, and does not count again.

use super::{Facts, File, Objection, require};
use crate::RelPath;

impl File {
    /// What this visit wrote, or nothing if it altered what was there.
    pub fn addition(&self) -> Option<&str> {
        let (before, after) = (self.before.as_deref().unwrap_or(""), self.after.as_deref().unwrap_or(""));
        let mut rest = after.trim_start_matches('\u{feff}');
        for line in before.trim_start_matches('\u{feff}').trim_end().lines() {
            let (now, after) = rest.split_once('\n').unwrap_or((rest, ""));
            // Text may follow on the last line, if the report did not end with a line break.
            rest = match now.strip_prefix(line.trim_end())? {
                more if more.trim().is_empty() => after,
                _ => &rest[line.trim_end().len()..],
            };
        }
        Some(if rest.trim().is_empty() && self.is_written { after } else { rest }.trim())
    }
}

/// `code` is for a report to which nothing was added.
pub(super) fn addition<'a>(path: &RelPath, facts: &'a Facts, code: &str) -> Result<&'a str, Objection> {
    let rewritten = || {
        let detail = format!("`{path}` is append-only: restore what it held, and add to its end");
        Objection::new("report-rewritten", detail)
    };
    let added = facts.files.get(path).map_or(Some(""), File::addition).ok_or_else(rewritten)?;
    require(!added.is_empty(), code, format_args!("the agent added nothing to `{path}`"))?;
    Ok(added)
}

/// A line in lower case, without its Markdown.
fn plain(line: &str) -> String {
    let line = line.replace(['*', '_', '`'], "").to_lowercase();
    line.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || "#-.)".contains(c)).into()
}

/// The first of `sections` that does not follow the one before it.
pub(super) fn missing_section<'a>(text: &str, sections: &[&'a str]) -> Option<&'a str> {
    let mut lines = text.lines().map(plain);
    let heads = |line: &str, section: &str| {
        let rest = line.strip_prefix(&section.to_lowercase()).map(str::trim);
        rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    sections.iter().copied().find(|section| !lines.any(|line| heads(&line, section)))
}

/// What stands under the heading `name` and before `next`, as one line.
pub(super) fn section(text: &str, name: &str, next: &str) -> String {
    let mut lines = text.lines().skip_while(|line| missing_section(line, &[name]).is_some());
    let beside = lines.next().and_then(|heading| heading.split_once(':')).map(|(_, rest)| rest);
    let below = lines.take_while(|line| missing_section(line, &[next]).is_some());
    let items = beside.into_iter().chain(below).map(|line| line.trim().trim_start_matches(['-', '*', ' ']));
    items.filter(|item| !item.is_empty()).collect::<Vec<_>>().join("; ")
}

/// The word after the last `Verdict:`.
pub(super) fn last_verdict(text: &str) -> Option<String> {
    text.lines().rev().map(plain).find_map(|line| Some(first_word(line.strip_prefix("verdict:")?).into()))
}

pub(super) fn first_word(text: &str) -> &str {
    text.trim().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default()
}
