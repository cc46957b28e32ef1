//! What the commands do with Markdown waves.

mod closing;
mod flags;
mod inspect;
mod launcher;
mod relaunch;
mod setup;
mod state;

use anyhow::Result;
use wavelock_engine::{Engine, refuse};
use wavelock_formats::waves::Lane;

pub(crate) use self::closing::conclude;
pub(crate) use self::flags::Flags;
pub(crate) use self::inspect::{Inspection, health, inspect, plan_named, validate};
pub(crate) use self::launcher::Launcher;
pub(crate) use self::setup::init;

#[derive(clap::Args, Default)]
pub(crate) struct WhichLane {
    /// The lane [default: the configuration's, else main]
    #[arg(long)]
    lane: Option<String>,
    /// The project, where wave.config.json declares several
    #[arg(long)]
    project: Option<String>,
}

impl WhichLane {
    fn open(&self, engine: &Engine) -> Result<Lane> {
        Ok(Lane::open(engine.root(), self.project.as_deref(), self.lane.as_deref())?)
    }

    fn open_with_waves(&self, engine: &Engine) -> Result<Lane> {
        let lane = self.open(engine)?;
        if lane.waves.is_empty() {
            return Err(refuse(
                format!(
                    "lane `{}` has no waves in {}",
                    lane.name(),
                    engine.root().join(lane.waves_dir()).display()
                ),
                "write `wave-0.md` there, or run `wave init --waves`",
            ));
        }
        Ok(lane)
    }
}
