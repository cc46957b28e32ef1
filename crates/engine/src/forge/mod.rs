//! Acts on the project's forge for steps, which never hold its token.

mod api;
mod detect;
mod lookout;
mod push;
mod reference;
mod token;

use std::process::ExitCode;

use anyhow::Result;
use wavelock_core::Work;
use wavelock_core::forge::Forge;
use wavelock_core::plan::Plan;

use self::api::Api;
pub use self::api::Item;
pub(crate) use self::lookout::Lookout;
pub(crate) use self::push::pushed_commits;
pub(crate) use self::token::is_token_variable;
use crate::Engine;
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

impl Engine {
    /// The open issues, oldest first. `forge` is a plan's, which heeds `metadata.forge`.
    pub fn open_issues(&self, forge: Option<&Forge>, label: Option<&str>) -> Result<Vec<Item>> {
        Api::open(&self.host, forge)?.open_issues(label)
    }
}
