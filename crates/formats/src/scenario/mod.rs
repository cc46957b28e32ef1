//! A scenario: what agents do and people answer in one run, and what must come of it.

mod casting;
mod expectation;
mod keys;
mod walk;

use std::path::Path;
use std::sync::Arc;

use wavelock_core::{LAYOUT_DIRS, RelPath};

pub(crate) use self::casting::cast;
pub(crate) use self::casting::write;
pub use self::expectation::{Content, Expectation, Expected};
pub(crate) use self::keys::FILE;
pub use self::walk::edit_steps;
use crate::diagnostics::{Diagnostics, printable};
use crate::files::{Files, files_under, relative};
use crate::library;
use crate::source::Source;
use crate::yaml::{Data, Node};

/// The key in `answers` for the question at the end of a run.
pub const HOLDS: &str = "holds";

const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub struct Scenario {
    /// Its file.
    pub name: String,
    /// A pipeline's name or, if `is_wave`, a wave's.
    pub target: String,
    pub is_wave: bool,
    pub is_built_in: bool,
    pub request: String,
    pub flags: Vec<String>,
    pub starts_empty: bool,
    pub files: Vec<(RelPath, String)>,
    pub answers: Vec<(String, Vec<Reply>)>,
    /// Each with the place where it is written.
    pub expected: Vec<Expectation>,
    tree: Node,
}

#[derive(Clone)]
pub enum Reply {
    Approve {
        choice: Option<String>,
        note: String,
    },
    SendBack {
        to: Option<String>,
        note: String,
    },
    Reject(String),
    /// To a question that the step's agent has asked.
    Respond(String),
}

impl Scenario {
    /// The project's own, in the order of their paths.
    pub fn of_project(root: &Path, errors: &mut Diagnostics) -> Vec<Self> {
        let dirs = LAYOUT_DIRS.map(|layout| root.join(layout).join("tests"));
        let paths = dirs.iter().flat_map(|dir| files_under(dir).into_iter().map(|file| dir.join(file)));
        let is_yaml = |path: &std::path::PathBuf| {
            path.extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"))
        };
        paths.filter(is_yaml).filter_map(|path| Self::at(root, &path, errors)).collect()
    }

    pub fn at(root: &Path, path: &Path, errors: &mut Diagnostics) -> Option<Self> {
        let mut files = Files::new(root);
        let source = errors.keep(files.read_chosen(path))?;
        Self::new(&source, &mut files, errors)
    }

    pub fn built_in(pipeline: &str, errors: &mut Diagnostics) -> Vec<Self> {
        let dir = format!("tests/{pipeline}/");
        let own = library::files()
            .into_iter()
            .filter(|(path, _)| path.starts_with(&dir) && path.ends_with(".yaml"));
        let sources = own.filter_map(|(path, _)| library::read(path));
        sources.filter_map(|source| Self::new(&source, &mut Files::new(Path::new("/")), errors)).collect()
    }

    /// One that scripts nothing and expects nothing.
    pub fn smoke(target: &str, is_wave: bool) -> Self {
        Self {
            name: format!("{target} (smoke run)"),
            target: target.into(),
            is_wave,
            is_built_in: false,
            request: "A smoke run".into(),
            flags: Vec::new(),
            starts_empty: false,
            files: Vec::new(),
            answers: Vec::new(),
            expected: Vec::new(),
            tree: Node::INVALID,
        }
    }

    pub fn is_smoke(&self) -> bool {
        self.tree.is_faulty()
    }

    fn new(source: &Arc<Source>, files: &mut Files, errors: &mut Diagnostics) -> Option<Self> {
        let known = errors.len();
        let tree = read(source, files, errors);
        let (pipeline, wave) = (tree.get("pipeline"), tree.get("wave"));
        if pipeline.is_set() == wave.is_set() && errors.len() == known {
            errors.add(
                &source.whole(),
                "a scenario runs one pipeline or one wave",
                "give it either `pipeline: NAME` or `wave: wave-N`",
            );
        }
        let target = pipeline.or(wave).text()?;
        let answers = tree.get("answers").entries().iter().map(|(step, replies)| {
            (text(step), replies.items().iter().filter_map(|node| reply(node, errors)).collect())
        });
        Some(Self {
            name: printable(&source.name),
            target: if wave.number().is_some() { format!("wave-{target}") } else { target.into() },
            is_wave: wave.is_set(),
            is_built_in: source.name.starts_with(library::PREFIX),
            request: text(tree.get("request")),
            flags: tree.get("flags").items().iter().map(text).collect(),
            starts_empty: tree.get("start").text() == Some("empty"),
            answers: answers.collect(),
            files: texts_by_path(tree.get("files"), errors),
            expected: expectation::read(tree.get("expect"), source, errors),
            tree,
        })
    }

    /// The keys under `steps` or `answers` that it does not inherit, each with its place and how many it lists.
    pub fn own(&self, section: &str) -> Vec<(String, String, usize)> {
        let is_own =
            |key: &Node| key.span.source.as_ref().is_some_and(|source| printable(&source.name) == self.name);
        let own = self.tree.get(section).entries().iter().filter(|(key, _)| is_own(key));
        own.map(|(key, list)| (text(key), expectation::place(&key.span), list.items().len())).collect()
    }
}

/// The file's tree, over those of the files that it extends.
pub(crate) fn read(source: &Arc<Source>, files: &mut Files, errors: &mut Diagnostics) -> Node {
    let mut tree = FILE.read(source, errors);
    let mut link = tree.get("extends").clone();
    for depth in 0.. {
        let Some((name, from)) = link.text().zip(link.span.source.as_ref()) else { break };
        if depth == MAX_DEPTH {
            errors.add(
                &link.span,
                format!("scenarios extend each other in a circle, or over {MAX_DEPTH} deep"),
                "remove this `extends`",
            );
            break;
        }
        let path = Path::new(&from.name).with_file_name(name);
        let built_in = path.to_str().and_then(|path| library::read(path.strip_prefix(library::PREFIX)?));
        let Some(source) = built_in.or_else(|| errors.keep(files.read_chosen(&files.on_disk(&path)))) else {
            break;
        };
        let base = FILE.read(&source, errors);
        link = base.get("extends").clone();
        inherit(&mut tree, &base, true);
    }
    tree
}

fn inherit(own: &mut Node, base: &Node, is_top: bool) {
    for (key, value) in base.entries().iter().filter(|(key, _)| !is_top || key.text() != Some("expect")) {
        match own.get_mut(&text(key)) {
            Some(own) if is_top => inherit(own, value, false),
            Some(_) => {}
            None => {
                if let Data::Map(entries) = &mut own.data {
                    entries.push((key.clone(), value.clone()));
                }
            }
        }
    }
}

fn text(node: &Node) -> String {
    node.text().unwrap_or_default().into()
}

fn texts_by_path(map: &Node, errors: &mut Diagnostics) -> Vec<(RelPath, String)> {
    let entry = |(key, value): &(Node, Node)| {
        let path = errors.keep(relative(key.text()?, &key.span))?;
        if path.is_root() {
            errors.add(&key.span, "this is not a file of the project", "write a path such as `src/lib.rs`");
        }
        Some((path, value.verbatim().unwrap_or_default().into()))
    };
    map.entries().iter().filter_map(entry).collect()
}

fn reply(node: &Node, errors: &mut Diagnostics) -> Option<Reply> {
    let verbs: Vec<_> = node.text().into_iter().chain(node.keys().filter(|key| *key != "to")).collect();
    let (said, to) = (|verb| text(node.get(verb)), node.get("to").text().map(String::from));
    Some(match verbs[..] {
        ["send_back"] => Reply::SendBack { to, note: said("send_back") },
        ["approve"] if to.is_none() => Reply::Approve { choice: None, note: said("approve") },
        ["choose"] if to.is_none() => Reply::Approve { choice: Some(said("choose")), note: String::new() },
        ["reject"] if to.is_none() => Reply::Reject(said("reject")),
        ["respond"] if to.is_none() => Reply::Respond(said("respond")),
        _ if node.is_faulty() => return None,
        _ => {
            let suggestion = "give one of `approve`, `choose`, `reject`, `respond` and `send_back`, and `to` only with the last";
            errors.add(&node.span, "this is not one answer", suggestion);
            return None;
        }
    })
}
