use anyhow::Result;
use serde_json::json;
use wavelock_core::Destination;
use wavelock_engine::refuse;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address as `allowed_domains` names it, such as localhost:5432
    #[arg(value_parser = Destination::new)]
    address: Destination,
    /// Take the consent back
    #[arg(long)]
    revoke: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Self { address, revoke } = self;
        if !address.is_private() {
            let message = format!("{address} is not an address on this machine or a private network");
            return Err(refuse(message, "it needs no consent: list it in `sandbox.allowed_domains`"));
        }
        context.engine()?.allow(&address, !revoke)?;
        context.answer(json!({"address": address, "allowed": !revoke}), || {
            format!(
                "Steps of this project that name {address} {} reach it.",
                if revoke { "may no longer" } else { "may" }
            )
        })?;
        Ok(Exit::Done)
    }
}
