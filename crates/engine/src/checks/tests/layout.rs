//! Which files serve the tests, by their names.

use std::path::Path;

use anyhow::Result;
use wavelock_core::Pattern;

use crate::repo::plumbing::Plumbing;
use crate::workshop::Workshop;

const DIRECTORIES: &str =
    "test tests t spec e2e testdata fixtures snapshots __tests__ __mocks__ __snapshots__ __fixtures__";
const NAMES: &[&str] = &["conftest.py", "sitecustomize.py", "tests.py", "tests.rs"];
const STARTS: &[&str] = &["test_", "test-", "test.", "jest.setup.", "setupTests."];
const MIDDLES: &[&str] = &["_test.", "-test.", ".test.", "_spec.", ".spec.", ".snap."];

/// The starts of the names of files that say how tests are run.
const CONFIGURATION: &str = "pytest.ini .pytest.ini pytest.toml tox.ini noxfile.py nextest.toml Makefile makefile \
                             GNUmakefile justfile jest.config. vitest. .mocharc";

/// Configuration of which only a part is about tests.
const SHARED: &[&str] = &["Cargo.toml", "package.json", "pyproject.toml", "setup.cfg"];

pub(super) fn is_configuration(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    SHARED.contains(&&*name) || CONFIGURATION.split(' ').any(|start| name.starts_with(start))
}

/// Tells whether a whole file serves the tests: by its name, unless the frozen plan says that it does not.
pub(super) fn for_tests(workshop: &Workshop) -> Result<impl Fn(&Path) -> bool + use<>> {
    let is_source = Pattern::matcher(&workshop.plan.not_tests)?;
    Ok(move |path: &Path| is_for_tests(path) && !is_source(path))
}

fn is_for_tests(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let dirs = || path.parent().into_iter().flatten();
    // Under `src`, Cargo gives these names no meaning, and the file may well be part of the product.
    if name.ends_with(".rs") && dirs().any(|dir| dir == "src") {
        return name == "tests.rs";
    }
    dirs().any(|dir| DIRECTORIES.split(' ').any(|known| dir == known))
        || is_configuration(path) && !SHARED.contains(&&*name)
        || NAMES.contains(&&*name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || MIDDLES.iter().any(|middle| name.contains(middle))
        || name.ends_with(".snap")
}

/// The same, but for those that only say how tests are run.
pub(super) fn is_test(path: &Path) -> bool {
    is_for_tests(path) && !is_configuration(path)
}

impl Plumbing {
    /// The files that are wholly tests, then the Rust files that hold some. Each has a pattern for it and its like.
    pub(crate) fn test_files(&self, commit: &str) -> Result<Vec<(String, Option<String>)>> {
        let like = |path: &str| {
            let name = path.rsplit('/').next()?;
            let dirs = path.match_indices('/').map(|(slash, _)| format!("{}/*", &path[..slash]));
            let starts = (1..name.len()).filter_map(|end| Some(format!("**/{}*", name.get(..end)?)));
            let ends = (1..name.len()).rev().filter_map(|start| Some(format!("**/*{}", name.get(start..)?)));
            dirs.chain(starts).chain(ends).find(|glob| is_test(glob.as_ref())).or(Some(path.into()))
        };
        let entries = self.git.entries(commit)?;
        let mut whole: Vec<_> =
            entries.keys().filter(|path| is_test(path)).filter_map(|path| path.to_str()).collect();
        // One that is named as a test is likelier to be one than a helper beside it.
        whole.sort_by_key(|path| {
            let name = path.rsplit('/').next().unwrap_or_default();
            (
                NAMES.contains(&name) || name.starts_with(['_', '.']),
                !is_test(name.as_ref()),
                path.matches('/').count(),
            )
        });
        let found =
            self.git.run(["grep", "-lzF", "#[test]", commit, "--", "*.rs"]).answer()?.unwrap_or_default();
        let inline = found
            .split('\0')
            .filter_map(|name| Some(name.split_once(':')?.1))
            .filter(|path| !whole.contains(path));
        Ok(whole
            .iter()
            .map(|path| (path.to_string(), like(path)))
            .chain(inline.map(|path| (path.into(), None)))
            .collect())
    }
}

/// Whether a commit holds any test, whether or not it builds.
pub(super) fn has_tests(plumbing: &Plumbing, commit: &str) -> Result<bool> {
    let has_files = plumbing.git.entries(commit)?.keys().any(|path| is_test(path));
    Ok(has_files || plumbing.git.run(["grep", "-qF", "#[test]", commit, "--", "*.rs"]).answer()?.is_some())
}
