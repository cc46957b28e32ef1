//! Compares and edits trees at a cost that follows the change, whatever the size of the project.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use wavelock_core::Commit;

use super::Repo;
use super::git::Git;
use super::standing::Standing;
use super::tree::{DIRECTORY, Edits, Entry, path_of};

/// A tree's entries in git's order, in which a directory's name ends with a slash.
type Tree = BTreeMap<Vec<u8>, Entry>;

pub(crate) struct Objects {
    reader: Standing,
    dir: PathBuf,
    pub(super) hash: &'static Algorithm,
}

impl Objects {
    pub(super) fn new(git: &Git, repo: &Repo) -> Self {
        let hash = if repo.object_format == "sha1" { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
        Self { reader: Standing::new(git, ["cat-file", "--batch"]), dir: repo.objects(), hash }
    }

    /// The id and content of what `name` names.
    fn read(&self, name: &str) -> Result<(String, Vec<u8>)> {
        self.reader.ask(&format!("{name}\n"), |answers| {
            let header = answers.line()?;
            let (id, rest) = header.split_once(' ').unwrap_or_default();
            let size: usize =
                rest.rsplit(' ').next().and_then(|size| size.parse().ok()).context(header.clone())?;
            let mut content = vec![0; size + 1];
            answers.0.read_exact(&mut content)?;
            content.pop();
            Ok((id.into(), content))
        })
    }

    pub(crate) fn tree_of(&self, commit: &str) -> Result<String> {
        Ok(self.read(&format!("{commit}^{{tree}}"))?.0)
    }

    pub(super) fn parents(&self, commit: &str) -> Result<Vec<Commit>> {
        let content = self.read(commit)?.1;
        let headers = String::from_utf8_lossy(&content);
        Ok(headers.lines().skip(1).map_while(|line| line.strip_prefix("parent ")).map(String::from).collect())
    }

    fn tree(&self, name: Option<&str>) -> Result<Tree> {
        let Some(name) = name else { return Ok(Tree::new()) };
        let (content, mut tree) = (self.read(&format!("{name}^{{tree}}"))?.1, Tree::new());
        let mut rest = &content[..];
        while let Some(end) = rest.iter().position(|&byte| byte == 0) {
            let (entry, after) =
                rest.split_at_checked(end + 1 + self.hash.output_len()).context("a tree is damaged")?;
            let space = entry[..end].iter().position(|&byte| byte == b' ').context("a tree is damaged")?;
            let mode = format!("{:0>6}", str::from_utf8(&entry[..space])?);
            let name = [&entry[space + 1..end], if mode == DIRECTORY { b"/" } else { b"" }].concat();
            tree.insert(name, Entry { mode, id: hex::encode(&entry[end + 1..]) });
            rest = after;
        }
        Ok(tree)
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

    /// The tree of `base` with the edits made.
    pub(super) fn edit(&self, base: &str, edits: &Edits) -> Result<String> {
        let edits: Vec<_> = edits.iter().map(|(path, entry)| (path.as_os_str().as_bytes(), entry)).collect();
        self.write_tree(&self.edited(Some(base), &edits)?)
    }

    fn edited(&self, base: Option<&str>, edits: &[(&[u8], &Option<Entry>)]) -> Result<Tree> {
        let (mut tree, mut below) = (self.tree(base)?, BTreeMap::<_, Vec<_>>::new());
        for &(path, entry) in edits {
            match (path.iter().position(|&byte| byte == b'/'), entry) {
                (Some(slash), _) => {
                    below.entry(&path[..=slash]).or_default().push((&path[slash + 1..], entry))
                }
                (None, None) => drop(tree.remove(path)),
                (None, Some(entry)) => {
                    tree.remove(&[path, b"/"].concat());
                    tree.insert(path.into(), entry.clone());
                }
            }
        }
        for (name, edits) in below {
            let inner = self.edited(tree.remove(name).as_ref().map(|old| &*old.id), &edits)?;
            if !inner.is_empty() {
                tree.remove(&name[..name.len() - 1]);
                tree.insert(name.into(), Entry { mode: DIRECTORY.into(), id: self.write_tree(&inner)? });
            }
        }
        Ok(tree)
    }

    fn write_tree(&self, tree: &Tree) -> Result<String> {
        let mut content = Vec::new();
        for (name, Entry { mode, id }) in tree {
            let (mode, name) = (mode.trim_start_matches('0'), name.strip_suffix(b"/").unwrap_or(name));
            content.extend([mode.as_bytes(), b" ", name, b"\0", &hex::decode(id)?].concat());
        }
        self.write("tree", &content)
    }

    /// Stores a loose object, which is on disk when this returns.
    pub(super) fn write(&self, kind: &str, content: &[u8]) -> Result<String> {
        let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let id = hex::encode(digest(self.hash, &object));
        let dir = self.dir.join(&id[..2]);
        fs_err::create_dir_all(&dir)?;
        // `git gc` knows this prefix. An object that exists is replaced, so that it is too young to be pruned.
        let mut file = tempfile::Builder::new()
            .prefix("tmp_obj_")
            .permissions(Permissions::from_mode(0o444))
            .tempfile_in(&dir)?;
        file.write_all(&miniz_oxide::deflate::compress_to_vec_zlib(&object, 1))?;
        file.as_file().sync_data()?;
        file.persist(dir.join(&id[2..]))?;
        Ok(id)
    }
}

pub(super) struct Difference {
    pub(super) path: PathBuf,
    pub(super) is_dir: bool,
    /// Nothing if it is gone.
    pub(super) now: Option<Entry>,
}
