//! Finds the faults in a schema, and their lines.

mod keywords;

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use wavelock_core::Memo;

use self::keywords::{MAX_REFERENCES, Survey};
use super::describe;
use crate::diagnostics::Diagnostics;
use crate::source::{Source, Span};
use crate::yaml::{self, Node};

/// Nothing if there is a fault. Those of a schema written inside another file are shown at `inline`.
pub(crate) fn check(source: &Arc<Source>, inline: Option<&Span>, errors: &mut Diagnostics) -> Option<()> {
    static SOUND: Memo<String, ()> = Memo::empty();
    SOUND.get(source.text.to_string(), |_| examine(source, inline, errors).ok_or(())).ok().map(drop)
}

fn examine(source: &Arc<Source>, inline: Option<&Span>, errors: &mut Diagnostics) -> Option<()> {
    let mut report =
        |at: &Span, message: String, suggestion: &str| errors.add(inline.unwrap_or(at), message, suggestion);
    let schema: Value = match serde_json::from_str(&source.text) {
        Ok(schema) => schema,
        Err(error) => {
            let offset = source.line_start(error.line()) + error.column().saturating_sub(1);
            let suggestion =
                "write strict JSON: double quotes, no comments, no comma before a closing bracket";
            report(
                &source.span(offset..offset),
                format!("the schema is not valid JSON: {error}"),
                suggestion,
            );
            return None;
        }
    };
    let written = Node::of_json(source);
    let repeated =
        written.repeated_keys(|key| key.verbatim().filter(|name| !matches!(*name, "$comment" | "//")));
    for key in &repeated {
        report(&key.span, key.complaint_of_repeating(), "keep one of them");
    }
    let mut survey = Survey::default();
    survey.visit(&schema, "");
    if survey.references.len() > MAX_REFERENCES {
        report(&source.whole(), format!("the schema refers to more than {MAX_REFERENCES} parts"), "split it");
        return None;
    }
    let first = jsonschema::validator_for(&schema).err();
    if first.is_none() && survey.slips.is_empty() {
        return repeated.is_empty().then_some(());
    }
    // JSON is YAML, and the YAML reader keeps places.
    let tree = yaml::parse(source, &mut Diagnostics::default());
    let whole = source.whole();
    let place =
        |pointer: &str| Some(&follow(&tree, pointer).span).filter(|at| at.source.is_some()).unwrap_or(&whole);
    for (pointer, meant) in &survey.slips {
        report(
            place(pointer),
            format!("the keyword at {pointer} would be ignored"),
            &format!("write `{meant}`"),
        );
    }
    let first = first?;
    if matches!(first.kind(), ValidationErrorKind::Referencing(_)) {
        let mut broken = Vec::new();
        broken_references(&tree, &schema, &mut broken);
        for (target, at) in &broken {
            if target.starts_with('#') {
                report(at, format!("the schema has nothing at `{target}`"), "correct the reference");
            } else {
                let suggestion = "copy that schema under `$defs`, and refer to it as `#/$defs/NAME`";
                report(at, format!("`{target}` is outside this schema, and is never fetched"), suggestion);
            }
        }
        if broken.is_empty() {
            let suggestion = "use a `$schema` from draft 4 to 2020-12, and references inside this file";
            report(place("/$schema"), format!("invalid JSON Schema: {first}"), suggestion);
        }
        return None;
    }
    let meta = jsonschema::meta::validator_for(&schema).ok();
    let all: Vec<_> = meta.iter().flat_map(|meta| meta.iter_errors(&schema)).collect();
    for error in if all.is_empty() { std::slice::from_ref(&first) } else { &all } {
        let pointer = error.instance_path().as_str();
        let suggestion = match pointer.ends_with("/type") {
            true => "use `object`, `array`, `string`, `number`, `integer`, `boolean` or `null`",
            false => "correct this keyword's value",
        };
        report(place(pointer), format!("invalid JSON Schema {}", describe(error)), suggestion);
    }
    None
}

/// As far along a JSON pointer as the tree goes.
fn follow<'a>(tree: &'a Node, pointer: &str) -> &'a Node {
    pointer.split('/').skip(1).fold(tree, |node, key| {
        let item = key.parse().ok().and_then(|index: usize| node.items().get(index));
        item.unwrap_or_else(|| node.get(&key.replace("~1", "/").replace("~0", "~")).or(node))
    })
}

fn broken_references<'a>(node: &'a Node, schema: &Value, found: &mut Vec<(&'a str, &'a Span)>) {
    let reference = node.get("$ref");
    let resolves = |target: &&str| {
        target
            .strip_prefix('#')
            .is_some_and(|local| !local.starts_with('/') || schema.pointer(local).is_some())
    };
    found.extend(reference.text().filter(|target| !resolves(target)).map(|target| (target, &reference.span)));
    for child in node.items().iter().chain(node.entries().iter().map(|(_, value)| value)) {
        broken_references(child, schema, found);
    }
}
