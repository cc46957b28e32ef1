//! The component matrix, which says how mature each part of the project is and which wave advances it.

use std::sync::Arc;

use super::Reader;
use super::config::Config;
use super::document::Document;
use crate::shape::Shape::{self, Any, Count, List, Map, Text};
use crate::shape::keys;
use crate::source::Source;
use crate::suggestion::suggest;
use crate::yaml::{ABSENT, Node};

pub(super) const MATRIX: Shape = keys! {
    Ignored "version": Any, "1";
    Required "levels": List(&Text), "the levels, lowest first";
    Optional "components": Map(&keys! {
        Required "currentLevel": Text, "one of `levels`";
        Optional "promotions": List(&keys! {
            Required "wave": Count, "a wave's number";
            Required "target": Text, "the level that it reaches";
        }), "the waves that advance it";
        Ignored "title": Any, "for people";
        Ignored "canonicalDocs": Any, "for people";
        Ignored "proofSurfaces": Any, "for people";
    }), "each component, by its id";
};

pub(super) struct Matrix {
    source: Option<Arc<Source>>,
    json: Node,
}

fn lower(node: &Node) -> String {
    node.text().unwrap_or_default().to_lowercase()
}

impl Matrix {
    pub(super) fn read(reader: &mut Reader, config: &Config, wave: &Document) -> Self {
        let source = reader.unprotected(|reader| match wave.promotions.first() {
            Some((id, _)) => reader.read(&config.matrix[1], &id.at),
            None if config.adhoc.is_some() => None,
            None => reader.read_if_present(&config.matrix[1]),
        });
        Self { json: source.as_ref().map_or(Node::INVALID, |source| reader.json(source, MATRIX)), source }
    }

    fn component(&self, id: &str) -> &Node {
        let found = self.json.get("components").entries().iter().find(|(name, _)| lower(name) == id);
        found.map_or(&ABSENT, |(_, component)| component)
    }

    /// The wave and the matrix must tell the same story.
    pub(super) fn check(&self, reader: &mut Reader, wave: &Document, number: u32, is_due: bool) {
        let (Some(Source { name: file, .. }), false) = (self.source.as_deref(), self.json.is_faulty()) else {
            return;
        };
        let levels: Vec<_> = self.json.get("levels").items().iter().map(lower).collect();
        let mut rank = |level: &str, at| {
            let rank = levels.iter().position(|known| known == level);
            if rank.is_none() && !level.is_empty() {
                let suggestion = suggest(level, levels.iter().map(String::as_str), "add it to `levels`");
                reader.errors.add(at, format!("`{file}` has no level `{level}`"), suggestion);
            }
            rank
        };
        let mut faults = Vec::new();
        let planned = |component: &Node| {
            let mut promotions = component.get("promotions").items().iter();
            promotions
                .find(|it| it.get("wave").number() == Some(number.into()))
                .map(|it| it.get("target").clone())
        };
        for (id, level) in &wave.promotions {
            let (component, name) = (self.component(&id.name), &id.name);
            let current = component.get("currentLevel");
            let (from, to) = (rank(&lower(current), &current.span), rank(&level.name, &level.at));
            if !component.is_set() {
                let suggestion = suggest(name, self.json.get("components").keys(), "add it there");
                faults.push((id.at.clone(), format!("`{file}` has no component `{name}`"), suggestion));
            } else if to.is_some() && planned(component).is_none_or(|target| lower(&target) != level.name) {
                let entry = format!(r#"{{"wave": {number}, "target": "{}"}}"#, level.name);
                let suggestion = format!("put `{entry}` among the `promotions` of `{name}` there");
                faults.push((level.at.clone(), format!("`{file}` does not plan this promotion"), suggestion));
            } else if is_due && to.is_some() && to < from {
                let suggestion = "aim higher; if this wave has closed, choose later ones with `--start-wave`";
                faults.push((
                    level.at.clone(),
                    format!("`{name}` is already at `{}`", lower(current)),
                    suggestion.into(),
                ));
            }
        }
        for (name, component) in self.json.get("components").entries() {
            let (name, Some(target)) = (lower(name), planned(component)) else { continue };
            if !wave.promotions.iter().any(|(id, _)| id.name == name) {
                let suggestion =
                    format!("add `- {name}: {}` under `## Component promotions`", lower(&target));
                faults.push((
                    target.span,
                    format!("wave {number} does not declare this promotion"),
                    suggestion,
                ));
            }
        }
        faults.iter().for_each(|(at, message, suggestion)| reader.errors.add(at, message, suggestion));
    }

    /// The file as a steward would leave it, if that is a change. `saved` is how it stands on disk.
    pub(super) fn promoted(&self, wave: &Document, saved: &str) -> Option<String> {
        let mut edits: Vec<_> = wave
            .promotions
            .iter()
            .map(|(id, level)| (self.component(&id.name).get("currentLevel"), level))
            .collect();
        edits.retain(|(current, level)| current.is_set() && lower(current) != level.name);
        edits.sort_by_key(|(current, _)| std::cmp::Reverse(current.span.range.start));
        let mut text = self.source.as_ref().filter(|_| !edits.is_empty())?.text.clone();
        for (current, level) in edits {
            text.replace_range(current.span.range.clone(), &format!("\"{}\"", level.name));
        }
        Some(saved_like(saved, &text))
    }
}

/// `text` with the byte-order mark and line endings that `saved` has.
pub(super) fn saved_like(saved: &str, text: &str) -> String {
    let mark = if saved.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    format!("{mark}{}", text.replace('\n', if saved.contains("\r\n") { "\r\n" } else { "\n" }))
}
