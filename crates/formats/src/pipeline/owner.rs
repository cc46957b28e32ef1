//! The places that a step's policy is gathered from.

use wavelock_core::{Policy, Reason, Topic};

use super::personas::Persona;
use crate::diagnostics::printable;
use crate::yaml::{ABSENT, Node};

pub(super) const THE_DEFAULT: &str = "the default";

/// A step, a persona, an adapter or a section of the manifest.
pub(super) struct Owner<'a> {
    /// As a reason's source gives it.
    pub name: String,
    pub node: &'a Node,
}

/// A step and its persona.
pub(super) type Owners<'a> = [Owner<'a>; 2];

impl<'a> Owner<'a> {
    pub(super) fn new(name: String, node: &'a Node) -> Self {
        Self { name, node }
    }

    pub(super) fn of(persona: Option<&Persona<'a>>) -> Self {
        let Some(persona) = persona else { return Self::new(String::new(), &ABSENT) };
        Self::new(format!("persona {}", persona.name), persona.node)
    }

    pub(super) fn adapter(manifest: &'a Node, name: &str) -> Self {
        Self::new(format!("adapter {name}"), manifest.get("adapters").get(name))
    }

    pub(super) fn section(manifest: &'a Node, path: &str) -> Self {
        Self::new(path.into(), manifest.at(path))
    }

    pub(super) fn cite(&self, node: &Node) -> String {
        node.span.cite(&self.name)
    }

    /// The items of the list at `path`, each with its source.
    pub(super) fn list(&self, path: &str) -> impl Iterator<Item = (&'a str, String)> {
        self.node.at(path).items().iter().filter_map(|item| Some((item.text()?, self.cite(item))))
    }

    /// Its `write` lists, empty ones included.
    pub(super) fn write_lists(&self) -> impl Iterator<Item = &'a Node> {
        ["write", "permissions.write"].into_iter().map(|path| self.node.at(path)).filter(|list| list.is_set())
    }
}

pub(super) fn explain(policy: &mut Policy, topic: Topic, rule: &str, source: &str) {
    policy.reasons.push(Reason { topic, rule: printable(rule), source: source.into() });
}

/// Keeps the first of each item, and gives the policy its reason.
pub(super) fn adopt<T: Clone + Into<String>>(
    policy: &mut Policy,
    topic: Topic,
    prefix: &str,
    items: impl IntoIterator<Item = (T, impl AsRef<str>)>,
) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    let first = items.into_iter().filter_map(|(item, source)| {
        let text: String = item.clone().into();
        seen.insert(text.clone()).then(|| {
            explain(policy, topic, &format!("{prefix}{text}"), source.as_ref());
            item
        })
    });
    first.collect()
}
