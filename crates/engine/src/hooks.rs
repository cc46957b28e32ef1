//! Runs a project's hooks, confined.

use anyhow::Result;
use wavelock_core::event::Event;
use wavelock_core::{Failure, Run};

use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::checks::Preparation;
use crate::contact::Contact;
use crate::workshop::Workshop;

/// The hooks that can keep an attempt from starting.
pub(crate) struct Opening;

impl Opening {
    pub(crate) fn new(_resolver: &Resolver) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn run(&self, _workshop: &Workshop, _reporter: Reporter) -> Result<Option<Failure>> {
        Ok(None)
    }
}

/// The hooks that are only told of this event. The run does not return before they have ended.
pub(crate) fn notified(
    _workshop: &Workshop,
    _run: &Run,
    _event: &Event,
    _contact: &Contact,
) -> Vec<Preparation> {
    Vec::new()
}
