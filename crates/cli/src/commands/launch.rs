use anyhow::Result;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::{Flags, Launcher};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first wave to run
    #[arg(long, value_name = "N", default_value_t = 0)]
    start_wave: u32,
    /// The last wave to run [default: the lane's last]
    #[arg(long, value_name = "N")]
    end_wave: Option<u32>,
    /// Leave out the waves that have closed
    #[arg(long)]
    auto_next: bool,
    /// Check the waves and write their prompts and previews; start and fetch nothing
    #[arg(long)]
    dry_run: bool,
    /// Bring the list of closed waves up to date with the journal, and run nothing
    #[arg(long, conflicts_with = "dry_run")]
    reconcile_status: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut launcher = Launcher::new(context, &self.flags)?;
        if self.reconcile_status {
            let closed = launcher.reconcile()?.clone();
            launcher.save_progress()?;
            let text = || format!("Closed waves: {:?}", Vec::from_iter(&closed));
            return context.answer(json!({"completedWaves": closed}), text);
        }
        if self.auto_next {
            launcher.reconcile()?;
        }
        let waves = launcher.choose(self.start_wave, self.end_wave, self.auto_next)?;
        if self.dry_run { launcher.dry_run(&waves) } else { launcher.run(&waves, 1) }
    }
}
