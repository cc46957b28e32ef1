//! A Markdown document's links, in each form that people write them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

/// An inline link, a reference or a footnote, or a bare address.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) \[(?<label>[^\[\]]*)\]\((?<target>(?:[^\s()"]|\([^\s()"]*\))+)(?:\s+"[^"\n]*")?\)
        | \[(?<text>[^\[\]:]*)\](?:\[(?<key>[^\[\]:^]*)\])?
        | https?://[^\s<>()\[\]|"”»`\x00]*[^\s<>()\[\]|"”»`\x00.,;:!?']"#,
    )
});

/// It ends where a footnote's text begins.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^ {0,3}\[(?:(?<note>\^[^\[\]\s]+)\]:|(?<key>[^\[\]\n]+)\]: *(?<target>\S+)(?: +".*")? *$)"#,
    )
});

pub(super) struct Link {
    pub whole: Range<usize>,
    /// The part that a reader does not take for prose.
    pub address: Range<usize>,
    pub target: String,
}

/// The target of each reference and footnote, by its key in lower case.
#[derive(Default)]
pub(super) struct Targets(HashMap<String, String>);

impl Targets {
    /// Also gives the places of the definitions, which claim nothing.
    pub(super) fn of(document: &str) -> (Self, Vec<Range<usize>>) {
        let (mut targets, mut places) = (Self::default(), Vec::new());
        for found in DEFINITION.captures_iter(document) {
            let place = found.get_match().range();
            let in_note = || Self::default().links(document[place.end..].lines().next()?).into_iter().next();
            let target = found.name("target").map(|target| target.as_str().into());
            if let Some((key, target)) =
                found.name("key").or(found.name("note")).zip(target.or_else(|| Some(in_note()?.target)))
            {
                targets.0.entry(key.as_str().to_lowercase()).or_insert(target);
            }
            places.push(place);
        }
        (targets, places)
    }

    pub(super) fn links(&self, text: &str) -> Vec<Link> {
        let link = |found: Captures| {
            let (whole, mut label) = (found.get_match().range(), found.name("label"));
            let target = match found.name("text") {
                Some(text) => {
                    let key = found.name("key").filter(|key| !key.is_empty());
                    // Alone, `[1]` is only a pointer.
                    label = key.map(|_| text);
                    self.0.get(&key.unwrap_or(text).as_str().to_lowercase())?.clone()
                }
                None => found.name("target").map_or(&found[0], |target| target.as_str()).to_owned(),
            };
            // A label that only repeats the file's name is no prose either.
            let label = label.filter(|label| {
                !label.as_str().contains(char::is_alphabetic) || !target.ends_with(label.as_str())
            });
            Some(Link { address: label.map_or(whole.start, |label| label.end())..whole.end, whole, target })
        };
        LINK.captures_iter(text).filter_map(link).collect()
    }
}
