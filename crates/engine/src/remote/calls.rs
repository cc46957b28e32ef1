//! What a worker tells and asks the coordinator while it works. Temporal sees only ciphertext.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::{Commit, Digest};
use wavelock_sandbox::Stop;

use crate::forge::{Footing, frame, is_commit_id, unframe};
use crate::repo::parcels::{Parcels, Persistence};
use crate::spending::Totals;

/// A larger message goes through git. Temporal takes no more than 2 MB.
const MAX_INLINE_BYTES: usize = 256 << 10;

const LETTER: &str = "letter";

/// What has happened since the last call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    /// From 1. One that arrives twice counts once.
    pub(super) number: u64,
    pub(super) activities: Vec<Activity>,
    /// What a subscription has paid for, and what a key has.
    pub(super) charges: [Usage; 2],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Ask {
    Nothing,
    Board,
    Forge,
}

/// The step's request follows it.
#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) batch: Batch,
    pub(super) ask: Ask,
}

/// The answer to the step's request follows it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) totals: Totals,
    /// Those that have changed.
    pub(super) views: BTreeMap<String, String>,
    pub(super) footing: Option<Footing>,
    /// What the step has fetched from the forge.
    pub(super) objects: Vec<Commit>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub(super) ticket: Digest,
    pub(super) number: u64,
    content: Content,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Sealed(String),
    Parcel(Commit),
}

/// Made for one order, and sent with it through git.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Key([u8; 32]);

impl Key {
    pub(super) fn new() -> Result<Self> {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key)?;
        Ok(Self(key))
    }
}

/// Both ends of one order's calls.
pub(super) struct Line<'a> {
    pub(super) parcels: &'a Parcels,
    pub(super) ticket: &'a Digest,
    pub(super) key: &'a Key,
    pub(super) stop: &'a Stop,
}

impl Line<'_> {
    pub(super) fn close(&self, number: u64, head: &impl Serialize, bytes: &[u8]) -> Result<String> {
        let mut message = frame(head, bytes)?;
        let cipher = RandomizedNonceKey::new(&AES_256_GCM, &self.key.0)?;
        let nonce = cipher.seal_in_place_append_tag(Aad::from(number.to_be_bytes()), &mut message)?;
        message.extend(nonce.as_ref());
        let content = if message.len() <= MAX_INLINE_BYTES {
            Content::Sealed(BASE64_STANDARD.encode(message))
        } else {
            let parcel = self.parcels.wrap(None, [Ok((LETTER.into(), message))], &[])?;
            Persistence::brief(self.stop).insist(|| self.parcels.send([(&*parcel, &*parcel)]))?;
            Content::Parcel(parcel)
        };
        Ok(serde_json::to_string(&Envelope { ticket: self.ticket.clone(), number, content })?)
    }

    pub(super) fn open<Head: DeserializeOwned>(&self, envelope: &Envelope) -> Result<(Head, Vec<u8>)> {
        let mut message = match &envelope.content {
            Content::Sealed(text) => BASE64_STANDARD.decode(text)?,
            Content::Parcel(parcel) => {
                ensure!(is_commit_id(parcel), "that is no parcel");
                Persistence::brief(self.stop)
                    .insist(|| self.parcels.fetch(std::slice::from_ref(parcel), None))?;
                self.parcels.read(parcel, LETTER)?
            }
        };
        let nonce =
            message.split_off(message.len().checked_sub(NONCE_LEN).context("a message was cut short")?);
        let (nonce, number) = (Nonce::try_assume_unique_for_key(&nonce)?, envelope.number.to_be_bytes());
        let message = RandomizedNonceKey::new(&AES_256_GCM, &self.key.0)?
            .open_in_place(nonce, Aad::from(number), &mut message)
            .map_err(|_| anyhow!("a message was not sealed with its order's key"))?;
        let (head, bytes) = unframe(message)?;
        Ok((head, bytes.into()))
    }
}

/// Where the coordinator of a run takes calls.
pub(super) fn queue_of(pool: &str, run: &str) -> String {
    format!("wave/{pool}/run/{run}")
}
