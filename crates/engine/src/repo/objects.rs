//! Writes trees and commits. Git would need a process for each, or an index of the whole project.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::Repo;
use super::git::Git;
use super::reading::Tree;
use super::tree::{DIRECTORY, Edits, Entry, LINK};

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

    /// The tree of `base` with the edits made.
    pub(crate) fn edit(&self, base: &str, edits: &Edits) -> Result<String> {
        for (path, entry) in edits {
            ensure!(
                entry.as_ref().is_none_or(|entry| can_check_out(path, entry.mode == LINK)),
                "git cannot hold {path:?}; give it another name"
            );
        }
        let edits: Vec<_> = edits.iter().map(|(path, entry)| (path.as_os_str().as_bytes(), entry)).collect();
        self.write_tree(&self.edited(Some(base), &edits)?)
    }

    fn edited(&self, base: Option<&str>, edits: &[(&[u8], &Option<Entry>)]) -> Result<Tree> {
        let (mut tree, mut below) = (self.git.tree(base)?, BTreeMap::<_, Vec<_>>::new());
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
    pub(crate) fn write(&self, kind: &str, content: &[u8]) -> Result<String> {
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

/// Git checks out nothing that Windows would take for `.git`, and no link as `.gitmodules`.
pub(crate) fn can_check_out(path: &Path, is_link: bool) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let mut names = path
        .split(['/', '\\'])
        .map(|name| name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']));
    !names.any(|name| matches!(name, ".git" | "git~1") || name == ".gitmodules" && is_link)
}
