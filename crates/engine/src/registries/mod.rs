//! The package registries that the user's own tools are set to use.

use anyhow::Result;
use wavelock_core::plan::Plan;

use crate::Engine;

pub(crate) struct Registries;

impl Registries {
    pub(crate) fn open(_engine: &Engine, _plan: &Plan) -> Result<Self> {
        Ok(Self)
    }
}
