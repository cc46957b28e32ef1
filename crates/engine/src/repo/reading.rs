//! Reads objects through one standing git, and compares trees at a cost that follows the change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use wavelock_core::{Commit, Memo};

use super::git::Git;
use super::standing::Standing;
use super::tree::{DIRECTORY, Edits, Entry, SUBMODULE, path_of};

/// A tree's entries in git's order, in which a directory's name ends with a slash.
pub(super) type Tree = BTreeMap<Vec<u8>, Entry>;

#[derive(Default)]
pub(super) struct Reader {
    git: Standing,
    /// By the id of the tree, or of its commit. Each step reads much the same ones.
    trees: Memo<String, Object>,
}

pub(super) struct Object {
    pub(super) id: String,
    kind: String,
    pub(super) content: Vec<u8>,
}

pub(super) struct Difference {
    pub(super) path: PathBuf,
    pub(super) is_dir: bool,
    /// Nothing if it is gone.
    pub(super) now: Option<Entry>,
}

impl Git {
    fn find(&self, name: &str) -> Result<Option<Object>> {
        if name.contains(['\n', '\0']) {
            return Ok(None);
        }
        self.reader.git.ask(self, "cat-file --batch --follow-symlinks", &format!("{name}\n"), |talk| {
            let header = talk.line()?;
            let Some((what, Ok(size))) = header.rsplit_once(' ').map(|(what, size)| (what, size.parse()))
            else {
                return Ok(None);
            };
            let content = talk.bytes(size)?;
            // A link that leads nowhere is described, and has no id.
            Ok(what.split_once(' ').map(|(id, kind)| Object { id: id.into(), kind: kind.into(), content }))
        })
    }

    pub(super) fn object(&self, name: &str) -> Result<Object> {
        self.find(name)?.with_context(|| format!("git does not have {name}"))
    }

    /// The commit that a revision names, if it names one.
    pub(crate) fn commit_of(&self, revision: &str) -> Result<Option<Commit>> {
        Ok(self.find(&format!("{revision}^{{commit}}"))?.map(|commit| commit.id))
    }

    pub(super) fn tree_of(&self, commit: &str) -> Result<Arc<Object>> {
        let read = |name: &String| self.object(&format!("{name}^{{tree}}"));
        let is_id = matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { self.reader.trees.get(commit.into(), read) } else { read(&commit.into()).map(Arc::new) }
    }

    pub(super) fn parents(&self, commit: &str) -> Result<Vec<Commit>> {
        let content = self.object(commit)?.content;
        let headers = String::from_utf8_lossy(&content);
        Ok(headers.lines().skip(1).map_while(|line| line.strip_prefix("parent ")).map(String::from).collect())
    }

    /// The content of each `REVISION:PATH` that is a file, following links within the tree.
    pub(crate) fn read_files(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let read = |name: &String| {
            Ok(self.find(name)?.filter(|found| found.kind == "blob").map(|blob| blob.content))
        };
        names.iter().map(read).collect()
    }

    pub(super) fn tree(&self, name: Option<&str>) -> Result<Tree> {
        let Some(name) = name else { return Ok(Tree::new()) };
        let (Object { id, content, .. }, mut entries) = (&*self.tree_of(name)?, Vec::new());
        let mut rest = &content[..];
        while let Some(end) = rest.iter().position(|&byte| byte == 0) {
            let (entry, after) =
                rest.split_at_checked(end + 1 + id.len() / 2).context("a tree is damaged")?;
            let space = entry[..end].iter().position(|&byte| byte == b' ').context("a tree is damaged")?;
            let (mode, ending) = match str::from_utf8(&entry[..space])? {
                "40000" | DIRECTORY => (DIRECTORY, "/"),
                // As the first versions of git wrote them.
                "100664" => ("100644", ""),
                "100775" => ("100755", ""),
                mode => (mode, ""),
            };
            let name = [&entry[space + 1..end], ending.as_bytes()].concat();
            entries.push((name, Entry { mode: mode.into(), id: hex::encode(&entry[end + 1..]) }));
            rest = after;
        }
        Ok(entries.into_iter().collect())
    }

    /// What a commit has at `path`, unless that is a directory. No link is followed.
    pub(crate) fn entry(&self, commit: &str, path: &Path) -> Result<Option<Entry>> {
        let mut tree = self.tree(Some(commit))?;
        for name in path.parent().into_iter().flatten() {
            tree = self.tree(tree.get(&[name.as_encoded_bytes(), b"/"].concat()).map(|dir| &*dir.id))?;
        }
        Ok(path.file_name().and_then(|name| tree.remove(name.as_encoded_bytes())))
    }

    /// The lines of `ls-tree` for the top of a commit or, with a name that ends in a slash, for a directory there.
    pub(crate) fn listing(&self, commit: &str, dir: &str) -> Result<Vec<Vec<u8>>> {
        let mut tree = self.tree(Some(commit))?;
        if !dir.is_empty() {
            tree = self.tree(tree.get(dir.as_bytes()).map(|dir| &*dir.id))?;
        }
        let line = |(name, Entry { mode, id }): (Vec<u8>, Entry)| {
            let kind = match &*mode {
                DIRECTORY => "tree",
                SUBMODULE => "commit",
                _ => "blob",
            };
            [format!("{mode} {kind} {id}\t{dir}").as_bytes(), name.strip_suffix(b"/").unwrap_or(&name)]
                .concat()
        };
        Ok(tree.into_iter().map(line).collect())
    }

    pub(crate) fn edits(&self, from: &str, to: &str) -> Result<Edits> {
        let files = self.differences(from, to)?.into_iter().filter(|change| !change.is_dir);
        Ok(files.map(|change| (change.path, change.now)).collect())
    }

    /// Like `diff-tree -r -t`: the directories that differ are listed too, each before what it holds.
    pub(super) fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        self.compare(Path::new(""), Some(from), Some(to), &mut found).map(|()| found)
    }

    fn compare(
        &self,
        dir: &Path,
        from: Option<&str>,
        to: Option<&str>,
        found: &mut Vec<Difference>,
    ) -> Result<()> {
        let (old, new) = (self.tree(from)?, self.tree(to)?);
        let gone = old.keys().filter(|name| !new.contains_key(*name));
        for name in
            gone.chain(new.iter().filter(|(name, entry)| old.get(*name) != Some(entry)).map(|(name, _)| name))
        {
            let (path, is_dir) =
                (dir.join(path_of(name.strip_suffix(b"/").unwrap_or(name))), name.ends_with(b"/"));
            found.push(Difference { path: path.clone(), is_dir, now: new.get(name).cloned() });
            if is_dir {
                self.compare(
                    &path,
                    old.get(name).map(|old| &*old.id),
                    new.get(name).map(|new| &*new.id),
                    found,
                )?;
            }
        }
        Ok(())
    }
}
