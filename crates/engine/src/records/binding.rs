//! Finds the commits that a record speaks for.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::Commit;

use super::RECORDS;
use super::change::{Change, tree_hash};
use super::record::Record;
use crate::repo::git::Git;

/// The commits in `range` that make the recorded change and end with the one that adds the record at `path`.
/// Nothing if the change there is any other.
pub(super) fn commits_of(git: &Git, range: &str, path: &str, record: &Record) -> Result<Option<Vec<Commit>>> {
    let options = "log --format=%H --full-history --topo-order --no-renames --no-follow --no-show-signature";
    // A continued run replaces its record, in a commit that only edits the file.
    let is_continued = record.fields().all("note").next().is_some();
    let filter = if is_continued { "--diff-filter=AM" } else { "--diff-filter=A" };
    let writing = git.run(options.split(' ').chain([filter, range, "--", path])).text()?;
    // A squash or a rebase can only make the commits fewer.
    let most = record.fields().get("commits").parse::<u32>().unwrap_or(0).saturating_add(1);
    for end in writing.lines().rev().take(if is_continued { usize::MAX } else { 1 }) {
        let line = git.run(["rev-list", "--first-parent", "--parents", &format!("-n{most}"), end]).text()?;
        // It may also have merged its base, as that had moved.
        let parents = if is_continued { usize::MAX } else { 1 };
        for start in line.lines().flat_map(|commit| commit.split(' ').skip(1).take(parents)) {
            let change = Change::between(git, start, end)?;
            if is_of(record, &change) || !change.0.is_empty() && is_shared(git, start, end, path, &change)? {
                let commits = git.run(["rev-list", "--topo-order", &format!("{start}..{end}")]).text()?;
                return Ok(Some(commits.lines().map(String::from).collect()));
            }
        }
    }
    Ok(None)
}

fn is_of(record: &Record, change: &Change) -> bool {
    change.fingerprint().as_str() == record.fields().get("fingerprint")
}

/// Whether several runs that were squashed into one commit, the one at `path` among them, account for all of it.
fn is_shared(git: &Git, start: &str, end: &str, path: &str, change: &Change) -> Result<bool> {
    let edits = git.edits(start, end)?;
    let paths = edits.keys().filter(|path| path.starts_with(RECORDS)).filter_map(|path| path.to_str());
    let paths: Vec<_> = paths.collect();
    if paths.len() < 2 || !paths.contains(&path) {
        return Ok(false);
    }
    let records = paths.iter().map(|path| Record::read(git, end, path));
    let Some(mut records) = records.collect::<Result<Option<Vec<_>>>>()? else { return Ok(false) };

    let named: BTreeSet<_> = records.iter().flat_map(Record::files).collect();
    let are_apart = records.iter().all(|record| is_of(record, &change.only(&record.files())));
    if are_apart && change.0.keys().all(|path| named.contains(path.as_str())) {
        return Ok(true);
    }
    // Runs that changed the same file: each must have started from the tree that the last one left.
    let mut tree = tree_hash(git, start)?.to_string();
    records.sort_by_key(|record| record.fields().get("date").to_string());
    while let Some(next) = records.iter().position(|record| record.fields().get("before") == tree) {
        tree = records.remove(next).fields().get("after").into();
    }
    Ok(records.is_empty() && tree == tree_hash(git, end)?.as_str())
}
