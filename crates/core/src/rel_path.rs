use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The directories in which a project may keep its pipelines, in lookup order.
pub const LAYOUT_DIRS: [&str; 2] = [".wave", ".agents"];

/// What flows from step to step, under each of [`LAYOUT_DIRS`], without being committed.
pub const FLOWING: [&str; 3] = ["output", "artifacts", "artifact.json"];

/// A normalised path that cannot leave the directory it is joined to. Empty means that directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RelPath(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("`{0}` is absolute; write it relative to the workspace")]
    Absolute(String),
    #[error("`{0}` contains `..`; paths must stay inside the workspace")]
    Climbs(String),
    #[error("`{0}` is inside `.git`")]
    InsideGit(String),
    #[error("{0:?} contains a control character")]
    Control(String),
}

impl RelPath {
    pub fn new(text: &str) -> Result<Self, BadPath> {
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('/') {
            Err(BadPath::Absolute(text.into()))
        } else if text.contains(char::is_control) {
            Err(BadPath::Control(text.into()))
        } else if parts.contains(&"..") {
            Err(BadPath::Climbs(text.into()))
        } else if parts.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            Err(BadPath::InsideGit(text.into()))
        } else {
            Ok(Self(parts.join("/")))
        }
    }

    /// Follows each `..` by name, from the root. Nothing if one leads out.
    pub fn resolved(text: &str) -> Option<Self> {
        let mut parts = Vec::new();
        for part in text.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { parts.pop().map(drop)? } else { parts.push(part) }
        }
        Self::new(&parts.join("/")).ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&self, tail: &Self) -> Self {
        Self([self.as_str(), tail.as_str()].join("/").trim_matches('/').into())
    }

    /// What is left of this path below `base`, if it is `base` or lies under it.
    pub fn below(&self, base: &Self) -> Option<Self> {
        let rest = Path::new(&self.0).strip_prefix(&base.0).ok()?;
        Some(Self(rest.to_str()?.into()))
    }

    /// Every path that flows between steps.
    pub fn flowing() -> impl Iterator<Item = Self> {
        LAYOUT_DIRS.iter().flat_map(|dir| FLOWING.iter().map(move |name| Self(format!("{dir}/{name}"))))
    }
}

/// Whether a file is handed to later steps and kept out of commits.
pub fn flows(path: &Path) -> bool {
    let mut parts = path.iter();
    parts.next().is_some_and(|dir| LAYOUT_DIRS.iter().any(|known| dir == *known))
        && parts.next().is_some_and(|name| FLOWING.iter().any(|known| name == *known))
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_root() { "." } else { &self.0 })
    }
}

impl TryFrom<String> for RelPath {
    type Error = BadPath;

    fn try_from(text: String) -> Result<Self, BadPath> {
        Self::new(&text)
    }
}

impl From<RelPath> for String {
    fn from(path: RelPath) -> Self {
        path.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_is_normalised() {
        assert_eq!(RelPath::new("./a//b/./c/").unwrap().as_str(), "a/b/c");
        assert!(RelPath::new("./").unwrap().is_root());
    }

    #[test]
    fn paths_that_leave_the_workspace_are_refused() {
        for text in ["/etc/passwd", "a/../../b", "a/.GIT/config", "a\nb"] {
            assert!(RelPath::new(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_the_named_places_flow() {
        assert!(flows(Path::new(".wave/output/deep/x.json")));
        assert!(flows(Path::new(".agents/artifact.json")));
        assert!(!flows(Path::new(".wave/outputs/x.json")));
        assert!(!flows(Path::new("src/.wave/output/x.json")));
    }
}
