//! Every name in one list must be mentioned by another, or in the files that a step changed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use wavelock_core::event::Verdict;
use wavelock_core::plan::{Coverage, Listing, Mentions};
use wavelock_core::{Commit, Pattern, Value};
use wavelock_formats::schema::json_in;

use super::changes::{changed, texts};
use super::{Judged, start_of, work_of};
use crate::attempt::Resolver;
use crate::text::head;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CoverageCheck {
    every: Selection,
    place: Place,
    #[serde(default)]
    is_ordered: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Place {
    Lists(Vec<Selection>),
    Changes { from: Commit, to: Commit, files: Pattern, exclude: Vec<Pattern> },
}

/// A list, with the artifact that it lies in or the reason why there is none.
#[derive(Debug, Serialize, Deserialize)]
struct Selection {
    listing: Listing,
    content: Result<String, String>,
}

impl CoverageCheck {
    pub(super) fn new(
        resolver: &Resolver,
        Coverage { every, mentions, is_ordered }: &Coverage,
    ) -> Result<Self> {
        let place = match mentions.clone() {
            Mentions::Lists(lists) => {
                Place::Lists(lists.into_iter().map(|list| Selection::new(resolver, list)).collect())
            }
            Mentions::Changes { files, exclude } => {
                let (from, to) = (start_of(resolver.node)?, work_of(resolver.node)?.commit.clone());
                Place::Changes { from, to, files, exclude }
            }
        };
        Ok(Self { every: Selection::new(resolver, every.clone()), place, is_ordered: *is_ordered })
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Judged> {
        Ok(self.judge(workshop).unwrap_or_else(|fault| Verdict::Failed(format!("{fault:#}")).into()))
    }

    fn judge(&self, workshop: &Workshop) -> Result<Judged> {
        let mut missing = self.every.names(true)?;
        let count = missing.len();
        let place = match &self.place {
            Place::Lists(lists) => {
                for list in lists {
                    let named = list.names(false)?;
                    missing.retain(|name, at| {
                        named.get(name).is_none_or(|first| self.is_ordered && *first >= *at)
                    });
                }
                format!(
                    "by {}`{}`",
                    if self.is_ordered { "an earlier " } else { "" },
                    Vec::from_iter(lists.iter().map(|list| list.listing.written.as_str())).join("` or `")
                )
            }
            Place::Changes { from, to, files, exclude } => {
                let git = &workshop.plumbing.git;
                let paths = changed(git, [from, to], std::slice::from_ref(files), exclude)?;
                for text in texts(git, to, &paths)? {
                    missing.retain(|name, _| !has_word(&text, name));
                }
                format!("in a changed file that matches `{}`", files.as_str())
            }
        };
        let every = &self.every.listing.written;
        if !missing.is_empty() {
            let missing = head(&Vec::from_iter(missing.into_keys()).join(", "), 4000);
            bail!("each of `{every}` must be named {place}. These are not: {missing}");
        }
        Ok(Judged::passed(format!("each of {count} in `{every}` is named {place}")))
    }
}

impl Selection {
    fn new(resolver: &Resolver, listing: Listing) -> Self {
        let name = listing.artifact.clone();
        let content = match listing.step.clone() {
            Some(step) => resolver.value(&Value::Artifact { step, name, pointer: None }),
            None => super::own_artifact(resolver, &name).and_then(|artifact| {
                Ok(String::from_utf8_lossy(&resolver.workshop.files.read(&artifact.digest)?).into())
            }),
        };
        Self { listing, content: content.map_err(|fault| format!("{fault:#}")) }
    }

    /// Each with its first place in the outermost list.
    /// If `is_strict`, a part that is absent is a fault, since a misspelled path would otherwise ask for nothing.
    fn names(&self, is_strict: bool) -> Result<BTreeMap<String, Option<usize>>> {
        let written = &self.listing.written;
        let content = self.content.as_deref().map_err(|fault| anyhow::anyhow!("{fault}"))?;
        let root: Json = serde_json::from_str(json_in(content).unwrap_or(content))
            .with_context(|| format!("the artifact of `{written}` is not JSON"))?;
        let mut found = vec![(None, &root)];
        for key in self.listing.pointer.split('/').skip(1) {
            let parts = found.into_iter().map(|(at, value)| match key {
                "*" => value.as_array().map(|items| {
                    items.iter().enumerate().map(|(index, item)| (at.or(Some(index)), item)).collect()
                }),
                _ => value.pointer(&format!("/{key}")).map(|part| vec![(at, part)]),
            });
            let parts: Vec<Option<Vec<_>>> = parts.collect();
            if is_strict && parts.contains(&None) {
                bail!("`{written}` finds no {}", if key == "*" { "list".into() } else { format!("`{key}`") });
            }
            found = parts.into_iter().flatten().flatten().collect();
        }
        let name = |value: &Json| match value {
            Json::String(text) if !text.trim().is_empty() => Some(Ok(text.trim().to_owned())),
            Json::Number(number) => Some(Ok(number.to_string())),
            _ => is_strict
                .then(|| bail!("`{written}` gives {}, which is no name", head(&value.to_string(), 200))),
        };
        let mut names = BTreeMap::new();
        for (at, value) in found {
            if let Some(name) = name(value).transpose()? {
                names.entry(name).or_insert(at);
            }
        }
        Ok(names)
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word)
        .any(|(at, _)| !text[..at].ends_with(joins) && !text[at + word.len()..].starts_with(joins))
}
