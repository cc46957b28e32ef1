use anyhow::{Result, bail};

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(super) fn run(self, _context: &Context) -> Result<Exit> {
        bail!("this command is not built yet")
    }
}
