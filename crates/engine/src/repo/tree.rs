//! Entries of git trees, and the differences between trees.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::{Call, Git, fields};

pub(super) const ATTRIBUTES: &str = ".gitattributes";

pub(crate) const DIRECTORY: &str = "040000";
pub(crate) const LINK: &str = "120000";
pub(crate) const SUBMODULE: &str = "160000";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) mode: String,
    pub(crate) id: String,
}

impl Entry {
    pub(crate) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// What each changed path became; nothing if it was deleted.
pub(crate) type Edits = BTreeMap<PathBuf, Option<Entry>>;

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Reads the `--raw -z` output of a diff command.
pub(crate) fn read_diff(call: Call) -> Result<Vec<(PathBuf, Option<Entry>)>> {
    let output = call.bytes()?;
    let fields: Vec<_> = fields(&output).collect();
    let parse = |pair: &[&[u8]]| {
        let [_, mode, _, id, status] = *str::from_utf8(pair[0]).ok()?.split(' ').collect::<Vec<_>>() else {
            return None;
        };
        Some((path_of(pair[1]), (status != "D").then(|| Entry { mode: mode.into(), id: id.into() })))
    };
    fields.chunks_exact(2).map(|pair| parse(pair).context("git printed a diff in an unknown form")).collect()
}

impl Git {
    pub(crate) fn entries(&self, commit: &str) -> Result<BTreeMap<PathBuf, Entry>> {
        let output = self.run(["ls-tree", "-r", "-z", "--full-tree", commit]).bytes()?;
        let parse = |line: &[u8]| {
            let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let [mode, _, id] = *str::from_utf8(facts).ok()?.split(' ').collect::<Vec<_>>() else {
                return None;
            };
            Some((path_of(&path[1..]), Entry { mode: mode.into(), id: id.into() }))
        };
        fields(&output).map(|line| parse(line).context("git printed a tree in an unknown form")).collect()
    }

    /// Puts `edits` into the index, without looking at any file. `like` is any id of this repository.
    pub(crate) fn stage(&self, edits: &Edits, like: &str) -> Result<()> {
        let gone = Entry { mode: "0".into(), id: "0".repeat(like.len()) };
        let mut input = Vec::new();
        for (path, entry) in edits {
            let Entry { mode, id } = entry.as_ref().unwrap_or(&gone);
            input.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        // If we were killed, a pipe would end in the middle of a path, and git would stage that.
        let file = tempfile::tempfile()?;
        file.write_all_at(&input, 0)?;
        self.run(["update-index", "-z", "--index-info"]).stdin(file).bytes().map(drop)
    }
}

/// A path as git reads it from a line of input, whatever bytes it holds.
pub(crate) fn quoted(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
}
