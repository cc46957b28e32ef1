//! What a change consists of, wherever in history it is made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use wavelock_core::Digest;

use super::RECORDS;
use crate::repo::git::Git;
use crate::text::one_line;

/// One line of context ties each edit to its place. More would not survive a clean rebase, which may change
/// any line but an edit's neighbours. The rest keeps attributes and configuration from having a say.
const DIFF: &str = "diff-tree -r -p -U1 --text --no-renames --no-prefix --no-ext-diff --no-textconv \
                    --no-indent-heuristic --diff-algorithm=myers --ignore-submodules=none";

/// The hash of each file's patch, without its line numbers. Records are left out.
pub(super) struct Change(pub(super) BTreeMap<String, Digest>);

impl Change {
    pub(super) fn between(git: &Git, from: &str, to: &str) -> Result<Self> {
        let off = Path::new("false");
        let git = git.configured("core.quotePath", off).configured("diff.suppressBlankEmpty", off);
        let patch = git.with("GIT_DIFF_OPTS", "").run(DIFF.split(' ').chain([from, to])).bytes()?;
        let (mut files, mut path) = (BTreeMap::<String, Vec<u8>>::new(), String::new());
        for line in patch.split_inclusive(|&byte| byte == b'\n') {
            if let Some(twice) = line.strip_prefix(b"diff --git ") {
                path = one_line(&String::from_utf8_lossy(&twice[..twice.len() / 2 - 1]));
            }
            if !line.starts_with(b"@@") && !line.starts_with(b"index ") {
                files.entry(path.clone()).or_default().extend(line);
            }
        }
        files.retain(|path, _| !Path::new(path).starts_with(RECORDS));
        Ok(Self(files.into_iter().map(|(path, patch)| (path, Digest::of(patch))).collect()))
    }

    pub(super) fn fingerprint(&self) -> Digest {
        Digest::of(self.0.values().map(Digest::as_str).collect::<String>())
    }

    pub(super) fn only(&self, paths: &BTreeSet<&str>) -> Self {
        Self(self.0.clone().into_iter().filter(|(path, _)| paths.contains(path.as_str())).collect())
    }

    /// The files that the two do not change alike.
    pub(super) fn unlike(&self, other: &Self) -> BTreeSet<String> {
        let paths = self.0.keys().chain(other.0.keys());
        paths.filter(|path| self.0.get(*path) != other.0.get(*path)).cloned().collect()
    }
}

/// A hash of all the files in a commit, records aside.
pub(crate) fn tree_hash(git: &Git, commit: &str) -> Result<Digest> {
    let listing = [git.listing(commit, "")?, git.listing(commit, ".wave/")?].concat();
    let counts = |entry: &&[u8]| {
        let path = entry.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default();
        !entry.starts_with(b"040000") || path != b".wave" && path != RECORDS.as_bytes()
    };
    Ok(Digest::of(listing.iter().map(Vec::as_slice).filter(counts).collect::<Vec<_>>().join(&0)))
}
