//! Puts an earlier commit's tests, fixtures and runner configuration over newer code.

use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::Commit;

use super::inline::Inline;
use super::layout::for_tests;
use crate::checks::parts::{sections, with_keys_of, with_sections_of};
use crate::repo::plumbing::Plumbing;
use crate::repo::tree::{Edits, Entry, SUBMODULE};
use crate::workshop::Workshop;

const PYTEST: &[&str] = &["[tool.pytest", "[tool:pytest"];

/// Whether a Rust file lies in a module that `commit` declares for its tests only.
fn is_in_test_module(plumbing: &Plumbing, commit: &str, path: &Path) -> Result<bool> {
    let module = path.with_extension("");
    for inner in module.ancestors().take_while(|dir| !dir.ends_with("src")) {
        let Some((dir, name)) = inner.parent().zip(inner.file_name()) else { break };
        let parents =
            ["/mod.rs", "/lib.rs", "/main.rs", ".rs"].map(|file| format!("{commit}:{}{file}", dir.display()));
        let declaration = format!("mod {};", name.display());
        let declares = |source: Vec<u8>| {
            Inline::find(&String::from_utf8_lossy(&source))
                .tests()
                .iter()
                .any(|item| item.ends_with(&declaration))
        };
        if plumbing.git.read_files(&parents)?.into_iter().flatten().any(declares) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Default)]
pub(super) struct Restoration {
    edits: Edits,
    /// Each file whose tests differ, and how.
    pub(super) changes: Vec<(PathBuf, &'static str)>,
    /// Inline tests that went to a new file, unchanged, with the code around them.
    pub(super) moved: String,
}

impl Restoration {
    pub(super) fn between(workshop: &Workshop, base: &str, now: &str) -> Result<Self> {
        let (plumbing, is_for_tests) = (&workshop.plumbing, for_tests(workshop)?);
        let git = &plumbing.git;
        let (before, after) = (git.edits(now, base)?, git.edits(base, now)?);
        let text = |entry: &Option<Entry>| match entry.as_ref().filter(|entry| entry.mode != SUBMODULE) {
            Some(entry) => git.run(["cat-file", "blob", &entry.id]).bytes(),
            None => Ok(Vec::new()),
        };
        let text = |entry| text(entry).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let mut deleted_tests = Vec::new();
        for (path, old) in before.iter().filter(|(path, _)| after[*path].is_none()) {
            if path.extension().is_some_and(|extension| extension == "rs") && !is_for_tests(path) {
                deleted_tests.push(Inline::find(&text(old)?).tests().concat());
            }
        }

        let mut restoration = Self::default();
        for (path, old) in &before {
            let new = &after[path];
            let how = match (old, new) {
                (None, _) => "added",
                (_, None) => "deleted",
                _ => "edited",
            };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mixed =
                if is_for_tests(path) || name.ends_with(".rs") && is_in_test_module(plumbing, base, path)? {
                    restoration.edits.insert(path.clone(), old.clone());
                    restoration.changes.push((path.clone(), how));
                    continue;
                } else if name.ends_with(".rs") {
                    // `a.rs` and `a/mod.rs` are one module.
                    let former = path
                        .parent()
                        .filter(|_| name == "mod.rs" && old.is_none())
                        .map(|dir| dir.with_extension("rs"));
                    let old = former.and_then(|former| before.get(&former)).unwrap_or(old);
                    let (old, new) = (text(old)?, text(new)?);
                    let (old, new) = (Inline::find(&old), Inline::find(&new));
                    if how == "added" && deleted_tests.contains(&new.tests().concat()) {
                        restoration.moved += &new.tests().concat();
                        continue;
                    }
                    (old.tests() != new.tests()).then(|| new.with_tests_of(&old))
                } else if name == "package.json" {
                    with_keys_of(&text(old)?, &text(new)?, &["scripts", "jest", "mocha", "ava"])
                } else if name == "Cargo.toml" {
                    with_cargo_tests_of(&text(old)?, &text(new)?)
                } else if name == "pyproject.toml" || name == "setup.cfg" {
                    with_sections_of(&text(old)?, &text(new)?, PYTEST)
                } else {
                    None
                };
            let Some(content) = mixed else { continue };
            restoration.changes.push((path.clone(), how));
            if let Some(Entry { mode, .. }) = new {
                let id = git.run(["hash-object", "-w", "--stdin"]).input(content).text()?;
                restoration.edits.insert(path.clone(), Some(Entry { mode: mode.clone(), id }));
            }
        }
        Ok(restoration)
    }

    /// `now` itself if there is nothing to restore.
    pub(super) fn commit(&self, plumbing: &Plumbing, now: &str) -> Result<Commit> {
        plumbing.commit(now, now, &self.edits, "Restore the earlier tests")
    }
}

/// The base's test targets, and none of the new switches that turn tests off.
fn with_cargo_tests_of(old: &str, new: &str) -> Option<String> {
    let ((old_targets, old_rest), (new_targets, rest)) =
        (sections(old, &["[[test]]"]), sections(new, &["[[test]]"]));
    let is_switch = |line: &str| {
        line.split_once('=')
            .is_some_and(|(key, _)| matches!(key.trim(), "autotests" | "test" | "doctest" | "harness"))
    };
    let is_new_switch = |line: &&str| is_switch(line) && !old_rest.lines().any(|known| known == *line);
    let kept: String =
        rest.lines().filter(|line| !is_new_switch(line)).flat_map(|line| [line, "\n"]).collect();
    (kept != rest || old_targets.trim() != new_targets.trim()).then(|| kept + &old_targets)
}
