//! JSON files, read into the tree that YAML uses, so that each value knows its line.

use std::sync::Arc;

use serde_json::{Deserializer, Value};
use wavelock_core::tuning::Object;

use super::Reader;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible, printable};
use crate::shape::Shape;
use crate::source::{Source, Span};
use crate::suggestion::closest;
use crate::yaml::{Data, Node};

impl Reader {
    /// An invalid node after a fault.
    pub(super) fn json(&mut self, source: &Arc<Source>, shape: Shape) -> Node {
        let (root, ignored) = shape.read_json(source, &mut self.errors);
        self.notices.extend(ignored.iter().map(Node::notice_of_ignoring));
        root
    }

    pub(super) fn conform(&mut self, shape: Shape, node: &mut Node, subject: &str) {
        let mut ignored = Vec::new();
        shape.tolerate(node, &mut ignored);
        shape.check(node, subject, &mut self.errors);
        self.notices.extend(ignored.iter().map(Node::notice_of_ignoring));
    }
}

impl Node {
    /// For text that is known to be JSON.
    pub(crate) fn of_json(source: &Arc<Source>) -> Self {
        Cursor { source, at: 0 }.value()
    }

    /// At any depth. A key for which `name` gives nothing may repeat.
    pub(crate) fn repeated_keys(&self, name: fn(&Self) -> Option<&str>) -> Vec<&Self> {
        let mut seen = std::collections::HashSet::new();
        let own = self
            .entries()
            .iter()
            .map(|(key, _)| key)
            .filter(|key| name(key).is_some_and(|name| !seen.insert(name)));
        let children = self.items().iter().chain(self.entries().iter().map(|(_, value)| value));
        children.flat_map(|child| child.repeated_keys(name)).chain(own).collect()
    }

    /// For a key.
    pub(crate) fn complaint_of_repeating(&self) -> String {
        format!("the key `{}` is given twice", self.text().unwrap_or_default())
    }

    /// For a key.
    pub(crate) fn notice_of_ignoring(&self) -> String {
        let (word, place) = (self.text().unwrap_or_default(), self.span.cite(""));
        printable(&format!(
            "the key `{word}` is not known, and is ignored ({})",
            place.trim_start_matches(", ")
        ))
    }
}

impl Shape {
    /// The file, which is invalid after a fault, and the keys that were left out of it.
    pub(crate) fn read_json(self, source: &Arc<Source>, errors: &mut Diagnostics) -> (Node, Vec<Node>) {
        if errors.keep(object(&source.whole())).is_none() {
            return (Node::INVALID, Vec::new());
        }
        let (mut root, mut ignored) = (Node::of_json(source), Vec::new());
        for key in root.repeated_keys(|key| key.text().filter(|name| !is_remark(name))) {
            errors.add(&key.span, key.complaint_of_repeating(), "keep one of them");
        }
        self.tolerate(&mut root, &mut ignored);
        self.check(&mut root, "the file", errors);
        (root, ignored)
    }

    /// The format allows more spellings than a shape does, and keys of the user's own.
    /// A key that is nearly a known one stays, to be reported as a slip.
    fn tolerate(self, node: &mut Node, ignored: &mut Vec<Node>) {
        match (self, &mut node.data) {
            // A threshold is a `Count`, and a blank one must not turn its rule off.
            (Shape::Flag | Shape::PositiveCount | Shape::Positive | Shape::Map(_), Data::Text(text))
                if text.trim().is_empty() =>
            {
                node.data = Data::Null;
            }
            (Shape::Flag, Data::Text(text)) if matches!(text.trim(), "0" | "1") => {
                *text = (text.trim() == "1").to_string();
            }
            (Shape::Choice(choices), Data::Text(text)) => {
                let known = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
                known.into_iter().for_each(|known| *text = known.to_string());
            }
            (Shape::List(item) | Shape::OneOrList(item), Data::List(items)) => {
                items.iter_mut().for_each(|node| item.tolerate(node, ignored));
            }
            (Shape::Named(value) | Shape::Map(value), Data::Map(entries)) => {
                entries.iter_mut().for_each(|(_, node)| value.tolerate(node, ignored));
            }
            (Shape::Keys(keys), Data::Map(entries)) => entries.retain_mut(|(name, node)| {
                let word = name.text().unwrap_or_default();
                let Some(key) = keys.iter().find(|key| key.name == word) else {
                    let is_slip = closest(word, keys.iter().map(|key| key.name)).is_some();
                    if !is_slip && !is_remark(word) {
                        ignored.push(name.clone());
                    }
                    return is_slip;
                };
                key.shape.tolerate(node, ignored);
                true
            }),
            _ => {}
        }
    }
}

fn is_remark(key: &str) -> bool {
    key.starts_with(['$', '_', '/'])
}

/// The object at `at`, with its types. The span of a map in a file has only a start.
pub(super) fn object(at: &Span) -> Fallible<Object> {
    let Some(source) = &at.source else { return Ok(Object::new()) };
    let text = &source.text[at.range.start..];
    let parsed = match at.range.is_empty() && !text.is_empty() {
        true => Deserializer::from_str(text).into_iter().next().unwrap_or(Ok(Object::new())),
        false => serde_json::from_str(&text[..at.range.len()]),
    };
    parsed.map_err(|error| {
        let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset =
            at.range.start + lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let reason = error.to_string();
        let message = format!("invalid JSON: {}", reason.split(" at line ").next().unwrap_or_default());
        let suggestion = "write one object, with double quotes, no comments and no trailing commas";
        Diagnostic::new(&source.span(offset..offset), message, suggestion)
    })
}

/// Walks text that is known to be JSON.
struct Cursor<'a> {
    source: &'a Arc<Source>,
    at: usize,
}

impl Cursor<'_> {
    fn peek(&mut self) -> u8 {
        let rest = &self.source.text[self.at..];
        self.at += rest.len() - rest.trim_start_matches([' ', '\t', '\n', ',', ':']).len();
        self.source.text.as_bytes()[self.at]
    }

    fn value(&mut self) -> Node {
        let (first, start) = (self.peek(), self.at);
        if !b"{[".contains(&first) {
            let mut values = Deserializer::from_str(&self.source.text[start..]).into_iter();
            let data = match values.next() {
                Some(Ok(Value::String(text))) => Data::Text(text),
                Some(Ok(value)) if !Value::is_null(&value) => Data::Text(value.to_string()),
                _ => Data::Null,
            };
            self.at += values.byte_offset();
            return Node { span: self.source.span(start..self.at), data };
        }
        self.at += 1;
        let (mut items, mut entries) = (Vec::new(), Vec::new());
        while !b"}]".contains(&self.peek()) {
            match (first, self.value()) {
                (b'[', item) => items.push(item),
                (_, key) => entries.push((key, self.value())),
            }
        }
        self.at += 1;
        let data = if first == b'[' { Data::List(items) } else { Data::Map(entries) };
        Node { span: self.source.span(start..start), data }
    }
}
