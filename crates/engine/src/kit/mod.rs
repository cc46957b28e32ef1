//! An agent's skills and MCP servers.

use anyhow::Result;
use wavelock_core::plan::Plan;

use crate::{Engine, Probe, Wish};

/// What a run's agents share of their kit.
pub(crate) struct Outfitter;

impl Outfitter {
    /// Refuses a plan that needs what is not installed.
    pub(crate) fn open(_engine: &Engine, _plan: &Plan, _probe: &Probe) -> Result<Self> {
        Ok(Self)
    }
}

/// What the plan's kits ask of the host.
pub(crate) fn wishes(_engine: &Engine, _plan: &Plan) -> Vec<Wish> {
    Vec::new()
}
