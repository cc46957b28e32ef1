//! One order, from the journal to a worker and back.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use wavelock_core::event::Activity;
use wavelock_core::remote::{Dispatch, Errand, Fleet};
use wavelock_core::{Commit, Digest};
use wavelock_sandbox::Stop;

use super::calls::Key;
use super::dispatcher::{Miss, new_desk};
use super::liaison::{Liaison, Post};
use super::order::{self, ORDER, Order, Outcome, Receipt, Scenes, Summons, Task};
use super::{Delivery, Dispatcher, Fate, Intent, Label, Sender};
use crate::board::read_views;
use crate::repo::parcels::Persistence;
use crate::threads::locked;
use crate::workshop::Workshop;

impl Dispatcher {
    /// Has an order taken, answers its calls, and takes in its report.
    pub(super) fn follow(
        &self,
        sender: &Sender,
        errand: Errand,
        is_adopted: bool,
    ) -> Result<Result<Outcome, Miss>> {
        let ticket = &errand.ticket;
        let content = sender.workshop.files.read(ticket)?;
        let order: Order = serde_json::from_slice(&content)?;
        let (posts, inbox) = {
            let mut desks = locked(&self.desks);
            let (posts, inbox) = desks.entry(ticket.clone()).or_insert_with(new_desk);
            (posts.clone(), inbox.take())
        };
        let (queue, has_ended) = (self.queue(&order.label), &AtomicBool::new(false));
        let mut liaison = Liaison::new(self, sender, &order, &errand, has_ended)?;
        let ended = self.pack(sender.workshop, &order, content).and_then(|parcel| {
            // An order that is out already may have been paid for.
            let persistence =
                if is_adopted { Persistence::long(sender.stop) } else { Persistence::brief(sender.stop) };
            persistence.insist(|| self.parcels.send([(&*parcel, &*parcel)]))?;
            let summons = serde_json::to_string(&Summons {
                version: env!("CARGO_PKG_VERSION").into(),
                run: sender.workshop.run.clone(),
                ticket: ticket.clone(),
                parcel: parcel.clone(),
                terms: order.terms.clone(),
                label: order.label.clone(),
            })?;
            // Temporal forgets an activity in time, and would then run it again.
            let found =
                if is_adopted { persistence.insist(|| self.parcels.find(ticket.as_str()))? } else { None };
            let report = match found {
                Some(report) => Ok(report),
                None => std::thread::scope(|scope| {
                    let waiting = scope.spawn(|| {
                        let ended = self.summon(ticket, &queue, summons, sender.stop, has_ended);
                        has_ended.store(true, Ordering::Relaxed);
                        posts.send(Post::Ended).ok();
                        ended
                    });
                    inbox.into_iter().for_each(|inbox| liaison.attend(&inbox, &queue, is_adopted));
                    waiting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })?,
            };
            Ok(report.map(|report| (parcel, report)))
        });
        locked(&self.desks).remove(ticket);
        match ended? {
            Ok((parcel, report)) => liaison.receive(&parcel, &report).map(Ok),
            Err(Miss::Lost(why)) => Ok(Err(liaison.loss(&why))),
            Err(miss) => Ok(Err(miss)),
        }
    }

    fn queue(&self, label: &Label) -> String {
        label.queue(&self.pool, self.fleet.platform.as_deref())
    }

    /// The order is on disk, and in the journal, before any worker can know of it.
    pub(super) fn write_order(&self, sender: &Sender, label: &Label, task: &Task) -> Result<Errand> {
        let Workshop { files, plumbing, origin, .. } = sender.workshop;
        let mut commits = BTreeSet::from_iter(self.commits.clone());
        for name in order::names_in(task)?.into_iter().filter(|name| name.len() == origin.len()) {
            commits.extend(plumbing.git.commit_of(&name)?);
        }
        let queue = self.queue(label);
        if let Some(contact) = sender.contact {
            // The views are written after the event that starts the step.
            contact.run()?;
        }
        let order = Order {
            key: Key::new()?,
            terms: self.terms.clone(),
            views: if let Task::Attempt(_) = task {
                read_views(sender.workshop)?
            } else {
                Default::default()
            },
            label: label.clone(),
            task,
            commits: commits.into_iter().collect(),
            scenes: Scenes::read(files)?,
        };
        let ticket = files.store(&serde_json::to_vec(&order)?)?;
        if let Some(contact) = sender.contact {
            (sender.reporter)(Activity::Remote(Dispatch::Sent { ticket: ticket.clone(), queue }));
            contact.run()?;
        }
        Ok(Errand { ticket, heard: 0 })
    }

    fn pack(&self, workshop: &Workshop, order: &Order, content: Vec<u8>) -> Result<Commit> {
        let names = order::names_in(order)?;
        let (last, sent) = &mut *locked(&self.sent);
        let files =
            order::blobs(&workshop.files, names.difference(sent)).chain([Ok((ORDER.into(), content))]);
        let parcel = self.parcels.wrap(last.as_deref(), files, &order.commits)?;
        sent.extend(names.into_iter().filter(|name| workshop.files.dir().join("blobs").join(name).exists()));
        Ok(last.insert(parcel).clone())
    }

    /// The parcel with the report. Each id is used once, so a later process finds what this one began.
    fn summon(
        &self,
        ticket: &Digest,
        queue: &str,
        body: String,
        stop: &Stop,
        is_unwanted: &AtomicBool,
    ) -> Result<Result<Commit, Miss>> {
        let Fleet { patience, .. } = self.fleet;
        let mut delivery =
            Delivery { queue: queue.into(), id: String::new(), body, patience, repeats_for: None };
        let intent = || {
            is_unwanted.fetch_or(stop.is_raised(), Ordering::Relaxed);
            if stop.is_raised() { Intent::Cancel } else { Intent::Wait }
        };
        let mut turn = 0;
        let why = loop {
            turn += 1;
            delivery.id = format!("{ticket}-{turn}");
            match self.courier.deliver(&delivery, &intent)? {
                Fate::Cancelled => return Ok(Err(Miss::Unbegun("it was cancelled".into()))),
                Fate::Lost(why) => break why,
                Fate::Done(receipt) => match serde_json::from_str(&receipt)? {
                    Receipt::Done(report) => return Ok(Ok(report)),
                    Receipt::Failed(why) => break why,
                    Receipt::Unbegun(why) => return Ok(Err(Miss::Unbegun(why))),

                    Receipt::Busy => {}
                },
            }
        };
        // It may have finished, and only Temporal have missed that.
        let found = Persistence::brief(stop).insist(|| self.parcels.find(ticket.as_str()));
        Ok(found.unwrap_or_default().ok_or(Miss::Lost(why)))
    }
}
