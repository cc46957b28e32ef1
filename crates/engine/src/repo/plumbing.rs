//! Git for work on files that a step has touched.
//!
//! It shares the repository's objects and nothing else. With no filter, driver or hook configured,
//! nothing in a workspace can make git run a program.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wavelock_core::Commit;
use wavelock_sandbox::workspace::Checkout;

use super::git::{Git, fields};
use super::private::copy_index;
use super::tree::{DIRECTORY, Edits, Entry, LINK, path_of, quoted, read_diff};
use super::{Repo, Settings};

#[derive(Clone)]
pub(crate) struct Plumbing {
    pub(crate) git: Git,
    person: String,
    user_has_filters: bool,
}

/// Writes the least that git accepts as a repository with the history and ignore rules of `repo`.
pub(super) fn write_skeleton(
    dir: &Path,
    repo: &Repo,
    head: &str,
    config: &str,
    excludes: &[u8],
) -> Result<()> {
    for part in ["objects/info", "refs", "info"] {
        fs_err::create_dir_all(dir.join(part))?;
    }
    let format = &repo.object_format;
    let extension = if format == "sha1" {
        "repositoryformatversion = 0\n".into()
    } else {
        format!("repositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n")
    };
    fs_err::write(dir.join("config"), format!("[core]\nbare = false\n{extension}{config}"))?;
    fs_err::write(dir.join("HEAD"), format!("ref: refs/heads/{head}\n"))?;
    fs_err::write(dir.join("info/exclude"), excludes)?;
    if let Ok(shallow) = std::fs::read(repo.common_dir.join("shallow")) {
        fs_err::write(dir.join("shallow"), shallow)?;
    }
    Ok(())
}

impl Plumbing {
    pub(crate) fn create(dir: &Path, repo: &Repo, settings: &Settings) -> Result<Self> {
        write_skeleton(dir, repo, "none", "", &settings.excludes)?;
        let git = Git::new(repo.git.program.clone(), dir, Vec::new())
            .with("GIT_DIR", dir)
            .with("GIT_OBJECT_DIRECTORY", repo.objects())
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_ATTR_NOSYSTEM", "1");
        Ok(Self {
            git: settings.sign(&git),
            person: settings.person(),
            user_has_filters: settings.has_filters,
        })
    }

    pub(crate) fn ignored(&self, root: &Path, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let call = self.git.in_tree(root).run(["check-ignore", "--no-index", "-z", "--stdin"]).input(input);
        Ok(fields(&call.finish(&[0, 1])?.stdout).map(|path| path_of(&path[2..])).collect())
    }

    /// Those of `paths` that the user's git would pass through a filter. Stored without it, they would be corrupt.
    pub(crate) fn filtered<'a>(
        &self,
        root: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<BTreeSet<PathBuf>> {
        if !self.user_has_filters {
            return Ok(BTreeSet::new());
        }
        let input: Vec<u8> = paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let output =
            self.git.in_tree(root).run(["check-attr", "-z", "--stdin", "filter"]).input(input).bytes()?;
        let answers: Vec<_> = output.split(|&byte| byte == 0).collect();
        let named =
            answers.chunks_exact(3).filter(|answer| !matches!(answer[2], b"unspecified" | b"unset" | b""));
        Ok(named.map(|answer| path_of(answer[0])).collect())
    }

    /// What git would record for each file or link. The content is kept only if `store` is set.
    pub(crate) fn hash(&self, root: &Path, paths: &[&Path], store: bool) -> Result<Edits> {
        let git = self.git.in_tree(root);
        let hash_object = |source| git.run(["hash-object", source].into_iter().chain(store.then_some("-w")));
        let (mut edits, mut files) = (Edits::new(), Vec::new());
        for &path in paths {
            let found = fs_err::symlink_metadata(root.join(path))?;
            if found.is_symlink() {
                let target = fs_err::read_link(root.join(path))?;
                let id = hash_object("--stdin").input(target.as_os_str().as_bytes()).text()?;
                edits.insert(path.into(), Some(Entry { mode: LINK.into(), id }));
            } else {
                files.push((path, if found.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" }));
            }
        }
        if !files.is_empty() {
            let input: String = files.iter().map(|(path, _)| quoted(path) + "\n").collect();
            let ids = hash_object("--stdin-paths").input(input).text()?;
            ensure!(ids.lines().count() == files.len(), "git did not hash every file");
            let entry = |mode: &str, id: &str| Some(Entry { mode: mode.into(), id: id.into() });
            edits.extend(
                files.iter().zip(ids.lines()).map(|((path, mode), id)| (path.into(), entry(mode, id))),
            );
        }
        Ok(edits)
    }

    /// Commits the files of `base` with `edits` applied, on top of `parent`. Returns `parent` if it has them.
    pub(crate) fn commit(&self, parent: &str, base: &str, edits: &Edits, message: &str) -> Result<Commit> {
        if edits.is_empty() && parent == base {
            return Ok(parent.into());
        }
        let mut script = format!(
            "commit refs/new\nmark :1\ncommitter {} now\ndata {}\n{message}\nfrom {parent}\n",
            self.person,
            message.len()
        );
        if parent != base {
            script += &format!(
                "M 040000 {} \"\"\n",
                self.git.run(["rev-parse", &format!("{base}^{{tree}}")]).text()?
            );
        }
        // Deletions come first, because a file may have made way for a directory.
        for (path, _) in edits.iter().filter(|(_, entry)| entry.is_none()) {
            script += &format!("D {}\n", quoted(path));
        }
        for (path, Entry { mode, id }) in
            edits.iter().filter_map(|(path, entry)| Some((path, entry.as_ref()?)))
        {
            script += &format!("M {mode} {id} {}\n", quoted(path));
        }
        script += &format!("\nls :1 \"\"\nls {parent} \"\"\nget-mark :1\nreset refs/new\n");
        let output = self.git.run(["fast-import", "--quiet", "--date-format=now"]).input(script).text()?;
        let [tree, parent_tree, commit] = <[&str; 3]>::try_from(output.lines().collect::<Vec<_>>())
            .ok()
            .context("git did not name the commit")?;
        Ok(if tree == parent_tree { parent } else { commit }.into())
    }
}

impl Checkout for Plumbing {
    fn differences(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        Ok(self.git.edits(from, to).map_err(io::Error::other)?.into_keys().collect())
    }

    fn checkout(&self, commit: &str, dir: &Path, index: &Path, lock: File) -> io::Result<()> {
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let call = git.run(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", commit]);
        call.stdin(lock).bytes().map(drop).map_err(io::Error::other)
    }

    fn advance(
        &self,
        (from, from_index): (&str, &Path),
        to: &str,
        dir: &Path,
        index: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        let advance = || -> Result<_> {
            let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
            copy_index(from_index, index)?;
            git.run(["read-tree", "--reset", "-i", to]).bytes()?;
            let (mut written, mut removed) = (Vec::new(), Vec::new());
            let diff = read_diff(git.run(["diff-tree", "-r", "-t", "-z", "--no-renames", from, to]))?;
            // Attributes change how files are written that are the same in both commits.
            let rewrites_all = diff.iter().any(|(path, _)| path.ends_with(".gitattributes"));
            for (path, entry) in diff {
                match entry {
                    None => removed.push(path),
                    Some(entry) if entry.mode == DIRECTORY => {}
                    Some(_) => written.push(path),
                }
            }
            if rewrites_all {
                written = git.entries(to)?.into_keys().collect();
            }
            self.write(&written, dir, index)?;
            Ok(removed)
        };
        advance().map_err(io::Error::other)
    }

    fn write(&self, paths: &[PathBuf], dir: &Path, index: &Path) -> io::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        git.run(["checkout-index", "-f", "-u", "-z", "--stdin"])
            .input(input)
            .bytes()
            .map(drop)
            .map_err(io::Error::other)
    }
}
