//! Gives a step its stand-ins and its remote, and passes their requests to the clerk.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use tokio::sync::{Mutex, oneshot};
use wavelock_core::approval::Hold;
use wavelock_core::forge::{Deed, Kind};
use wavelock_sandbox::{Access, Mount};

use super::clerk::Clerk;
use super::footing::Footing;
use super::relay::Relay;
use super::wire::{self, Answer, GIT_HELPER, READ_ONLY_VARIABLE, START_VARIABLE};
use super::writes::Writes;
use crate::attempt::Attempt;
use crate::broker::{Desk, PROGRAMS, Reply, Session, plain_response};
use crate::contact::Contact;
use crate::workshop::Workshop;

const MAX_REQUEST_BYTES: usize = 512 << 20;

/// Nothing tells the clerk to go home.
type Errand = Option<(Bytes, oneshot::Sender<Answer>)>;

/// The lock keeps one request in memory at a time.
struct Counter(Mutex<mpsc::Sender<Errand>>);

impl Desk for Counter {
    fn prefix(&self) -> &str {
        wire::PATH
    }

    fn serve<'a>(&'a self, session: &'a Arc<Session>, request: Request<Incoming>) -> Reply<'a> {
        let pass_on = async move {
            let clerk = self.0.lock().await;
            let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await.ok()?.to_bytes();
            let (sender, mut answer) = oneshot::channel();
            clerk.send(Some((body, sender))).ok()?;
            // A push waits for the tests, which is no stall.
            loop {
                session.note_life();
                if let Ok(answer) = tokio::time::timeout(Duration::from_secs(1), &mut answer).await {
                    return answer.ok();
                }
            }
        };
        Box::pin(async {
            let too_large =
                || Answer { code: 1, ..Answer::default() }.noting("a push may hold at most 512 MiB");
            let answer = pass_on.await.unwrap_or_else(too_large);
            let body = wire::frame(&answer, &answer.stdout).unwrap_or_default();
            plain_response(StatusCode::OK, "application/octet-stream", body)
        })
    }
}

/// One attempt's dealings with the forge.
pub(crate) struct Visit<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) attempt: &'a Attempt,
    pub(crate) contact: Option<&'a Contact>,
    /// Where the step's files and its repository are.
    pub(crate) root: &'a Path,
    pub(crate) git_dir: &'a Path,
    /// The protected paths that the step's git cannot write to.
    pub(crate) read_only: Vec<String>,
}

impl Visit<'_> {
    /// Runs the process. Also returns what it now stands on, and the writes that wait for a person.
    pub(crate) fn attend<T>(
        &self,
        mut session: Session,
        process: impl FnOnce(Session) -> Result<T>,
    ) -> Result<(T, Footing, Vec<Hold>)> {
        let Self { workshop, attempt, root, .. } = *self;
        let is_served = self.contact.is_some() || workshop.uplink.is_some();
        let Some(forge) = workshop.plan.forge.as_ref().filter(|_| is_served) else {
            return Ok((process(session)?, Footing::default(), Vec::new()));
        };
        let url = if forge.host.is_empty() { "origin".into() } else { forge.url() + ".git" };
        write!(
            fs_err::File::options().append(true).open(self.git_dir.join("config"))?,
            "[remote \"origin\"]\nurl = {url}\nvcs = wave\nfetch = +refs/heads/*:refs/remotes/origin/*\n\
             [push]\ndefault = current\nautoSetupRemote = true\n"
        )?;
        let tool = (!matches!(forge.kind, Kind::Bitbucket | Kind::Unknown)).then(|| forge.kind.cli());
        let program = |name| Mount::bind(&workshop.program, Path::new(PROGRAMS).join(name), Access::ReadOnly);
        let (sender, errands) = mpsc::channel();
        session.supply.mounts.extend(tool.into_iter().chain([GIT_HELPER]).map(program));
        session.supply.env.push((START_VARIABLE.into(), attempt.setting.work.commit.clone()));
        session.supply.env.push((READ_ONLY_VARIABLE.into(), self.read_only.join("\n")));
        session.supply.desks.push(Box::new(Counter(Mutex::new(sender.clone()))));

        let (is_over, contact) = (&AtomicBool::new(false), self.contact);
        std::thread::scope(|scope| {
            let serving = scope.spawn(move || {
                let serve = |answer: &mut dyn FnMut(&[u8]) -> Answer| {
                    let wanted = errands
                        .iter()
                        .map_while(|errand| errand.filter(|_| !is_over.load(Ordering::Relaxed)));
                    wanted.for_each(|(request, sender)| drop(sender.send(answer(&request))));
                };
                if let Some(uplink) = &workshop.uplink {
                    let mut relay = Relay { workshop, attempt, root, uplink, footing: Footing::default() };
                    serve(&mut |request| relay.answer(request));
                    return Ok((relay.footing, Vec::new()));
                }
                let clerk = contact.and_then(|contact| Clerk::new(workshop, attempt, root, contact, is_over));
                let mut clerk = clerk.context("nobody serves the forge")?;
                serve(&mut |request| clerk.answer(request));
                clerk.holds(false).map(|holds| (clerk.footing, holds))
            });
            let finished = process(session);
            is_over.store(true, Ordering::Relaxed);
            sender.send(None).ok();
            drop(sender);
            let (footing, holds) = serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((finished?, footing, holds))
        })
    }
}

impl<'a> Clerk<'a> {
    /// Nothing if the project has no forge.
    pub(super) fn new(
        workshop: &'a Workshop,
        attempt: &'a Attempt,
        root: &'a Path,
        contact: &'a Contact,
        is_over: &'a AtomicBool,
    ) -> Option<Self> {
        let (forge, writes) = (workshop.plan.forge.as_ref()?, Writes { workshop, contact, at: &attempt.at });
        let (api, footing, claimed) = Default::default();
        Some(Self { workshop, attempt, forge, root, writes, is_over, api, footing, claimed })
    }

    /// The writes that wait for a person. An attempt that crashed reported none, so each reports those of all.
    pub(super) fn holds(&self, had_forerunner: bool) -> Result<Vec<Hold>> {
        if !had_forerunner && self.claimed.is_empty() && self.attempt.at.attempt <= 1 {
            return Ok(Vec::new());
        }
        let queued =
            |deed: &Deed| if let Deed::Queued(write) = deed { Some(self.writes.hold(write)) } else { None };
        self.writes.deeds(&self.writes.contact.run()?).filter_map(queued).collect()
    }
}
