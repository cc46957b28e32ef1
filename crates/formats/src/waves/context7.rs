//! Chooses the library documentation that an agent is given. Both languages use it.

use wavelock_core::library::{Docs, Library};
use wavelock_core::plan::Plan;
use wavelock_core::{Part, RelPath, Value};

use super::Reader;
use super::config::{named, path_of};
use crate::diagnostics::Diagnostics;
use crate::files::Files;
use crate::shape::Shape::{self, Any, List, Map, Text};
use crate::shape::keys;
use crate::suggestion::suggest;
use crate::yaml::{ABSENT, Node};

pub(super) const INDEX_FILE: &str = "docs/context7/bundles.json";
pub(super) const KEY_VARIABLE: &str = "CONTEXT7_API_KEY";

/// The `context7` key of a pipeline's step.
pub(crate) const CONTEXT7: Shape = keys! {
    Required "bundle": Text, "a bundle of libraries in `docs/context7/bundles.json`";
    Optional "query": Text, "what to look up; the start of the prompt by default";
};

const INDEX: Shape = keys! {
    Ignored "version": Any, "1";
    Optional "defaultBundle": Text, "for agents that name none";
    Optional "laneDefaults": Map(&Text), "the same, for each lane";
    Optional "bundles": Map(&keys! {
        Ignored "description": Any, "for people";
        Optional "libraries": List(&keys! {
            Optional "libraryId": Text, "such as `/org/lib`";
            Optional "libraryName": Text, "searched for, if there is no id";
            Optional "queryHint": Text, "added to the query";
        }), "what is looked up";
    }), "each bundle, by its name";
};

impl Reader {
    pub(super) fn context7_index(&mut self, path: &RelPath) -> Node {
        self.read_if_present(path).map_or(ABSENT.clone(), |source| self.json(&source, INDEX))
    }

    /// Nothing for a bundle without libraries.
    pub(super) fn docs(&mut self, index: &Node, bundle: &Node, query: &Node, prompt: &str) -> Option<Docs> {
        let name = bundle.text().filter(|name| !name.eq_ignore_ascii_case("none") && !index.is_faulty())?;
        let found = named(index.get("bundles"), name);
        if !found.is_set() {
            let suggestion =
                suggest(name, index.get("bundles").keys(), &format!("define it in `{INDEX_FILE}`"));
            self.errors.add(&bundle.span, format!("there is no Context7 bundle `{name}`"), suggestion);
        }
        let library = |node: &Node| {
            let [id, name, hint] =
                ["libraryId", "libraryName", "queryHint"].map(|key| node.get(key).text().map(String::from));
            if id.is_none() && name.is_none() {
                self.errors.add(&node.span, "this library has no name", "add `libraryId` or `libraryName`");
            }
            Library { id, name, hint }
        };
        let libraries: Vec<_> = found.get("libraries").items().iter().map(library).collect();
        let query = query.text().map_or_else(|| query_in(prompt), |query| query.chars().take(280).collect());
        let docs =
            Docs { bundle: name.into(), query, libraries, key_variable: KEY_VARIABLE.into(), text: None };
        (!docs.libraries.is_empty()).then_some(docs)
    }
}

fn query_in(prompt: &str) -> String {
    let is_subject = |line: &&str| {
        let line = line.to_lowercase();
        !line.is_empty()
            && !["file ownership", "validation", "output"].iter().any(|label| line.starts_with(label))
    };
    let lines: Vec<_> = prompt.lines().map(str::trim).filter(is_subject).take(6).collect();
    lines.join(" ").chars().take(260).collect()
}

/// The part of a prompt that stands for `docs`. Agents that ask the same share one answer.
pub(super) fn place(plan: &mut Plan, docs: Docs) -> Part {
    let index = plan.docs.iter().position(|known| *known == docs).unwrap_or(plan.docs.len());
    plan.docs.extend((index == plan.docs.len()).then_some(docs));
    Part::Value(Value::Docs(index))
}

/// What to add to the prompt of a pipeline's step, whose key has the shape [`CONTEXT7`].
pub(crate) fn for_step(
    key: &Node,
    prompt: &[Part],
    files: &mut Files,
    plan: &mut Plan,
    errors: &mut Diagnostics,
) -> Option<Part> {
    let mut reader = key.is_set().then(|| Reader::new(&files.on_disk("")))?;
    let index = reader.context7_index(&path_of(INDEX_FILE));
    let text =
        prompt.iter().filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
    let docs = reader.docs(&index, key.get("bundle"), key.get("query"), &text.collect::<String>());
    files.relied_on.extend(reader.files.relied_on);
    errors.extend(reader.errors);
    Some(place(plan, docs?))
}
