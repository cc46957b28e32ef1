//! What a scenario says must come of its run.

use std::sync::Arc;

use wavelock_core::RelPath;

use super::text;
use crate::diagnostics::Diagnostics;
use crate::files::relative;
use crate::source::{Source, Span};
use crate::yaml::Node;

#[derive(Clone)]
pub struct Expectation {
    /// Its file and line.
    pub place: String,
    pub what: Expected,
}

/// Steps are named as in `steps`.
#[derive(Clone)]
pub enum Expected {
    Result(String),
    /// Within a group, the order is free.
    Route(Vec<Vec<String>>),
    Held(Vec<String>),
    Outcome(String, String),
    Attempts(String, usize),
    Refusals(String, usize),
    Failure(String, String),
    File(RelPath, Content),
    Artifact {
        step: String,
        name: String,
        content: Content,
    },
}

#[derive(Clone)]
pub enum Content {
    Present,
    Absent,
    Changed,
    Unchanged,
    Contains(String),
    Lacks(String),
    Is(String),
}

pub(super) fn place(span: &Span) -> String {
    span.cite("").trim_start_matches(", ").into()
}

pub(super) fn read(expect: &Node, source: &Arc<Source>, errors: &mut Diagnostics) -> Vec<Expectation> {
    let mut all = Vec::new();
    let mut add = |node: &Node, what| {
        let span = if node.span.source.is_some() { node.span.clone() } else { source.whole() };
        all.push(Expectation { place: place(&span), what });
    };
    let texts = |list: &Node| list.items().iter().map(text).collect();
    let (result, route, held) = (expect.get("result"), expect.get("route"), expect.get("held"));
    add(result, Expected::Result(result.text().unwrap_or("completed").into()));
    add(route, Expected::Route(route.items().iter().map(texts).collect()));
    add(held, Expected::Held(texts(held)));
    for (key, step) in expect.get("steps").entries() {
        let count = |name| step.get(name).number().map(|number| number as usize);
        let stated = [
            step.text().or(step.get("outcome").text()).map(|word| Expected::Outcome(text(key), word.into())),
            count("attempts").map(|count| Expected::Attempts(text(key), count)),
            count("refusals").map(|count| Expected::Refusals(text(key), count)),
            step.get("failure").text().map(|words| Expected::Failure(text(key), words.into())),
        ];
        stated.into_iter().flatten().for_each(|what| add(key, what));
    }
    for (key, file) in expect.get("files").entries() {
        let Some(path) = errors.keep(relative(&text(key), &key.span)) else { continue };
        contents(file).into_iter().for_each(|content| add(key, Expected::File(path.clone(), content)));
    }
    for (key, artifact) in expect.get("artifacts").entries() {
        let Some((step, name)) = key.text().and_then(|key| key.rsplit_once('/')) else {
            errors.add(&key.span, "this does not say whose artifact it is", "write `STEP/NAME`");
            continue;
        };
        for content in contents(artifact) {
            add(key, Expected::Artifact { step: step.into(), name: name.into(), content });
        }
    }
    all
}

fn contents(node: &Node) -> Vec<Content> {
    let each = |key| node.get(key).items().iter().filter_map(Node::verbatim).map(String::from);
    let whole = node.get("is").verbatim().map(|text| Content::Is(text.into()));
    let stated: Vec<_> = each("contains")
        .map(Content::Contains)
        .chain(each("lacks").map(Content::Lacks))
        .chain(whole)
        .collect();
    match node.text() {
        Some("absent") => vec![Content::Absent],
        Some("changed") => vec![Content::Changed],
        Some("unchanged") => vec![Content::Unchanged],
        _ if stated.is_empty() => vec![Content::Present],
        _ => stated,
    }
}
