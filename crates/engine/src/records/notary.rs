//! Signs as the user.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Result, ensure};

use super::NAMESPACE;
use super::document::{Document, Signed};
use super::own_key::OwnKey;
use crate::refusal::refuse;
use crate::repo::Repo;
use crate::{Engine, Host};

#[derive(Clone)]
pub(crate) struct Notary {
    pub(crate) repo: Repo,
    pub(super) host: Host,
}

pub(super) enum Key {
    File(PathBuf),
    /// A public key, whose private half the agent holds.
    InAgent(String),
    Own(OwnKey),
}

impl Engine {
    pub(crate) fn notary(&self) -> Notary {
        Notary { repo: self.repo.clone(), host: self.host.clone() }
    }
}

impl Notary {
    /// The SSH key that git signs with, if there is one and OpenSSH is there to use it.
    pub(super) fn key(&self) -> Result<Key> {
        let config = |key| self.repo.git.run(["config", "--type=path", "--get", key]).answer();
        let is_usable = config("gpg.format")?.as_deref() == Some("ssh") && self.program().is_some();
        let named = if is_usable { config("user.signingkey")? } else { None };
        Ok(match named.filter(|key| !key.is_empty()) {
            Some(key) if key.starts_with("key::") || key.starts_with("ssh-") => {
                Key::InAgent(key.trim_start_matches("key::").into())
            }
            Some(path) => Key::File(self.repo.root.join(path)),
            None => Key::Own(OwnKey::in_dir(&self.host.state)?),
        })
    }

    pub(super) fn sign(&self, document: Document) -> Result<Signed> {
        let text = document.text();
        let sign_with = |file: &OsStr| {
            let args = ["-Y", "sign", "-n", NAMESPACE, "-f"].map(OsStr::new);
            let output = self.ssh_keygen(&[&args[..], &[file]].concat(), &text)?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "cannot sign with git's user.signingkey: {}", complaint.trim());
            Ok(String::from_utf8(output.stdout)?)
        };
        let signature = match self.key()? {
            Key::Own(key) => key.sign(&text),
            Key::File(path) => sign_with(path.as_os_str())?,
            Key::InAgent(key) => sign_with(file_of(key)?.path().as_os_str())?,
        };
        Ok(Signed { document, signature })
    }

    pub(super) fn ssh_keygen(&self, args: &[impl AsRef<OsStr>], input: &str) -> Result<Output> {
        let program = self.program().ok_or_else(|| {
            refuse("ssh-keygen is not on PATH", "install OpenSSH's client, version 8.2 or later")
        })?;
        let input = file_of(input)?.into_file();
        Ok(Command::new(program).args(args).env_clear().envs(&self.host.env).stdin(input).output()?)
    }

    fn program(&self) -> Option<PathBuf> {
        let dirs = std::env::split_paths(self.host.env.get("PATH")?).filter(|dir| dir.is_absolute());
        dirs.map(|dir| dir.join("ssh-keygen")).find(|program| program.is_file())
    }
}

/// For what ssh-keygen takes only from a file.
pub(super) fn file_of(content: impl AsRef<[u8]>) -> Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(content.as_ref())?;
    file.rewind()?;
    Ok(file)
}
