//! A worker's side of the calls. They are made one at a time, so the coordinator hears things in order.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::remote::{Dispatch, Worker};
use wavelock_core::{Commit, Digest};
use wavelock_sandbox::Stop;

use super::calls::{Ask, Batch, Call, Key, Line, Reply};
use super::{Courier, Delivery, Fate, Intent};
use crate::board::write_views;
use crate::forge::Footing;
use crate::repo::parcels::Parcels;
use crate::spending::Totals;
use crate::threads::locked;

/// Activity waits this long for more.
const GATHERING: Duration = Duration::from_millis(200);

/// How stale the board's views and the time spent may be.
const QUIET: Duration = Duration::from_secs(2);

/// A coordinator that is away for longer is given up, and the step stopped.
const ABSENCE: Duration = Duration::from_secs(60 * 60);

/// An order whose coordinator does not answer by then is given back, so that it holds no place.
const GREETING: Duration = Duration::from_secs(20);

/// A call is made again if the coordinator that took it falls silent for this long.
const PATIENCE: Duration = Duration::from_secs(10);

/// Beyond this many, what an agent says while the coordinator is away is left to its transcript.
const MAX_PENDING: usize = 10_000;

type Answer = (Option<Footing>, Vec<u8>);

enum Nudge {
    Activity,
    Ask(Ask, Vec<u8>, Sender<Answer>),
    Closed,
}

#[derive(Default)]
struct State {
    pending: Batch,
    unanswered: Option<Batch>,
    last_call: Option<Instant>,
    totals: Totals,
    /// The totals have only just come, with the leave to begin.
    is_fresh: bool,
    is_closed: bool,
}

pub(crate) struct Uplink {
    state: Arc<Mutex<State>>,
    nudges: Sender<Nudge>,
}

pub(super) struct Caller {
    pub(super) courier: Arc<dyn Courier>,
    pub(super) queue: String,
    pub(super) parcels: Arc<Parcels>,
    pub(super) origin: Commit,
    pub(super) ticket: Digest,
    pub(super) key: Key,
    pub(super) views: PathBuf,
    pub(super) has_views: bool,
    pub(super) stop: Stop,
}

impl Uplink {
    pub(super) fn open(caller: Caller) -> Self {
        let ((nudges, inbox), state) = (channel(), Arc::new(Mutex::new(State::default())));
        locked(&state).pending.number = 1;
        let shared = state.clone();
        std::thread::spawn(move || {
            // Nobody would take its result, and nothing would limit what it spends.
            let stop = caller.stop.clone();
            if caller.keep_calling(&shared, &inbox).is_err() && !locked(&shared).is_closed {
                stop.raise();
            }
        });
        Self { state, nudges }
    }

    pub(crate) fn report(&self, activity: Activity) {
        let pending = &mut locked(&self.state).pending.activities;
        if pending.is_empty() {
            self.nudges.send(Nudge::Activity).ok();
        }
        if pending.len() < MAX_PENDING || !matches!(activity, Activity::Said(_) | Activity::Tool { .. }) {
            pending.push(activity);
        }
    }

    pub(crate) fn charge(&self, is_metered: bool, usage: Usage) {
        let State { pending, totals, .. } = &mut *locked(&self.state);
        pending.charges[usize::from(is_metered)] += usage;
        [&mut totals.run, &mut totals.day, &mut totals.user_day].into_iter().for_each(|sum| *sum += usage);
    }

    /// As they were at the last call, with this step's own spending since.
    pub(crate) fn totals(&self) -> Totals {
        locked(&self.state).totals
    }

    /// Returns once the coordinator has all that was spent here, and has said what was spent elsewhere.
    pub(crate) fn settle(&self) -> Result<()> {
        let is_fresh = std::mem::take(&mut locked(&self.state).is_fresh);
        if is_fresh { Ok(()) } else { self.ask(Ask::Nothing, Vec::new()).map(drop) }
    }

    /// Nothing is begun that the coordinator does not know of, or no longer wants.
    pub(super) fn begin(&self, worker: Worker, spends_at_once: bool) -> Result<()> {
        self.report(Activity::Remote(Dispatch::Taken(worker)));
        let answer = self.queue(Ask::Nothing, Vec::new()).recv_timeout(GREETING);
        answer
            .map(|_| locked(&self.state).is_fresh = spends_at_once)
            .ok()
            .context("the coordinator did not answer")
    }

    pub(crate) fn ask_board(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.ask(Ask::Board, request)?.1)
    }

    pub(crate) fn ask_forge(&self, request: Vec<u8>) -> Result<Answer> {
        self.ask(Ask::Forge, request)
    }

    fn ask(&self, ask: Ask, request: Vec<u8>) -> Result<Answer> {
        let answer = self.queue(ask, request);
        // The broker's one thread may be the caller.
        tokio::task::block_in_place(|| answer.recv()).ok().context("the coordinator cannot be reached")
    }

    fn queue(&self, ask: Ask, request: Vec<u8>) -> Receiver<Answer> {
        let (sender, answer) = channel();
        self.nudges.send(Nudge::Ask(ask, request, sender)).ok();
        answer
    }

    /// Whether the coordinator has left a call unanswered for longer than it should take.
    pub(super) fn is_kept_waiting(&self) -> bool {
        let state = locked(&self.state);
        state.unanswered.is_some() && state.last_call.is_some_and(|made| made.elapsed() > PATIENCE)
    }

    /// Ends the calls, and returns what the coordinator may not have heard.
    pub(super) fn close(&self) -> Vec<Batch> {
        let state = &mut *locked(&self.state);
        state.is_closed = true;
        self.nudges.send(Nudge::Closed).ok();
        state.unanswered.take().into_iter().chain([std::mem::take(&mut state.pending)]).collect()
    }
}

impl Caller {
    fn keep_calling(mut self, state: &Mutex<State>, inbox: &Receiver<Nudge>) -> Result<()> {
        let mut due = Instant::now() + QUIET;
        loop {
            match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Nudge::Activity) => {
                    due = due.min(Instant::now() + GATHERING);
                    continue;
                }
                Ok(Nudge::Ask(ask, request, sender)) => drop(sender.send(self.call(state, ask, &request)?)),
                Err(RecvTimeoutError::Timeout) => {
                    let is_news =
                        |it: &Batch| !it.activities.is_empty() || it.charges != [Usage::default(); 2];
                    if self.has_views || is_news(&locked(state).pending) {
                        self.call(state, Ask::Nothing, &[])?;
                    }
                }
                Ok(Nudge::Closed) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            due = Instant::now() + QUIET;
        }
    }

    fn call(&mut self, state: &Mutex<State>, ask: Ask, request: &[u8]) -> Result<Answer> {
        let batch = {
            let state = &mut *locked(state);
            anyhow::ensure!(!state.is_closed, "the step is over");
            state.last_call = Some(Instant::now());
            let next = Batch { number: state.pending.number + 1, ..Batch::default() };
            state.unanswered.insert(std::mem::replace(&mut state.pending, next)).clone()
        };
        let (number, line) = (
            batch.number,
            Line { parcels: &self.parcels, ticket: &self.ticket, key: &self.key, stop: &self.stop },
        );
        let delivery = Delivery {
            queue: self.queue.clone(),
            id: format!("{}-call-{number}", self.ticket),
            body: line.close(number, &Call { batch, ask }, request)?,
            patience: PATIENCE,
            repeats_for: Some(ABSENCE),
        };
        let is_over = || locked(state).is_closed || self.stop.is_raised();
        let intent = || if is_over() { Intent::Leave } else { Intent::Wait };
        let Fate::Done(envelope) = self.courier.deliver(&delivery, &intent)? else { bail!("no answer came") };
        let (reply, answer): (Reply, _) = line.open(&serde_json::from_str(&envelope)?)?;
        self.parcels.import(&reply.objects, &self.origin)?;
        let state = &mut *locked(state);
        anyhow::ensure!(!state.is_closed, "the step is over");
        write_views(&self.views, &reply.views)?;
        self.has_views |= !reply.views.is_empty();
        (state.unanswered, state.totals) = (None, reply.totals);
        Ok((reply.footing, answer))
    }
}
