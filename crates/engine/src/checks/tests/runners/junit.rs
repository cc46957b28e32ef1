//! JUnit XML, from pytest or anything else.

use roxmltree::{Document, Node};

use crate::checks::tests::report::{State, Tests};

pub(super) fn read(xml: &str) -> Tests {
    let Ok(document) = Document::parse(xml) else { return Tests::new() };
    let test = |case: Node| {
        let child = |tag: &str| case.children().find(|child| child.has_tag_name(tag));
        let state = match child("error").or(child("failure")) {
            Some(error) if error.attribute("message") == Some("collection failure") => State::Broken,
            Some(_) => State::Failed,
            None if child("skipped").is_some() => State::Skipped,
            None => State::Passed,
        };
        let name = case.attribute("name")?;
        let class = case.attribute("classname").filter(|class| !class.is_empty());
        Some((class.map_or(name.into(), |class| format!("{class}.{name}")), state))
    };
    document.descendants().filter(|node| node.has_tag_name("testcase")).filter_map(test).collect()
}
