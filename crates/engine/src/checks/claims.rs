//! Tests what an agent states against what it was asked for and what it did.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::claims::Claims;

use super::Judged;
use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ClaimsCheck {}

impl ClaimsCheck {
    pub(super) fn new(_resolver: &Resolver, _index: usize, _claims: &Claims) -> Result<Self> {
        Ok(Self {})
    }

    pub(super) fn run(&self, _workshop: &Workshop, _reporter: Reporter) -> Result<Judged> {
        anyhow::bail!("no plan has this check yet")
    }
}
