//! Whose signatures a project accepts.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::document::Signed;
use super::notary::{Key, file_of};
use super::{NAMESPACE, Notary, TRUSTED_SIGNERS};
use crate::Engine;
use crate::refusal::refuse;

#[derive(serde::Serialize)]
pub struct Enrolment {
    pub file: &'static str,
    pub email: String,
    pub key: String,
    /// False if the file had it already.
    pub added: bool,
}

impl Engine {
    /// Adds a public key, or else the user's own, to the checkout's list of signers.
    pub fn trust(&self, key: Option<&str>, email: Option<String>) -> Result<Enrolment> {
        let key = key.map_or_else(|| self.notary().public_key(), |key| Ok(key.into()))?;
        let key = bare_key(&key).ok_or_else(|| {
            refuse("that is not an SSH public key", "give a `.pub` file, or the line in it")
        })?;
        let email = email.map_or_else(|| self.repo.settings(&self.host.env).map(|own| own.email), Ok)?;
        // In this file they would make a pattern, a comment or another entry.
        let is_special =
            |letter: char| letter.is_whitespace() || letter.is_control() || "*?!,\"#".contains(letter);
        if email.is_empty() || email.contains(is_special) {
            return Err(refuse(
                format!("{email:?} is not one email address"),
                "give the signer's user.email",
            ));
        }
        if Path::new(TRUSTED_SIGNERS).ancestors().any(|part| self.root().join(part).is_symlink()) {
            return Err(refuse(format!("{TRUSTED_SIGNERS} is behind a link"), "add the key to it yourself"));
        }
        let path = self.root().join(TRUSTED_SIGNERS);
        let mut list = if path.exists() { fs_err::read_to_string(&path)? } else { String::new() };
        let is_entry = |line: &str| {
            let (names, rest) = line.trim().split_once([' ', '\t']).unwrap_or_default();
            names.split(',').any(|name| name == email) && rest.contains(&key)
        };
        let added = !list.lines().any(is_entry);
        if added {
            list.extend((!list.is_empty() && !list.ends_with('\n')).then_some('\n'));
            fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
            fs_err::write(&path, format!("{list}{email} namespaces=\"{NAMESPACE}\" {key}\n"))?;
        }
        Ok(Enrolment { file: TRUSTED_SIGNERS, email, key, added })
    }
}

/// A public key's type and content, without its comment.
fn bare_key(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let (kind, content) = (words.next()?, words.next()?);
    STANDARD.decode(content).ok()?.get(4..)?.starts_with(kind.as_bytes()).then(|| format!("{kind} {content}"))
}

impl Notary {
    fn public_key(&self) -> Result<String> {
        let path = match self.key()? {
            Key::Own(key) => return Ok(key.public()),
            Key::InAgent(key) => return Ok(key),
            Key::File(path) => path,
        };
        let mut files = [path.clone(), path.with_added_extension("pub")].into_iter();
        if let Some(key) = files.find_map(|file| bare_key(&std::fs::read_to_string(file).ok()?)) {
            return Ok(key);
        }
        let output = self.ssh_keygen(&[OsStr::new("-yf"), path.as_os_str()], "")?;
        bare_key(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| {
            refuse(format!("cannot read the key {}", path.display()), "correct git's user.signingkey")
        })
    }

    /// What is wrong with a signature, given the file of signers. The key must be listed for the address in it.
    pub(super) fn flaw_in(&self, signed: &Signed, signers: &Path) -> Result<Option<String>> {
        let (text, signer) = (signed.document.text(), signed.document.get("signer"));
        let email = signer.rsplit('<').next().unwrap_or_default().trim_end_matches('>');
        let signature = file_of(&signed.signature)?;
        let (signature, signers) = (signature.path().to_string_lossy(), signers.to_string_lossy());
        let ask =
            |how: &[&str]| self.ssh_keygen(&[how, &["-n", NAMESPACE, "-s", &signature]].concat(), &text);
        if ask(&["-Y", "verify", "-f", &signers, "-I", email])?.status.success() {
            return Ok(None);
        }
        let answer = ask(&["-Y", "check-novalidate"])?;
        if answer.status.success() {
            Ok(Some(format!(
                "has an unknown signer: the base's {TRUSTED_SIGNERS} lacks this key for {signer}"
            )))
        } else if answer.stdout.starts_with(b"Could not verify signature") {
            Ok(Some("was edited after it was signed".into()))
        } else {
            // It exits with the same code when it never got as far as the signature.
            Err(refuse(
                format!(
                    "ssh-keygen cannot check signatures: {}",
                    String::from_utf8_lossy(&answer.stderr).trim()
                ),
                "it must be version 8.2 or later, and in a container it needs your uid in /etc/passwd",
            ))
        }
    }
}
