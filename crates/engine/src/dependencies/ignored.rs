//! Files of the user's checkout that git ignores and steps need, such as `.env.test`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::{Digest, Pattern};

use crate::broker::DUMMY_KEY;
use crate::refusal::refuse;
use crate::repo::Repo;
use crate::repo::git::fields;
use crate::repo::tree::path_of;
use crate::untrusted::{MAX_FILE_BYTES, Untrusted};

/// A shorter one may be a plain word, which the file means otherwise.
const SHORTEST_LOGIN: usize = 12;

/// Their modes and content, as they were when the run started or was resumed.
#[derive(Default)]
pub(crate) struct IgnoredFiles(BTreeMap<PathBuf, (u32, Vec<u8>)>);

impl IgnoredFiles {
    pub(super) fn read(repo: &Repo, patterns: &[Pattern]) -> Result<Self> {
        if patterns.is_empty() {
            return Ok(Self::default());
        }
        let (is_wanted, checkout) = (Pattern::matcher(patterns)?, Untrusted::new(&repo.root));
        let mut files = BTreeMap::new();
        let mut total = 0;
        for entry in ignored_in(repo)? {
            // A glob reaches into an ignored directory only by naming it, so `*.env` stays out of node_modules.
            let named = patterns.iter().map(fixed_start).filter(|start| start.starts_with(&entry));
            for place in named.chain(is_wanted(&entry).then(|| entry.clone())) {
                let source = within(&repo.root, &place)?;
                for (path, found) in checkout.files_under(&source)? {
                    let name: PathBuf = place.iter().chain(path.strip_prefix(&source)?).collect();
                    if !is_wanted(&name) || files.contains_key(&name) {
                        continue;
                    }
                    total += found.len();
                    if total > MAX_FILE_BYTES {
                        return Err(refuse(
                            format!(
                                "with {name:?}, `project.ignored_files` are over the limit of {} MiB",
                                MAX_FILE_BYTES >> 20
                            ),
                            "list fewer, and let `project.setup_command` make or fetch the large ones",
                        ));
                    }
                    let mode = found.permissions().mode() & 0o777 | 0o600;
                    files.insert(name, (mode, checkout.read(&path)?.unwrap_or_default()));
                }
            }
        }
        for path in patterns.iter().filter_map(Pattern::as_path) {
            if repo.root.join(&path).symlink_metadata().is_err() {
                return Err(refuse(
                    format!(
                        "`project.ignored_files` names `{path}`, which is not in {}",
                        repo.root.display()
                    ),
                    "create it, or take it off that list in wave.yaml",
                ));
            } else if !files.keys().any(|file| file.starts_with(&path))
                && checkout.find(path.as_ref()).is_none_or(|found| found.is_file())
            {
                return Err(refuse(
                    format!(
                        "`project.ignored_files` names `{path}`, which git does not ignore, so it could be committed"
                    ),
                    "add it to .gitignore, or take it off that list in wave.yaml",
                ));
            }
        }
        Ok(Self(files))
    }

    /// Puts a dummy in the place of each of these logins. The broker adds the real one to downloads.
    pub(super) fn without(mut self, logins: &[(String, String)]) -> Self {
        for (_, content) in self.0.values_mut() {
            for (_, login) in logins.iter().filter(|(_, login)| login.len() >= SHORTEST_LOGIN) {
                if let Some(text) = str::from_utf8(content).ok().filter(|text| text.contains(login)) {
                    *content = text.replace(login, DUMMY_KEY).into();
                }
            }
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub(crate) fn place(&self, workspace: &Untrusted) -> Result<()> {
        for (path, (mode, content)) in &self.0 {
            // If a step has put a file or a link where the directory was, the next one must still be able to start.
            if workspace.create_dirs(path.parent().unwrap_or(Path::new(""))).is_ok() {
                workspace.place(path, content)?;
                let file = fs_err::File::open(workspace.root().join(path))?;
                file.set_permissions(PermissionsExt::from_mode(*mode))?;
                // Newer than the install's build, which was made without it.
                file.file().set_modified(std::time::SystemTime::now())?;
            }
        }
        Ok(())
    }

    pub(super) fn fingerprint(&self) -> String {
        self.0
            .iter()
            .map(|(path, (mode, content))| format!("{path:?} {mode} {}\n", Digest::of(content).as_str()))
            .collect()
    }
}

/// The ignored files of the checkout. A directory that is ignored as a whole stands for all that is in it.
pub(super) fn ignored_in(repo: &Repo) -> Result<Vec<PathBuf>> {
    let status =
        ["status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all"];
    let output = repo.git.with("GIT_OPTIONAL_LOCKS", "0").run(status).bytes()?;
    Ok(fields(&output)
        .filter_map(|line| Some(path_of(line.strip_prefix(b"!! ")?).components().collect()))
        .collect())
}

/// The part of a pattern before its first wildcard.
fn fixed_start(pattern: &Pattern) -> PathBuf {
    pattern.as_str().split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect()
}

/// Where a path really is. Links are followed only to other files of the project.
fn within(root: &Path, path: &Path) -> Result<PathBuf> {
    let Ok(real) = root.join(path).canonicalize() else { return Ok(path.into()) };
    let inside = real.strip_prefix(root).ok().filter(|inside| !inside.iter().any(|name| name == ".git"));
    inside.map(PathBuf::from).ok_or_else(|| {
        refuse(
            format!("{path:?} in `project.ignored_files` is a link that leads out of the project"),
            "put a copy of the file in its place",
        )
    })
}
