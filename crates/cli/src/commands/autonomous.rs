use anyhow::Result;
use wavelock_engine::refuse;

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::{Flags, Launcher};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often a wave that fails is launched, each time reusing its finished agents
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts_per_wave: u32,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut launcher = Launcher::new(context, &self.flags)?;
        launcher.reconcile()?;
        let waves = launcher.choose(0, None, true)?;
        if launcher.is_simulated(&waves) {
            return Err(refuse(
                "the `local` executor would close every wave with placeholders",
                "choose a real executor, or rehearse with `wave launch --executor local`",
            ));
        }
        launcher.run(&waves, self.max_attempts_per_wave)
    }
}
