//! The coordinator's side of one order's calls.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use wavelock_core::event::Activity;
use wavelock_core::remote::{Dispatch, Errand, Worker};

use super::calls::{Ask, Batch, Call, Envelope, Line, Reply};
use super::dispatcher::Miss;
use super::order::{Order, Task};
use super::{Dispatcher, Sender};
use crate::board::{self, read_views};
use crate::forge::Window;
use crate::text::head;

/// After this long in its queue, the user is told that an order has no worker.
const EXPECTED_WAIT: Duration = Duration::from_secs(10);

pub(super) enum Post {
    Call(Envelope, mpsc::Sender<String>),
    Ended,
}

pub(super) struct Liaison<'a> {
    pub(super) sender: &'a Sender<'a>,
    pub(super) order: &'a Order,
    pub(super) line: Line<'a>,
    pub(super) forge: Option<Window<'a>>,
    pub(super) worker: Option<String>,
    board: Option<board::Clerk>,
    heard: u64,
    /// For a call that is made again.
    last_reply: (u64, String),
    /// The views as the worker has them.
    shown: BTreeMap<String, String>,
}

impl<'a> Liaison<'a> {
    pub(super) fn new(
        dispatcher: &'a Dispatcher,
        sender: &'a Sender<'a>,
        order: &'a Order,
        errand: &'a Errand,
        has_ended: &'a AtomicBool,
    ) -> Result<Self> {
        let (workshop, mut board, mut forge) = (sender.workshop, None, None);
        if let (Task::Attempt(attempt), Some(contact)) = (&order.task, sender.contact) {
            let notes: PathBuf = workshop.files.dir().join("footings").join(errand.ticket.as_str());
            board = Some(board::Clerk::new(workshop, attempt, contact));
            forge = Window::open(workshop, attempt, contact, has_ended, notes)?;
        }
        Ok(Self {
            line: Line {
                parcels: &dispatcher.parcels,
                ticket: &errand.ticket,
                key: &order.key,
                stop: sender.stop,
            },
            worker: None,
            heard: errand.heard,
            last_reply: Default::default(),
            shown: order.views.clone(),
            sender,
            order,
            board,
            forge,
        })
    }

    pub(super) fn attend(&mut self, inbox: &Receiver<Post>, queue: &str, mut is_explained: bool) {
        loop {
            match inbox.recv_timeout(EXPECTED_WAIT) {
                Ok(Post::Call(envelope, caller)) => {
                    is_explained = true;
                    let reply = self.answer(&envelope).unwrap_or_else(|error| {
                        self.warn(format!("a call from its worker could not be answered: {error:#}"));
                        String::new()
                    });
                    caller.send(reply).ok();
                }
                Err(RecvTimeoutError::Timeout) if !std::mem::replace(&mut is_explained, true) => {
                    self.warn(format!("no worker has taken it yet; it waits on the queue {queue}"))
                }
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Post::Ended) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn warn(&self, text: String) {
        let secrets = &self.sender.workshop.broker.secrets;
        (self.sender.reporter)(Activity::Notice(secrets.mask_text(&format!("warning: {text}"))));
    }

    pub(super) fn loss(&self, why: &str) -> Miss {
        let why = self.sender.workshop.broker.secrets.mask_text(why);
        match &self.worker {
            Some(name) => Miss::Lost(format!("worker {name} was lost: {why}")),
            None if self.heard > 0 => Miss::Lost(format!("its worker was lost: {why}")),
            None => Miss::Unbegun(format!("a worker was lost before it began: {why}")),
        }
    }

    fn answer(&mut self, envelope: &Envelope) -> Result<String> {
        let (Call { batch, ask }, request) = self.line.open(envelope)?;
        if self.last_reply.0 == envelope.number {
            return Ok(self.last_reply.1.clone());
        }
        self.hear(batch)?;
        let (workshop, mut reply) = (self.sender.workshop, Reply::default());
        let answer = match ask {
            Ask::Nothing => Vec::new(),
            Ask::Board => self.board.as_mut().context("a check has no board")?.answer(&request),
            Ask::Forge => {
                let forge = self.forge.as_mut().context("it has no forge")?;
                let answer;
                (answer, reply.objects) = forge.answer(&request)?;
                reply.footing = Some(forge.footing().clone());
                if !reply.objects.is_empty() {
                    self.line.parcels.send(reply.objects.iter().map(|id| (&**id, &**id)))?;
                }
                answer
            }
        };
        if self.board.is_some() {
            reply.views = read_views(workshop)?;
            reply.views.retain(|name, content| self.shown.get(name) != Some(content));
            self.shown.extend(reply.views.clone());
        }
        reply.totals = workshop.wallet.as_ref().context("the run has no wallet")?.totals()?;
        self.last_reply = (envelope.number, self.line.close(envelope.number, &reply, &answer)?);
        Ok(self.last_reply.1.clone())
    }

    /// It is in the journal when this returns, and only once.
    pub(super) fn hear(&mut self, Batch { number, mut activities, charges }: Batch) -> Result<()> {
        let Sender { workshop, reporter, contact, .. } = self.sender;
        if number <= self.heard {
            return Ok(());
        }
        self.heard = number;
        // What was done on the forge, and what was sent, is for the coordinator alone to say.
        activities.retain(|activity| match activity {
            Activity::Remote(dispatch) => matches!(dispatch, Dispatch::Taken(_)),
            other => !matches!(other, Activity::Forge(_)),
        });
        for activity in &mut activities {
            if let Activity::Remote(Dispatch::Taken(Worker { name, sandbox })) = activity {
                for text in [&mut *name, sandbox] {
                    *text = head(&text.replace(char::is_control, " "), 100);
                }
                self.worker = Some(name.clone());
            }
            crate::broker::fit_for_journal(activity, &workshop.broker.secrets);
        }
        match contact.filter(|_| !activities.is_empty()) {
            Some(contact) => {
                activities.push(Activity::Remote(Dispatch::Heard(number)));
                contact.report_all(self.order.task.at(), activities);
                contact.run()?;
            }
            None => activities.into_iter().for_each(&**reporter),
        }
        let wallet = workshop.wallet.as_ref().context("the run has no wallet")?;
        let charged =
            [false, true].into_iter().zip(charges).filter(|(_, usage)| *usage != Default::default());
        charged.into_iter().try_for_each(|(is_metered, usage)| wallet.charge(is_metered, usage))
    }
}
