//! The built-in pipelines: the files of `library/`, which is laid out as `.wave/` is.

use std::sync::Arc;

use include_dir::{Dir, File, include_dir};

use crate::source::{Source, Span};

static LIBRARY: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/library");

/// Goes before a path in the library, in messages and wherever a pipeline's file may be named.
pub(crate) const PREFIX: &str = "built-in:";

/// What the library's files call its root, and where copies go.
pub(crate) const HOME: &str = ".wave/";

/// Each pipeline's name, and its file. Those in subdirectories are parts of others.
pub(crate) fn pipelines() -> impl Iterator<Item = (String, String)> {
    files().into_iter().filter_map(|(path, _)| {
        let name = path.strip_prefix("pipelines/")?.strip_suffix(".yaml")?;
        (!name.contains('/')).then(|| (name.into(), format!("{PREFIX}{path}")))
    })
}

pub(crate) fn pipeline(name: &str) -> Option<String> {
    pipelines().find(|(known, _)| known == name).map(|(_, file)| file)
}

/// Every file's path in the library, and its text.
pub fn files() -> Vec<(&'static str, &'static str)> {
    fn under(dir: &'static Dir<'_>) -> Vec<&'static File<'static>> {
        dir.files().chain(dir.dirs().flat_map(under)).collect()
    }
    let files = under(&LIBRARY).into_iter();
    files.filter_map(|file| file.path().to_str().zip(file.contents_utf8())).collect()
}

/// Where in the library `path` leads, if it does. A built-in file never finds the project's under `.wave/`.
pub(crate) fn place_of<'a>(path: &'a str, named_at: &Span) -> Option<&'a str> {
    let from_within = named_at.source.as_ref().is_some_and(|source| source.name.starts_with(PREFIX));
    path.strip_prefix(PREFIX).or(path.strip_prefix(HOME).filter(|_| from_within))
}

pub(crate) fn read(place: &str) -> Option<Arc<Source>> {
    Some(Source::new(&format!("{PREFIX}{place}"), LIBRARY.get_file(place)?.contents_utf8()?))
}
