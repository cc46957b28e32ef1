//! The project's files, each read once and remembered, so that the plan can protect them.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavelock_core::RelPath;

use crate::diagnostics::{Diagnostic, Fallible};
use crate::library;
use crate::source::{Source, Span};
use crate::suggestion::closest;

/// No system opens a longer one, and a rule is matched against every directory of a path.
const MAX_PATH_BYTES: usize = 4096;

pub(crate) struct Files {
    root: PathBuf,
    read: HashMap<RelPath, Arc<Source>>,
    /// What the plan depends on, and where links among those paths lead.
    pub relied_on: BTreeSet<RelPath>,
}

impl Files {
    pub(crate) fn new(root: &Path) -> Self {
        let root = root.canonicalize().unwrap_or_else(|_| root.into());
        Self { root, read: HashMap::new(), relied_on: BTreeSet::new() }
    }

    pub(crate) fn on_disk(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// The place in the project that an existing path leads to, links followed.
    pub(crate) fn resolve(&self, path: &Path) -> Option<RelPath> {
        RelPath::new(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_str()?).ok()
    }

    pub(crate) fn rely_on(&mut self, path: &RelPath) {
        if self.relied_on.insert(path.clone()) {
            self.relied_on.extend(self.resolve(&self.on_disk(path)));
        }
    }

    /// Whether [`Self::read`] would find a file.
    pub(crate) fn has(&self, path: &RelPath, named_at: &Span) -> bool {
        let place = library::place_of(path.as_str(), named_at);
        place.map_or_else(|| self.on_disk(path).is_file(), |place| library::read(place).is_some())
    }

    fn read_built_in(&mut self, place: &str, named_at: &Span) -> Fallible<Arc<Source>> {
        self.rely_on(&relative(&format!("{}{place}", library::HOME), named_at)?);
        library::read(place).ok_or_else(|| {
            Diagnostic::new(named_at, format!("no file `{place}` is built in"), "correct the path")
        })
    }

    /// Reads a file that the text at `named_at` asks for.
    pub(crate) fn read(&mut self, path: &RelPath, named_at: &Span) -> Fallible<Arc<Source>> {
        if let Some(place) = library::place_of(path.as_str(), named_at) {
            return self.read_built_in(place, named_at);
        }
        if let Some(source) = self.read.get(path) {
            return Ok(source.clone());
        }
        self.require(path, named_at)?;
        let source = Source::read(&self.on_disk(path), path.as_str()).map_err(|error| {
            Diagnostic::new(named_at, format!("cannot read `{path}`: {error}"), "check the file and its path")
        })?;
        self.rely_on(path);
        self.read.insert(path.clone(), source.clone());
        Ok(source)
    }

    /// Reads a file that the person at the terminal chose, which may therefore lie anywhere.
    pub(crate) fn read_chosen(&mut self, path: &Path) -> Fallible<Arc<Source>> {
        if let Some(place) = path.to_str().and_then(|path| library::place_of(path, &Span::NOWHERE)) {
            return self.read_built_in(place, &Span::NOWHERE);
        }
        let spelled = path.strip_prefix(&self.root).ok().and_then(|path| RelPath::new(path.to_str()?).ok());
        let inside = spelled.or_else(|| self.resolve(path));
        let name = inside.as_ref().map_or_else(|| path.display().to_string(), RelPath::to_string);
        inside.inspect(|path| self.rely_on(path));
        Source::read(path, &name).map_err(|error| Diagnostic::unreadable(&name, &error))
    }

    /// A repository must not be able to pull the user's other files into a prompt through a link.
    pub(crate) fn require(&self, path: &RelPath, named_at: &Span) -> Fallible<()> {
        let on_disk = self.on_disk(path);
        let (message, suggestion) = match on_disk.metadata() {
            Ok(_) if self.resolve(&on_disk).is_some() => return Ok(()),
            Ok(_) => (format!("`{path}` is a link that leads out of the project"), "copy it in".into()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (format!("`{path}` does not exist"), self.suggest_sibling(path))
            }
            Err(error) => (format!("cannot read `{path}`: {error}"), "check the file and its path".into()),
        };
        Err(Diagnostic::new(named_at, message, suggestion))
    }

    fn suggest_sibling(&self, path: &RelPath) -> String {
        let (dir, name) = path.as_str().split_at(path.as_str().rfind('/').map_or(0, |slash| slash + 1));
        match closest(name, names_in(&self.on_disk(dir)).iter().map(String::as_str)) {
            Some(sibling) => format!("did you mean `{dir}{sibling}`?"),
            None => "create it, or correct the path, which starts at the project's root".into(),
        }
    }
}

/// Whether an optional file is there. One saved under nearly its name is a fault: its limits would not hold.
pub(crate) fn is_present(path: &Path) -> Fallible<bool> {
    if !path
        .symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
    {
        return Ok(true);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_meant = |other: &String| {
        other.trim().to_lowercase().trim_end_matches(".txt").replace(".yml", ".yaml") == name
    };
    let found = path.parent().and_then(|dir| names_in(dir).into_iter().find(is_meant));
    found.map_or(Ok(false), |found| Err(misnamed(&path.with_file_name(found), &name)))
}

pub(crate) fn misnamed(path: &Path, name: &str) -> Box<Diagnostic> {
    let message = format!("`{}` is not read under that name", path.display());
    Diagnostic::new(&Span::NOWHERE, message, format!("rename it to `{name}`"))
}

/// Sorted; empty if the directory cannot be listed.
pub(crate) fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs_err::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The files at any depth under `dir`, relative to it. Links to directories are not followed.
pub(crate) fn files_under(dir: &Path) -> Vec<String> {
    let expand = |name: String| match dir.join(&name) {
        path if path.is_file() => vec![name],
        path if path.is_symlink() => Vec::new(),
        path => files_under(&path).iter().map(|file| format!("{name}/{file}")).collect(),
    };
    names_in(dir).into_iter().flat_map(expand).collect()
}

/// A path as written at `at`, which must stay inside the directory it is relative to.
pub(crate) fn relative(text: &str, at: &Span) -> Fallible<RelPath> {
    if text.len() > MAX_PATH_BYTES {
        return Err(Diagnostic::new(
            at,
            format!("this path is longer than {MAX_PATH_BYTES} bytes"),
            "shorten it",
        ));
    }
    RelPath::new(text)
        .map_err(|error| Diagnostic::new(at, error.to_string(), "write a path such as `docs/notes.md`"))
}
