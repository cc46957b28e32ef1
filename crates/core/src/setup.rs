//! What a project needs in a workspace beyond its tracked files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Destination, Pattern};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// Shell code that installs the dependencies.
    pub command: Option<String>,
    /// Files that the install depends on, besides the manifests and lockfiles that we know. If empty, those that it reads.
    pub inputs: Vec<Pattern>,
    pub timeout: Option<Duration>,
    /// What the install may reach, besides the user's registries.
    pub network: Vec<Destination>,
    /// The names of the user's variables that the install gets.
    pub env: Vec<String>,
    /// Files of the user's checkout that git ignores and steps need.
    pub ignored_files: Vec<Pattern>,
}

/// Each lockfile, its manifest, and whether it also serves the manifests below it.
const LOCKFILES: &[(&str, &str, bool)] = &[
    ("Cargo.lock", "Cargo.toml", true),
    ("package-lock.json", "package.json", true),
    ("npm-shrinkwrap.json", "package.json", true),
    ("pnpm-lock.yaml", "package.json", true),
    ("yarn.lock", "package.json", true),
    ("bun.lock", "package.json", true),
    ("bun.lockb", "package.json", true),
    ("uv.lock", "pyproject.toml", true),
    ("poetry.lock", "pyproject.toml", false),
    ("pdm.lock", "pyproject.toml", false),
    ("Pipfile.lock", "Pipfile", false),
    ("go.sum", "go.mod", false),
    ("go.work.sum", "go.mod", true),
    ("Gemfile.lock", "Gemfile", false),
    ("composer.lock", "composer.json", false),
    ("mix.lock", "mix.exs", true),
];

pub fn is_lockfile(path: &Path) -> bool {
    LOCKFILES.iter().any(|(lockfile, ..)| path.ends_with(lockfile))
}

pub fn is_package_file(path: &Path) -> bool {
    LOCKFILES.iter().any(|(lockfile, manifest, _)| path.ends_with(lockfile) || path.ends_with(manifest))
}

/// The manifest beside a lockfile, and those `known` ones below it that have no nearer lockfile.
pub(crate) fn manifests_of(path: &Path, known: &[PathBuf]) -> Vec<PathBuf> {
    let Some((_, name, is_shared)) = LOCKFILES.iter().find(|(lockfile, ..)| path.ends_with(lockfile)) else {
        return Vec::new();
    };
    let is_locked = |dir: &&Path| {
        Some(*dir) == path.parent()
            || LOCKFILES
                .iter()
                .any(|(lockfile, manifest, _)| manifest == name && known.contains(&dir.join(lockfile)))
    };
    let members = known.iter().filter(|file| *is_shared && file.ends_with(name));
    let members = members.filter(|file| file.ancestors().skip(1).find(is_locked) == path.parent());
    members.cloned().chain([path.with_file_name(name)]).collect()
}
