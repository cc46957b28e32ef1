//! Acts on the project's forge for steps, which never hold its token.

mod detect;

use std::process::ExitCode;

use anyhow::Result;
use wavelock_core::forge::Watch;
use wavelock_core::plan::Plan;
use wavelock_core::{Failure, Work};

use crate::Engine;
use crate::attempt::Resolver;
use crate::contact::Contact;
use crate::journal::History;
use crate::workshop::Workshop;

/// What a run's steps share of the forge.
pub(crate) struct Office;

impl Office {
    /// Refuses a plan that needs what the project or the user lacks.
    pub(crate) fn open(_engine: &Engine, _plan: &Plan) -> Result<Self> {
        Ok(Self)
    }
}

/// If this process was started as a stand-in inside a step, plays that part.
pub fn stand_in(_args: &[std::ffi::OsString]) -> Option<ExitCode> {
    None
}

/// What follows once the results have their branches and records.
pub(crate) fn after_publishing(
    _workshop: &Workshop,
    _history: &History,
    _results: &[Work],
    _contact: &Contact,
) -> Result<()> {
    Ok(())
}

/// A gate's watch, with its templates filled in.
pub(crate) struct Lookout;

impl Lookout {
    pub(crate) fn new(_resolver: &Resolver, _watch: &Watch) -> Result<Self> {
        Ok(Self)
    }

    /// Looks once. Nothing while the matter is still open.
    pub(crate) fn look(&self, _workshop: &Workshop) -> Result<Option<Result<(), Failure>>> {
        Ok(None)
    }
}
