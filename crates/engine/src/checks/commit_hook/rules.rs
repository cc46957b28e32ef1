//! Puts back what a hook runs by, so that the work is judged by the rules that the run started with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use wavelock_core::{RelPath, Work};

use super::HOOK;
use crate::repo::plumbing::Plumbing;
use crate::repo::tree::{Edits, Entry};

/// How the names of the hook managers' files and directories start.
const MANAGERS: [&str; 7] = [
    ".husky",
    ".pre-commit-config.",
    "lefthook.",
    "lefthook-local.",
    ".lefthook",
    ".lintstagedrc",
    "lint-staged.config.",
];

/// The edits that undo the run's changes to the hook's directory, its configuration and the scripts that it calls.
pub(super) fn restored(
    plumbing: &Plumbing,
    work: &Work,
    changed: &Edits,
    dir: Option<&RelPath>,
    hook: &str,
) -> Result<Edits> {
    let (git, origin) = (&plumbing.git, &work.line.origin);
    let husky = git.read_files(&[format!("{origin}:.husky/{HOOK}")])?.pop().flatten().unwrap_or_default();
    let called = [hook, &String::from_utf8_lossy(&husky)]
        .map(|code| wavelock_formats::executed_files(code, &RelPath::default()))
        .concat();
    let is_rule = |path: &Path| {
        let is_managers =
            |name: &std::ffi::OsStr| MANAGERS.iter().any(|start| name.to_string_lossy().starts_with(start));
        path.iter().any(is_managers) || dir.into_iter().chain(&called).any(|place| path.starts_with(place))
    };
    let mut edits = git.edits(&work.commit, origin)?;
    edits.retain(|path, _| is_rule(path));
    for (path, entry) in changed.iter().filter(|(path, _)| path.ends_with("package.json")) {
        edits
            .extend(entry.as_ref().map(|entry| manifest(plumbing, work, path, entry)).transpose()?.flatten());
    }
    Ok(edits)
}

/// A `package.json` with the `lint-staged` that it had, if that has changed.
fn manifest(
    plumbing: &Plumbing,
    work: &Work,
    path: &Path,
    entry: &Entry,
) -> Result<Option<(PathBuf, Option<Entry>)>> {
    const KEY: &str = "lint-staged";
    let names = [&work.line.origin, &work.commit].map(|commit| format!("{commit}:{}", path.display()));
    let parse = |content: Option<Vec<u8>>| serde_json::from_slice::<Value>(&content?).ok();
    let mut both = plumbing.git.read_files(&names)?.into_iter().map(parse);
    let (before, Some(Value::Object(mut now))) =
        (both.next().flatten().unwrap_or_default(), both.next().flatten())
    else {
        return Ok(None);
    };
    if now.remove(KEY).as_ref() == before.get(KEY) {
        return Ok(None);
    }
    now.extend(before.get(KEY).map(|rules| (KEY.into(), rules.clone())));
    let id = plumbing
        .git
        .run(["hash-object", "-w", "--stdin"])
        .input(format!("{:#}\n", Value::Object(now)))
        .text()?;
    Ok(Some((path.into(), Some(Entry { id, ..entry.clone() }))))
}
