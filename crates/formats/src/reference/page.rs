//! The tables of keys as a Markdown page.

use super::FileKind;
use crate::shape::{Key, Shape};

/// The tables found so far, each under its name or the first path that leads to it.
struct Sections(Vec<(String, &'static [Key])>);

impl FileKind {
    pub fn page(&self) -> String {
        let mut page = format!(
            "# {}\n\nEvery key of {}. Any other key is an error.\n\n\
             `wave schema {name}` prints the same as a JSON Schema, and `wave schema {name} --markdown` this page.\n",
            self.title,
            self.place,
            name = self.name
        );
        let mut sections = Sections(Vec::new());
        sections.value(self.shape, "");
        let mut done = 0;
        while let Some((path, keys)) = sections.0.get(done).cloned() {
            if !path.is_empty() {
                page += &format!("\n## `{path}`\n");
            }
            page += "\n| Key | Value | Meaning |\n|---|---|---|\n";
            for key in keys {
                let below = format!("{path}.{}", key.name);
                let value = sections.value(key.shape, below.trim_start_matches('.'));
                page += &format!("| `{}` | {value} | {} |\n", key.name, key.meaning().replace('|', "\\|"));
            }
            done += 1;
        }
        page
    }
}

impl Sections {
    /// What may be written at `path`, in words.
    fn value(&mut self, shape: Shape, path: &str) -> String {
        match shape {
            Shape::Any => "anything".into(),
            Shape::Valid(what, _) => what.into(),
            Shape::Choice(words) => {
                words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
            }
            Shape::List(item) => format!("a list, each {}", self.value(*item, path)),
            Shape::OneOrList(item) => format!("{}, or a list of such", self.value(*item, path)),
            Shape::OrMap(short, long) => {
                format!("{}, or {}", self.value(*short, path), self.value(*long, path))
            }
            Shape::Named(value) | Shape::Map(value) => {
                format!("a map, each value {}", self.value(*value, &format!("{path}.NAME")))
            }
            Shape::Ref(name, shape) => self.value(shape(), name),
            Shape::Keys(keys) => self.link(keys, path),
            plain => plain.expectation().0.into(),
        }
    }

    fn link(&mut self, keys: &'static [Key], path: &str) -> String {
        // A constant has no one address, so tables are told apart by what they say.
        let words = |keys: &[Key]| keys.iter().map(|key| (key.name, key.doc)).collect::<Vec<_>>();
        let index = self.0.iter().position(|(_, known)| words(known) == words(keys)).unwrap_or_else(|| {
            self.0.push((path.into(), keys));
            self.0.len() - 1
        });
        let heading = &self.0[index].0;
        format!("[`{heading}`](#{})", heading.to_lowercase().replace('.', "").replace(' ', "-"))
    }
}
