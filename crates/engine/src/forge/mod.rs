//! Acts on the project's forge for steps, which never hold its token.

mod aftermath;
mod api;
mod branch;
mod clerk;
mod desk;
mod detect;
mod effect;
mod endpoint;
mod footing;
mod git_helper;
mod lookout;
mod proposal;
mod push;
mod reference;
mod relay;
mod remote;
mod stand_in;
mod token;
mod tool;
mod wire;
mod words;
mod writes;

use anyhow::{Result, anyhow};
use wavelock_core::forge::Forge;

pub(crate) use self::aftermath::after_publishing;
use self::api::Api;
pub use self::api::Item;
pub(crate) use self::branch::{pushed_commits, pushed_earlier};
pub(crate) use self::desk::Visit;
pub(crate) use self::footing::Footing;
pub(crate) use self::lookout::Lookout;
pub use self::proposal::Proposal;
pub(crate) use self::relay::Window;
pub(crate) use self::remote::{in_background, is_commit_id, without_logins};
pub use self::stand_in::stand_in;
pub(crate) use self::token::is_token_variable;
pub(crate) use self::wire::{frame, unframe};
use crate::{Engine, Refusal};

impl Engine {
    /// The open issues, oldest first. `forge` is a plan's, which heeds `metadata.forge`.
    pub fn open_issues(&self, forge: Option<&Forge>, label: Option<&str>) -> Result<Vec<Item>> {
        Api::open(&self.host, forge)?.open_issues(label)
    }
}

/// Within a run nobody prints a refusal's hint, so it joins the message.
fn with_hint(error: anyhow::Error) -> anyhow::Error {
    error
        .downcast::<Refusal>()
        .map_or_else(|other| other, |Refusal { message, hint, .. }| anyhow!("{message}; {hint}"))
}
