//! Slash commands, for the runtimes that do not read Claude Code's.

use std::collections::BTreeMap;

use regex::Captures;
use wavelock_formats::tools::without_front_matter;

use crate::text::pattern;

/// Those that are tasks. Claude Code passes a name that it does not know to the model as if it were one.
pub(super) const BUILT_INTO_CLAUDE: [&str; 5] =
    ["init", "review", "code-review", "security-review", "simplify"];

/// `files` are by their paths under `.claude`. A colon in a name stands for a directory.
pub(super) fn find<'a>(name: &str, files: &'a BTreeMap<String, Vec<u8>>) -> Option<&'a [u8]> {
    files.get(&format!("commands/{}.md", name.replace(':', "/"))).map(Vec::as_slice)
}

/// The command's text with the arguments in their places or, if it has none for them, after it.
pub(super) fn expand(command: &[u8], arguments: &str) -> String {
    let command = String::from_utf8_lossy(command);
    let text = without_front_matter(&command);
    let word = pattern(r#""([^"]*)"|'([^']*)'|(\S+)"#);
    let words: Vec<_> = word.captures_iter(arguments).map(|found| found.extract::<1>().1[0]).collect();
    let mut is_placed = false;
    let hole = pattern(r"\$ARGUMENTS\[(\d+)\]|\$ARGUMENTS|\$(\d+)\b");
    let filled = hole.replace_all(text, |found: &Captures| {
        let value = match found.get(1).or(found.get(2)) {
            Some(index) => index.as_str().parse().ok().and_then(|index: usize| words.get(index).copied()),
            None => Some(arguments),
        };
        is_placed |= value.is_some();
        value.unwrap_or(&found[0]).to_string()
    });
    if is_placed || arguments.is_empty() {
        filled.into()
    } else {
        format!("{filled}\n\nARGUMENTS: {arguments}")
    }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn arguments_go_in_their_places_and_stay_text() {
        let command = b"---\ndescription: x\n---\nAll: $ARGUMENTS. Second: $1, $ARGUMENTS[1]. Costs $50.";
        assert_eq!(expand(command, "$1 'b c'"), "All: $1 'b c'. Second: b c, b c. Costs $50.");
        assert_eq!(expand(b"Review.", "the login"), "Review.\n\nARGUMENTS: the login");
    }
}
