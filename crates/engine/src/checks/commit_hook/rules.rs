//! Puts back what a hook runs by, so that the work is judged by the rules that the run started with.

use std::path::Path;

use anyhow::Result;
use wavelock_core::{RelPath, Work};

use super::HOOK;
use crate::checks::parts::{with_keys_of, with_sections_of};
use crate::records::RECORDS;
use crate::repo::plumbing::Plumbing;
use crate::repo::tree::{Edits, Entry};

/// How the names of the hook managers' files and directories start.
const MANAGERS: &str =
    ".husky .pre-commit-config. lefthook. lefthook-local. .lefthook .lintstagedrc lint-staged.config.";

/// Likewise for the files that tell linters and formatters what to object to.
const LINTERS: &str = ".editorconfig .eslint eslint.config. .prettier prettier.config. biome.json .oxlintrc \
    .stylelint stylelint.config. tsconfig. .markdownlint .yamllint .shellcheckrc .gitleaks .secrets.baseline \
    ruff.toml .ruff.toml .flake8 .pylintrc pylintrc mypy.ini .mypy.ini .isort.cfg .golangci. clippy.toml \
    .clippy.toml rustfmt.toml .rustfmt.toml .rubocop .clang-format .clang-tidy Makefile makefile justfile";

const LINTER_KEYS: &[&str] = &["scripts", "eslintConfig", "eslintIgnore", "prettier", "stylelint"];

const LINTER_SECTIONS: &str = "[lints [workspace.lints [tool.ruff [tool.black [tool.isort [tool.mypy \
    [tool.pylint [tool.pyright [flake8 [isort [mypy";

fn is_among(starts: &str, path: &Path) -> bool {
    path.iter().any(|name| starts.split(' ').any(|start| name.to_string_lossy().starts_with(start)))
}

/// The edits that undo the run's changes to the hook's own places, its configuration and the scripts that it calls.
/// A continued run's record goes too, since nobody could mend what the hook dislikes in it.
pub(super) fn of_hook(plumbing: &Plumbing, work: &Work, places: &[&RelPath], hook: &str) -> Result<Edits> {
    let husky = format!("{}:.husky/{HOOK}", work.line.origin);
    let husky = plumbing.git.read_files(&[husky])?.pop().flatten().unwrap_or_default();
    let called = [hook, &String::from_utf8_lossy(&husky)]
        .map(|code| wavelock_formats::executed_files(code, &RelPath::default()))
        .concat();
    let is_whole = |path: &Path| {
        is_among(MANAGERS, path)
            || path.starts_with(RECORDS)
            || places.iter().copied().chain(&called).any(|place| path.starts_with(place))
    };
    undone(plumbing, work, is_whole, |old, new| with_keys_of(old.unwrap_or("{}"), new, &["lint-staged"]))
}

/// The same for the settings of the tools that a hook may call, which work can have good reason to change.
pub(super) fn of_linters(plumbing: &Plumbing, work: &Work) -> Result<Edits> {
    let headings: Vec<_> = LINTER_SECTIONS.split(' ').collect();
    let part = |old: Option<&str>, new: &str| {
        with_keys_of(old?, new, LINTER_KEYS).or_else(|| with_sections_of(old?, new, &headings))
    };
    undone(plumbing, work, |path| is_among(LINTERS, path), part)
}

/// `part` gives a manifest's text with some of what it had before.
fn undone(
    plumbing: &Plumbing,
    work: &Work,
    is_whole: impl Fn(&Path) -> bool,
    part: impl Fn(Option<&str>, &str) -> Option<String>,
) -> Result<Edits> {
    const MANIFESTS: [&str; 5] = ["package.json", "Cargo.toml", "pyproject.toml", "setup.cfg", "tox.ini"];
    let (git, origin) = (&plumbing.git, &work.line.origin);
    let mut edits = git.edits(&work.commit, origin)?;
    edits.retain(|path, _| is_whole(path));
    for (path, entry) in git.edits(origin, &work.commit)? {
        let is_manifest = MANIFESTS.iter().any(|name| path.ends_with(name)) && !edits.contains_key(&path);
        let Some(entry) = entry.filter(|_| is_manifest) else { continue };
        let both =
            git.read_files(&[origin, &work.commit].map(|commit| format!("{commit}:{}", path.display())))?;
        let [old, new] = [0, 1].map(|side| both[side].as_deref().map(String::from_utf8_lossy));
        if let Some(text) = new.and_then(|new| part(old.as_deref(), &new)) {
            let id = git.run(["hash-object", "-w", "--stdin"]).input(text).text()?;
            edits.insert(path, Some(Entry { id, ..entry }));
        }
    }
    Ok(edits)
}
