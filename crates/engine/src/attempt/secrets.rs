//! Finds the secrets that a step's work would add to the repository.

use std::path::Path;

use anyhow::Result;
use wavelock_core::secrets::Secrets;
use wavelock_core::{Policy, WriteRules};

use super::spec::Attempt;
use crate::repo::git::Git;
use crate::repo::tree::Entry;

pub(super) struct Scanner<'a> {
    secrets: &'a Secrets,
    git: &'a Git,
    base: &'a str,
    /// Passes the reviewed fixtures.
    allowed: WriteRules,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(secrets: &'a Secrets, git: &'a Git, attempt: &'a Attempt) -> Result<Self> {
        let fixtures = Policy { write: attempt.allowed_secrets.clone(), ..Policy::default() };
        Ok(Self {
            secrets,
            git,
            base: &attempt.setting.work.commit,
            allowed: WriteRules::new(&fixtures, &[], Vec::new())?,
        })
    }

    /// Whether this file's name or content holds a secret that the file did not hold before the attempt.
    pub(super) fn is_added(&self, path: &Path, content: &[u8]) -> Result<bool> {
        let with_name = |content: &[u8]| [path.as_os_str().as_encoded_bytes(), b"\n", content].concat();
        let is_suspect = self.secrets.is_added(b"", content) || self.secrets.is_added(b"", &with_name(b""));
        if !is_suspect || self.allowed.judge(&[path]).is_none() {
            return Ok(false);
        }
        let mut name = std::ffi::OsString::from(format!("{}:", self.base));
        name.push(path);
        let before = self.git.run(["cat-file".into(), "blob".into(), name]).bytes().ok();
        Ok(self
            .secrets
            .is_added(&before.map(|before| with_name(&before)).unwrap_or_default(), &with_name(content)))
    }

    /// Whether commits add one, in any of their edits or in a message. `git` is where they are held.
    pub(super) fn is_in_commits(
        &self,
        git: &Git,
        tip: &str,
        edits: &[(std::path::PathBuf, Option<Entry>)],
    ) -> Result<bool> {
        let written: Vec<_> =
            edits.iter().filter_map(|(path, entry)| Some((path, entry.as_ref()?.id.clone()))).collect();
        for batch in written.chunks(256) {
            let contents = git.read_files(&batch.iter().map(|(_, id)| id.clone()).collect::<Vec<_>>())?;
            for ((path, _), content) in batch.iter().zip(contents) {
                if self.is_added(path, &content.unwrap_or_default())? {
                    return Ok(true);
                }
            }
        }
        let messages = git.run(["rev-list", "--header", tip, &format!("^{}", self.base)]).bytes()?;
        Ok(self.secrets.is_added(b"", &messages))
    }
}
