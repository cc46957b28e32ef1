//! Tables that say which keys a YAML file may hold, and the check against them.

use std::sync::Arc;

use crate::diagnostics::Diagnostics;
use crate::source::{Source, Span};
use crate::suggestion::{closest, one_of, suggest};
use crate::yaml::{self, Data, Node};

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Any,
    Text,
    /// Safe as a file name.
    Name,
    Flag,
    Count,
    Number,
    Duration,
    /// A number above 0.
    Positive,
    PositiveCount,
    /// Text, what it stands for, and a test that says how to correct it.
    Valid(&'static str, fn(&str) -> Result<(), String>),
    Choice(&'static [&'static str]),
    List(&'static Shape),
    /// Read as a list either way.
    OneOrList(&'static Shape),
    /// The short form, or the long one if a map is written.
    OrMap(&'static Shape, &'static Shape),
    /// A map whose keys the user chooses.
    Named(&'static Shape),
    /// The same, with keys that need not be plain names.
    Map(&'static Shape),
    Keys(&'static [Key]),
    /// A table by name. It is looked up only when needed, so it may hold itself.
    Ref(&'static str, fn() -> Shape),
}

pub(crate) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub status: Status,
    pub doc: &'static str,
}

impl Key {
    /// Its description, with its status.
    pub(crate) fn meaning(&self) -> String {
        let status = match self.status {
            Status::Required => "required: ",
            Status::Optional => "",
            Status::Ignored => "has no effect: ",
        };
        format!("{status}{}", self.doc)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Required,
    Optional,
    /// Accepted, with no effect on a run.
    Ignored,
}

/// Declares a table of keys, one a line: status, name, shape, description.
macro_rules! keys {
    ($($status:ident $name:literal: $shape:expr, $doc:literal;)*) => {
        $crate::shape::Shape::Keys(&[$($crate::shape::Key {
            name: $name,
            shape: $shape,
            status: $crate::shape::Status::$status,
            doc: $doc,
        }),*])
    };
}
pub(crate) use keys;

pub(crate) const NAME_RULE: &str =
    "use up to 100 ASCII letters, digits, `-`, `_` and `.`, not starting with `.` or `-`";

pub(crate) const VARIABLE: Shape = Shape::Valid("a variable's name", |name| {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(()).ok_or_else(|| "use letters, digits and `_`, not starting with a digit".into())
});

fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.len() <= 100 && text.chars().all(allowed) && !text.starts_with(['.', '-'])
}

impl Shape {
    /// Parses a file. In the tree, whatever does not fit this shape is marked as faulty.
    pub(crate) fn read(self, source: &Arc<Source>, errors: &mut Diagnostics) -> Node {
        let mut root = yaml::parse(source, errors);
        if matches!(root.data, Data::Null) {
            root.data = Data::Map(Vec::new());
        }
        self.check(&mut root, "the file", errors);
        root
    }

    pub(crate) fn check(self, node: &mut Node, subject: &str, errors: &mut Diagnostics) {
        let fits = match (self, &mut node.data) {
            (Self::Any, _) | (_, Data::Null | Data::Invalid) | (Self::Text, Data::Text(_)) => true,
            (Self::Ref(_, shape), _) => return shape().check(node, subject, errors),
            (Self::Name, Data::Text(text)) => is_name(text.trim()),
            (Self::OrMap(_, shape), Data::Map(_)) | (Self::OrMap(shape, _), _) => {
                return shape.check(node, subject, errors);
            }
            (Self::Flag, _) => node.flag().is_some(),
            (Self::Count, _) => node.number().is_some_and(|number| number.fract() == 0.0),
            (Self::Number, _) => node.number().is_some(),
            (Self::Positive, _) => node.positive().is_some(),
            (Self::PositiveCount, _) => node.positive().is_some_and(|number| number.fract() == 0.0),
            (Self::Valid(what, test), Data::Text(text)) => {
                if let Err(suggestion) = test(text.trim()) {
                    errors.add(&node.span, format!("{subject} must be {what}"), suggestion);
                    node.data = Data::Invalid;
                }
                true
            }
            (Self::Duration, _) => node.duration().is_some(),
            (Self::Choice(words), Data::Text(_)) => {
                if let Some(word) = node.text().filter(|word| !words.contains(word)) {
                    let suggestion = suggest(word, words.iter().copied(), "");
                    errors.add(&node.span, format!("unknown value `{word}` for {subject}"), suggestion);
                    node.data = Data::Invalid;
                }
                true
            }
            (Self::List(shape) | Self::OneOrList(shape), Data::List(items)) => {
                let subject = format!("an item of {subject}");
                for item in items {
                    if matches!(item.data, Data::Null) {
                        errors.add(&item.span, format!("{subject} is empty"), "fill it in or remove it");
                        item.data = Data::Invalid;
                    }
                    shape.check(item, &subject, errors);
                }
                true
            }
            (Self::OneOrList(shape), _) => {
                shape.check(node, subject, errors);
                node.data = Data::List(vec![node.clone()]);
                true
            }
            (Self::Named(shape) | Self::Map(shape), Data::Map(entries)) => {
                for (name, value) in entries {
                    shape.check(value, &format!("`{}`", name.text().unwrap_or_default()), errors);
                    let key = if let Self::Named(_) = self { Self::Name } else { Self::Text };
                    key.check(name, &format!("a key of {subject}"), errors);
                }
                true
            }
            (Self::Keys(keys), Data::Map(entries)) => {
                check_keys(keys, entries, &node.span, subject, errors);
                true
            }
            _ => false,
        };
        if !fits {
            let (expected, mut suggestion) = self.expectation();
            if node.entries().first().is_some_and(|(key, _)| matches!(key.data, Data::Map(_))) {
                suggestion = "put quotes around text that starts with `{{`".into();
            }
            errors.add(&node.span, format!("{subject} must be {expected}"), suggestion);
            node.data = Data::Invalid;
        }
    }

    pub(crate) fn expectation(self) -> (&'static str, String) {
        let (expected, suggestion) = match self {
            Self::Any | Self::Text | Self::Valid(..) => {
                ("text", "write one value, in quotes if it holds `: ` or starts with `[`")
            }
            Self::OrMap(short, _) => return short.expectation(),
            Self::Ref(_, shape) => return shape().expectation(),
            Self::Name => ("a plain name", NAME_RULE),
            Self::Flag => ("true or false", "write `true` or `false`"),
            Self::Count => ("a whole number", "write one from 0 to 1000000, in digits only"),
            Self::Number => ("a number", "write one from 0 to 1000000, such as `10` or `0.5`"),
            Self::Positive => ("a number above 0", "write one up to 1000000, such as `10` or `0.5`"),
            Self::PositiveCount => ("a whole number above 0", "write one from 1 to 1000000, in digits only"),
            Self::Duration => ("a duration", "write it with a unit, such as `200ms`, `90s` or `1h30m`"),
            Self::Choice(words) => return ("one word", format!("use {}", one_of(words))),
            Self::List(_) | Self::OneOrList(_) => ("a list", "write `[a, b]`, or start each item with `- `"),
            Self::Named(_) | Self::Map(_) => ("a map", "write `NAME: ...` for each entry"),
            Self::Keys(keys) => {
                return ("a map", format!("write `KEY: VALUE` lines, such as `{}: ...`", keys[0].name));
            }
        };
        (expected, suggestion.into())
    }
}

fn check_keys(
    keys: &[Key],
    entries: &mut [(Node, Node)],
    at: &Span,
    subject: &str,
    errors: &mut Diagnostics,
) {
    let find = |name: &str| keys.iter().find(|key| key.name == name);
    let mut given: Vec<_> = entries.iter().filter_map(|(name, _)| Some(find(name.text()?)?.name)).collect();
    for (name, value) in entries.iter_mut() {
        let word = name.text().unwrap_or_default();
        let key = match find(word) {
            Some(key) => key,
            None => {
                // Other tools' words for it are too far off to pass for slips.
                let is_borrowed = matches!(word, "depends_on" | "dependsOn" | "needs");
                let like = find("dependencies").filter(|_| is_borrowed).map_or(word, |key| key.name);
                let meant = closest(like, keys.iter().map(|key| key.name));
                let working =
                    keys.iter().filter(|key| matches!(key.status, Status::Required | Status::Optional));
                let offered = meant.into_iter().chain(working.map(|key| key.name));
                let suggestion = suggest(like, offered, "remove it, or check its indentation");
                errors.add(&name.span, format!("unknown key `{word}` in {subject}"), suggestion);
                // Reading on as if it were spelled right finds the faults below it, and invents none.
                let Some(key) = meant.filter(|meant| !given.contains(meant)).and_then(find) else { continue };
                name.data = Data::Text(key.name.into());
                given.push(key.name);
                key
            }
        };
        key.shape.check(value, &format!("`{}`", key.name), errors);
    }
    for key in keys.iter().filter(|key| key.status == Status::Required) {
        if !entries.iter().any(|(name, value)| name.text() == Some(key.name) && value.is_set()) {
            errors.add(
                at,
                format!("{subject} has no `{}`", key.name),
                format!("add `{}`: {}", key.name, key.doc),
            );
        }
    }
}
