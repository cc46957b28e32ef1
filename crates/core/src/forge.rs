//! Where a project is hosted, and what a step may do there.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Template;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forge {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights {}

/// Something that was, or is about to be, done on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {}

impl fmt::Display for Deed {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

/// What a gate waits for on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub subject: Watched,
    /// The project's own if absent.
    pub repo: Option<Template>,
    pub interval: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    /// The pull request with this number is merged.
    Merge(Template),
    /// The newest CI run on this branch passes.
    Ci(Option<Template>),
}
