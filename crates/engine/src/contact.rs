//! How work that is under way reaches the loop that drives its run.

use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender, channel};

use anyhow::{Context, Result};
use wavelock_core::event::{Activity, Event};
use wavelock_core::{AttemptKey, Run};

use crate::broker::Reporter;

pub(crate) enum Message {
    /// They enter the journal together.
    Events(Vec<Event>),
    Inquiry(Sender<Run>),
}

#[derive(Clone)]
pub(crate) struct Contact(pub(crate) SyncSender<Message>);

impl Contact {
    pub(crate) fn send(&self, event: Event) {
        self.0.send(Message::Events(vec![event])).ok();
    }

    pub(crate) fn report_all(&self, at: &AttemptKey, activities: Vec<Activity>) {
        let events = activities.into_iter().map(|activity| Event::Activity { at: at.clone(), activity });
        self.0.send(Message::Events(events.collect())).ok();
    }

    pub(crate) fn reporter(&self, at: &AttemptKey) -> Reporter {
        let (contact, at) = (self.clone(), at.clone());
        Arc::new(move |activity| contact.send(Event::Activity { at: at.clone(), activity }))
    }

    /// The run as it stands once all that was reported so far is on disk.
    pub(crate) fn run(&self) -> Result<Run> {
        let (sender, answer) = channel();
        self.0.send(Message::Inquiry(sender)).ok();
        answer.recv().context("the run is no longer driven")
    }
}
