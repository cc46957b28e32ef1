//! The ed25519 key that is made for a user who has none. It signs without OpenSSH, in OpenSSH's format.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA512, digest};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::NAMESPACE;
use super::document::armoured;

const KIND: &str = "ssh-ed25519";

pub(super) struct OwnKey(Ed25519KeyPair);

impl OwnKey {
    pub(super) fn in_dir(dir: &Path) -> Result<Self> {
        let path = dir.join("signing-key");
        if !path.exists() {
            // It has mode 600 and appears whole. If two runs race, both use the first one's.
            let mut file = tempfile::NamedTempFile::new_in(crate::private_dir(dir.into())?)?;
            file.write_all(Ed25519KeyPair::generate()?.to_pkcs8v1()?.as_ref())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path).ok();
        }
        let pair = Ed25519KeyPair::from_pkcs8(&fs_err::read(&path)?);
        Ok(Self(pair.with_context(|| format!("{} is damaged; remove it to get a new key", path.display()))?))
    }

    pub(super) fn public(&self) -> String {
        format!("{KIND} {}", STANDARD.encode(self.public_blob()))
    }

    /// As PROTOCOL.sshsig lays it out.
    pub(super) fn sign(&self, text: &str) -> String {
        let scope = strings(&[NAMESPACE.as_bytes(), b"", b"sha512"]);
        let hash = strings(&[digest(&SHA512, text.as_bytes()).as_ref()]);
        let signature = self.0.sign(&[b"SSHSIG", &scope[..], &hash].concat());
        let signature = strings(&[&strings(&[KIND.as_bytes(), signature.as_ref()])]);
        let key = strings(&[&self.public_blob()]);
        armoured(&STANDARD.encode([b"SSHSIG\0\0\0\x01", &key[..], &scope, &signature].concat()))
    }

    fn public_blob(&self) -> Vec<u8> {
        strings(&[KIND.as_bytes(), self.0.public_key().as_ref()])
    }
}

/// Each after its length, as on SSH's wire.
fn strings(parts: &[&[u8]]) -> Vec<u8> {
    parts.iter().flat_map(|part| [&(part.len() as u32).to_be_bytes(), *part].concat()).collect()
}
