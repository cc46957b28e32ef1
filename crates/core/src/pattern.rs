use std::path::Path;
use std::sync::Arc;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::{Memo, RelPath};

/// A glob from the project's root, in which `*` stops at `/`. It covers all below what it matches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(String);

impl Pattern {
    pub fn new(glob: &str) -> Result<Self, globset::Error> {
        compile(glob).map(|_| Self(glob.into()))
    }

    pub fn literal(path: &RelPath) -> Self {
        Self(globset::escape(path.as_str()).replace('\\', "\\\\"))
    }

    pub fn everything() -> Self {
        Self("**".into())
    }

    /// The one path that this pattern names, unless it is a real glob.
    pub fn as_path(&self) -> Option<RelPath> {
        RelPath::new(&self.0).ok().filter(|path| Self::literal(path) == *self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A test of whether any of these covers a path.
    pub fn matcher(
        patterns: &[Self],
    ) -> Result<impl Fn(&Path) -> bool + Send + Sync + use<>, globset::Error> {
        let set = set(patterns.iter().map(Self::as_str))?;
        Ok(move |path: &Path| covers(&set, &[path]))
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(glob: String) -> Result<Self, Self::Error> {
        Self::new(&glob)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0
    }
}

fn compile(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

pub(crate) fn set(globs: impl Iterator<Item = impl AsRef<str>>) -> Result<Arc<GlobSet>, globset::Error> {
    static SETS: Memo<Vec<String>, GlobSet> = Memo::empty();
    SETS.get(globs.map(|glob| glob.as_ref().into()).collect(), |globs| {
        GlobSet::new(globs.iter().map(|glob| compile(glob)).collect::<Result<Vec<_>, _>>()?)
    })
}

pub(crate) fn covers(set: &GlobSet, names: &[&Path]) -> bool {
    let paths = names.iter().flat_map(|name| name.ancestors());
    paths.filter(|path| !path.as_os_str().is_empty()).any(|path| set.is_match(path))
}
