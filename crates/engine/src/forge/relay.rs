//! The forge for a step on a worker. The clerk, and with it the token, stay at the coordinator.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use wavelock_core::Commit;
use wavelock_core::approval::Hold;

use super::clerk::Clerk;
use super::footing::Footing;
use super::remote::is_commit_id;
use super::wire::{self, Answer, Ask};
use crate::attempt::Attempt;
use crate::contact::Contact;
use crate::remote::Uplink;
use crate::workshop::Workshop;

/// The worker's side.
pub(super) struct Relay<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) attempt: &'a Attempt,
    pub(super) root: &'a Path,
    pub(super) uplink: &'a Uplink,
    pub(super) footing: Footing,
}

impl Relay<'_> {
    pub(super) fn answer(&mut self, request: &[u8]) -> Answer {
        self.pass_on(request).unwrap_or_else(|error| {
            let reason = self.workshop.broker.secrets.mask_text(&format!("{error:#}"));
            Answer { code: 1, ..Answer::default() }.noting(&reason)
        })
    }

    /// The coordinator does not know this machine's secrets, so they are looked for here.
    fn pass_on(&mut self, request: &[u8]) -> Result<Answer> {
        let leaks = |text: &str| self.workshop.broker.secrets.is_added(b"", text.as_bytes());
        match wire::unframe(request)? {
            (Ask::Run(order), _) => {
                ensure!(!order.texts().any(leaks), "this would send a secret to the forge; leave it out")
            }
            (Ask::Pull(selector), _) => ensure!(!leaks(&selector), "that name holds a secret"),
            (Ask::Push { commit, target }, pack) if is_commit_id(&commit) => {
                ensure!(!leaks(&target), "the branch's name holds a secret");
                self.footing.accept(self.workshop, self.attempt, self.root, &commit, pack)?;
            }
            _ => {}
        }
        let (footing, framed) = self.uplink.ask_forge(request.into())?;
        self.footing = footing.context("the coordinator has no forge")?;
        let (answer, stdout): (Answer, _) = wire::unframe(&framed)?;
        Ok(Answer { stdout: stdout.into(), ..answer })
    }
}

/// The coordinator's side.
pub(crate) struct Window<'a> {
    clerk: Clerk<'a>,
    /// Keeps the footing for a coordinator that takes over.
    notes: PathBuf,
}

impl<'a> Window<'a> {
    /// Nothing if the project has no forge.
    pub(crate) fn open(
        workshop: &'a Workshop,
        attempt: &'a Attempt,
        contact: &'a Contact,
        is_over: &'a AtomicBool,
        notes: PathBuf,
    ) -> Result<Option<Self>> {
        let Some(mut clerk) = Clerk::new(workshop, attempt, &workshop.repo.root, contact, is_over) else {
            return Ok(None);
        };
        if notes.exists() {
            clerk.footing = serde_json::from_slice(&fs_err::read(&notes)?)?;
        }
        Ok(Some(Self { clerk, notes }))
    }

    /// With the objects that the step has fetched, which its worker must be sent.
    pub(crate) fn answer(&mut self, request: &[u8]) -> Result<(Vec<u8>, Vec<Commit>)> {
        let answer = self.clerk.answer(request);
        let dir = self.notes.parent().unwrap_or(&self.notes);
        fs_err::create_dir_all(dir)?;
        let file = tempfile::NamedTempFile::new_in(dir)?;
        fs_err::write(file.path(), serde_json::to_vec(&self.clerk.footing)?)?;
        file.persist(&self.notes)?;
        let fetched = match wire::unframe(request) {
            Ok((Ask::Fetch(objects), _)) if answer.code == 0 && answer.stdout.is_empty() => {
                BTreeSet::from_iter(objects).into_iter().collect()
            }
            _ => Vec::new(),
        };
        Ok((wire::frame(&answer, &answer.stdout)?, fetched))
    }

    pub(crate) fn footing(&self) -> &Footing {
        &self.clerk.footing
    }

    /// What the attempt stands on, and the writes that wait for a person.
    pub(crate) fn close(self) -> Result<(Footing, Vec<Hold>)> {
        let holds = self.clerk.holds(self.notes.exists())?;
        Ok((self.clerk.footing, holds))
    }
}
