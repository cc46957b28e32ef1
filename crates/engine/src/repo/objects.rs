//! Writes objects. Git would need a process for each, or an index of the whole project.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use tempfile::NamedTempFile;

use super::Repo;
use super::git::Git;
use super::reading::Tree;
use super::tree::{DIRECTORY, Edits, Entry, LINK};
use crate::threads::together;

const AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Objects {
    git: Git,
    pub(super) dir: PathBuf,
    pub(super) hash: &'static Algorithm,
}

impl Objects {
    pub(crate) fn new(git: &Git, repo: &Repo) -> Self {
        let hash = if repo.object_format == "sha1" { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
        Self { git: git.clone(), dir: repo.objects(), hash }
    }

    /// All that `write` adds is on disk when this returns, and git sees none of it before it is.
    pub(crate) fn batch<T>(&self, write: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        let mut batch = Batch { objects: self, pending: Vec::new() };
        let written = write(&mut batch)?;
        batch.store().map(|()| written)
    }
}

/// Loose objects that wait for the disk together, which takes little longer than for one.
pub(crate) struct Batch<'a> {
    objects: &'a Objects,
    pending: Vec<(NamedTempFile, PathBuf)>,
}

impl Batch<'_> {
    /// The tree of `base` with the edits made.
    pub(crate) fn edit(&mut self, base: &str, edits: &Edits) -> Result<String> {
        for (path, entry) in edits {
            ensure!(
                entry.as_ref().is_none_or(|entry| can_check_out(path, entry.mode == LINK)),
                "git cannot hold {path:?}; give it another name"
            );
        }
        let edits: Vec<_> = edits.iter().map(|(path, entry)| (path.as_os_str().as_bytes(), entry)).collect();
        let tree = self.edited(Some(base), &edits)?;
        self.write_tree(&tree)
    }

    fn edited(&mut self, base: Option<&str>, edits: &[(&[u8], &Option<Entry>)]) -> Result<Tree> {
        let (mut tree, mut below) = (self.objects.git.tree(base)?, BTreeMap::<_, Vec<_>>::new());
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

    fn write_tree(&mut self, tree: &Tree) -> Result<String> {
        let mut content = Vec::new();
        for (name, Entry { mode, id }) in tree {
            let (mode, name) = (mode.trim_start_matches('0'), name.strip_suffix(b"/").unwrap_or(name));
            content.extend([mode.as_bytes(), b" ", name, b"\0", &hex::decode(id)?].concat());
        }
        self.write("tree", &content)
    }

    pub(crate) fn write(&mut self, kind: &str, content: &[u8]) -> Result<String> {
        let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let id = hex::encode(digest(self.objects.hash, &object));
        let dir = self.objects.dir.join(&id[..2]);
        fs_err::create_dir_all(&dir)?;
        // `git gc` knows this prefix. An object that exists is replaced, so that it is too young to be pruned.
        let mut file = tempfile::Builder::new()
            .prefix("tmp_obj_")
            .permissions(Permissions::from_mode(0o444))
            .tempfile_in(&dir)?;
        file.write_all(&miniz_oxide::deflate::compress_to_vec_zlib(&object, 1))?;
        self.pending.push((file, dir.join(&id[2..])));
        if self.pending.len() == AT_ONCE {
            self.store()?;
        }
        Ok(id)
    }

    fn store(&mut self) -> Result<()> {
        sync_all(&self.pending)?;
        self.pending.drain(..).try_for_each(|(file, path)| Ok(file.persist(path).map(drop)?))
    }
}

fn sync_all(files: &[(NamedTempFile, PathBuf)]) -> std::io::Result<()> {
    match files {
        [] => Ok(()),
        [(file, _)] => file.as_file().sync_data(),
        _ => {
            let (some, others) = files.split_at(files.len() / 2);
            let (some, others) = together(|| sync_all(some), || sync_all(others));
            some.and(others)
        }
    }
}

/// Git checks out nothing that Windows would take for `.git`, and no link as `.gitmodules`.
pub(crate) fn can_check_out(path: &Path, is_link: bool) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let mut names = path
        .split(['/', '\\'])
        .map(|name| name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']));
    !names.any(|name| matches!(name, ".git" | "git~1") || name == ".gitmodules" && is_link)
}
