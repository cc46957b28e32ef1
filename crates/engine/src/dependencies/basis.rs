//! What an install turned out to depend on, beyond the files in its key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};
use wavelock_core::Digest;
use wavelock_sandbox::workspace::Layer;

use super::inputs;
use crate::disk::recall;
use crate::workshop::Workshop;

/// Commands that only warm a compiler's cache, and the sources whose changes that compiler notices itself.
const COMPILERS: &[(&str, &str)] = &[(r"\bcargo (test|build|check)\b", "rs"), (r"\bgo (test|build)\b", "go")];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Basis {
    /// Stands for the variables and ignored files that it was given.
    given: String,
    /// The tracked files that it, or an install below it, read.
    sources: BTreeSet<String>,
}

impl Basis {
    pub(super) fn of(layer: &Layer) -> Self {
        recall(&layer.notes()).unwrap_or_default()
    }

    /// The files of a commit that would be sources if the install read them.
    pub(super) fn candidates(workshop: &Workshop, command: &str, commit: &str) -> Result<BTreeSet<PathBuf>> {
        let is_input = inputs::selector(&workshop.plan.setup)?;
        let is_run = |call| Regex::new(call).is_ok_and(|call| call.is_match(command));
        // `go generate` reads the same files, and nothing repeats it.
        let compilers = COMPILERS.iter().filter(|(call, _)| is_run(call) && !command.contains("go generate"));
        let compiled: Vec<_> = compilers.map(|(_, ending)| Some(ending.as_ref())).collect();
        let files = workshop.plumbing.git.entries(commit)?.into_keys();
        Ok(files.filter(|path| !is_input(path) && !compiled.contains(&path.extension())).collect())
    }

    /// Adds to the basis of the layer below, since a tool may skip what has not changed.
    pub(super) fn save(mut self, workshop: &Workshop, layer: &Layer, read: BTreeSet<PathBuf>) -> Result<()> {
        self.given = given(workshop);
        self.sources.extend(read.iter().map(|path| path.to_string_lossy().into()));
        Ok(fs_err::write(layer.notes(), serde_json::to_vec(&self)?)?)
    }

    /// Whether the install would come out the same on `commit`, as far as its basis goes.
    pub(super) fn holds(workshop: &Workshop, layer: &Layer, commit: &str) -> bool {
        let basis = Self::of(layer);
        let is_trivial =
            basis.sources.is_empty() || layer.commit == commit || !workshop.plan.setup.inputs.is_empty();
        let are_sources_alike = || {
            workshop.plumbing.git.edits(commit, &layer.commit).is_ok_and(|undone| {
                !undone.iter().any(|(path, before)| match before {
                    Some(_) => basis.sources.contains(&*path.to_string_lossy()),
                    None => basis.would_read(path),
                })
            })
        };
        basis.given == given(workshop) && (is_trivial || are_sources_alike())
    }

    /// A new file counts if one of its kind was read beside it, or in a directory above it other than the root.
    fn would_read(&self, new: &Path) -> bool {
        let alike = self.sources.iter().map(Path::new).filter(|source| source.extension() == new.extension());
        let mut dirs = alike.filter_map(Path::parent);
        dirs.any(|dir| new.parent() == Some(dir) || dir != Path::new("") && new.starts_with(dir))
    }
}

/// The user's variables that the install gets. A registry's login is never one of them.
pub(super) fn variables(workshop: &Workshop) -> Vec<(&String, &String)> {
    let logins = workshop.registries.secrets();
    let is_login = |value: &str| logins.iter().any(|(_, login)| !login.is_empty() && value.contains(login));
    let passed = workshop.plan.setup.env.iter().filter_map(|name| workshop.passable_env.get_key_value(name));
    passed.filter(|(_, value)| !is_login(value)).collect()
}

fn given(workshop: &Workshop) -> String {
    let files = workshop.dependencies.ignored_files.fingerprint();
    Digest::of(format!("{:?}\0{files}", variables(workshop))).as_str().into()
}
