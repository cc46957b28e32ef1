//! Hands a run's attempts and checks to the workers, and waits for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, channel};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use wavelock_core::event::{Activity, Start, Verdict};
use wavelock_core::remote::{Errand, Fleet};
use wavelock_core::{Cause, Commit, Digest, Failure};
use wavelock_sandbox::Stop;

use super::calls::{Envelope, queue_of};
use super::liaison::Post;
use super::order::{Outcome, Task, Terms};
use super::{Courier, Intent, Label};

use crate::attempt::{Attempt, Ended};
use crate::broker::Reporter;
use crate::checks::{Check, Judged};
use crate::contact::Contact;
use crate::refusal::refuse;
use crate::repo::parcels::Parcels;
use crate::threads::locked;
use crate::workshop::Workshop;

/// A check that is lost with its worker says nothing about the work, so it is sent this often.
const TRIES_FOR_A_CHECK: usize = 3;

/// Another worker may be able to, and one that is cut off may still be handed a few orders.
const TRIES_TO_BEGIN: usize = 5;

/// How many calls are answered at once. An order has one at a time.
const CALL_SLOTS: usize = 1000;

/// Each order's calls. Those of an earlier process wait here until it is taken up.
type Desks = Mutex<HashMap<Digest, (mpsc::Sender<Post>, Option<Receiver<Post>>)>>;

pub(crate) struct Dispatcher {
    pub(super) courier: Arc<dyn Courier>,
    pub(super) fleet: Fleet,
    pub(super) pool: String,
    pub(super) terms: Digest,
    /// The commits that the terms name.
    pub(super) commits: Vec<Commit>,
    pub(super) parcels: Parcels,
    /// Each order is added to the last, so that no file is sent twice.
    pub(super) sent: Mutex<(Option<Commit>, BTreeSet<String>)>,
    pub(super) desks: Arc<Desks>,
    is_over: Arc<AtomicBool>,
}

/// On whose behalf an order is sent.
pub(crate) struct Sender<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) reporter: Reporter,
    pub(crate) stop: &'a Stop,
    /// Present if the order is its step's attempt or check, which the journal then follows.
    pub(crate) contact: Option<&'a Contact>,
    /// It was sent by an earlier process.
    pub(crate) errand: Option<Errand>,
}

impl<'a> Sender<'a> {
    pub(crate) fn of_step(
        workshop: &'a Workshop,
        reporter: Reporter,
        contact: &'a Contact,
        errand: Option<Errand>,
    ) -> Self {
        Self { workshop, reporter, stop: &workshop.stop, contact: Some(contact), errand }
    }

    pub(crate) fn aside(workshop: &'a Workshop, reporter: Reporter, stop: &'a Stop) -> Self {
        Self { workshop, reporter, stop, contact: None, errand: None }
    }
}

/// How an order has ended, short of an outcome.
pub(super) enum Miss {
    Lost(String),
    /// Nothing has been done or spent.
    Unbegun(String),
}

impl Dispatcher {
    pub(crate) fn open(
        workshop: &Workshop,
        fleet: &Fleet,
        start: &Start,
        errands: Vec<Digest>,
    ) -> Result<Self> {
        let Workshop { run, repo, plumbing, origin, host, .. } = workshop;
        let (courier, pool) = ((host.connect)(host)?, repo.pool()?);
        if plumbing.lfs.as_ref().is_some_and(|store| store.is_used()) {
            return Err(refuse(
                "workers cannot be sent the content of Git LFS files",
                "run without `--remote`",
            ));
        }

        let parcels = Parcels::open(repo, host, &workshop.scratch.path().join("parcels"), run)?;
        parcels.find("none")?;
        let (settings, refs) =
            (repo.settings(&host.env)?, repo.refs_for_steps(start.launch_branch.as_deref())?);
        let tips = refs.lines().filter_map(|line| line.split(' ').next());
        let commits = tips.chain([&**origin]).map(String::from).collect();
        let terms = Terms {
            run: run.clone(),
            plan: workshop.plan.clone(),
            origin: origin.clone(),
            refs,
            name: settings.name,
            email: settings.email,
            excludes: settings.excludes,
            attributes: settings.attributes,
            submodules: plumbing.filled_paths(origin)?.into_iter().map(Into::into).collect(),
        };
        let terms = workshop.files.store(&serde_json::to_vec(&terms)?)?;
        let desks = Arc::new(Mutex::new(errands.into_iter().map(|ticket| (ticket, new_desk())).collect()));
        let (sent, is_over) = Default::default();
        let dispatcher =
            Self { courier, fleet: fleet.clone(), pool, terms, commits, parcels, sent, desks, is_over };
        dispatcher.take_calls(run);
        Ok(dispatcher)
    }

    fn take_calls(&self, run: &str) {
        let (courier, desks, is_over) = (self.courier.clone(), self.desks.clone(), self.is_over.clone());
        let queue = [queue_of(&self.pool, run)];
        // An empty answer ends the caller's step: its order is no longer wanted.
        let pass_on = move |body: &str| {
            let (envelope, (sender, answer)): (Envelope, _) = (serde_json::from_str(body).ok()?, channel());
            let desk = locked(&desks).get(&envelope.ticket)?.0.clone();
            desk.send(Post::Call(envelope, sender)).ok()?;
            answer.recv().ok()
        };
        let handler = Arc::new(move |body: &str, _: &Stop| pass_on(body).unwrap_or_default());
        let intent = move || if is_over.load(Ordering::Relaxed) { Intent::Leave } else { Intent::Wait };
        std::thread::spawn(move || courier.serve(&queue, CALL_SLOTS, handler, &intent));
    }

    pub(crate) fn attempt(&self, sender: &Sender, attempt: Attempt) -> Result<Ended> {
        let label = Label::new(attempt.executor(), &attempt.policy);
        let miss =
            match self.send(sender, sender.errand.clone(), &label, &Task::Attempt(Box::new(attempt)))? {
                Ok(Outcome::Attempt(ended)) => return Ok(*ended),
                Ok(Outcome::Check(_)) => bail!("the worker reported on something else"),
                Err(miss) => miss,
            };
        let is_unbegun = matches!(miss, Miss::Unbegun(_));
        let failure = match miss {
            _ if sender.stop.is_raised() => Failure::new(Cause::Stopped, "stopped"),
            Miss::Lost(why) => Failure::new(Cause::Process, why),
            Miss::Unbegun(why) => Failure::new(Cause::Setup, why),
        };
        Ok(Ended { failure: Some(failure), is_unbegun, ..Ended::default() })
    }

    pub(crate) fn check(&self, sender: &Sender, label: &Label, check: Check) -> Result<Judged> {
        // A deploy is validated even when the run is stopping.
        let (stop, mut errand) = (&Stop::new()?, sender.errand.clone());
        let stop = if check.is_validation() { stop } else { sender.stop };
        let sender = &Sender { stop, reporter: sender.reporter.clone(), errand: None, ..*sender };
        let (is_validation, task) = (check.is_validation(), &Task::Check(check));
        for tries in 1.. {
            match self.send(sender, errand.take(), label, task)? {
                Ok(Outcome::Check(Judged { verdict: Verdict::Passed, .. })) if is_validation && tries > 1 => {
                    bail!("the environment is sound, but a worker that was lost may have rolled it back")
                }
                Ok(Outcome::Check(judged)) => return Ok(judged),
                Ok(Outcome::Attempt(_)) => bail!("the worker reported on something else"),
                Err(_) if stop.is_raised() => break,
                Err(Miss::Lost(why)) if tries < TRIES_FOR_A_CHECK => {
                    (sender.reporter)(Activity::Notice(format!("warning: {why}, so the check is sent again")))
                }
                Err(Miss::Lost(why) | Miss::Unbegun(why)) => bail!(why),
            }
        }
        Ok(Verdict::Stopped.into())
    }

    fn send(
        &self,
        sender: &Sender,
        mut earlier: Option<Errand>,
        label: &Label,
        task: &Task,
    ) -> Result<Result<Outcome, Miss>> {
        let mut tries = 0;
        loop {
            let is_adopted = earlier.is_some();
            let errand = earlier.take().map_or_else(|| self.write_order(sender, label, task), Ok)?;
            tries += 1;
            match self.follow(sender, errand, is_adopted)? {
                Err(Miss::Unbegun(why)) if tries < TRIES_TO_BEGIN && !sender.stop.is_raised() => {
                    let notice = sender
                        .workshop
                        .broker
                        .secrets
                        .mask_text(&format!("warning: it is sent again: {why}"));
                    (sender.reporter)(Activity::Notice(notice))
                }
                // Otherwise it would be sent again for ever, and be paid for each time.
                Ok(outcome) if !is_adopted && !sender.stop.is_raised() => return Ok(unless_cut_off(outcome)),
                ended => return Ok(ended),
            }
        }
    }

    /// Once no order is out, nothing on the shared remote is needed.
    pub(crate) fn clear_up(&self) -> Result<()> {
        self.parcels.remove_all()
    }
}

/// For an order that the coordinator has not stopped. A worker stops one if a call fails.
fn unless_cut_off(mut outcome: Outcome) -> Result<Outcome, Miss> {
    let why = "its worker lost touch with the coordinator";
    match &mut outcome {
        Outcome::Check(Judged { verdict: Verdict::Stopped, .. }) => return Err(Miss::Lost(why.into())),
        Outcome::Attempt(ended) => {
            let stopped = ended.failure.iter_mut().filter(|failure| failure.cause == Cause::Stopped);
            stopped.for_each(|failure| *failure = Failure::new(Cause::Process, why));
        }
        Outcome::Check(_) => {}
    }
    Ok(outcome)
}

pub(super) fn new_desk() -> (mpsc::Sender<Post>, Option<Receiver<Post>>) {
    let (posts, inbox) = channel();
    (posts, Some(inbox))
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
