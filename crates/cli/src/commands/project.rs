use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(super) fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("SEAM")
    }
}
