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
use wavelock_formats::profile::Profile;
use wavelock_formats::waves::Lane;

pub(crate) use self::closing::conclude;
pub(crate) use self::flags::Flags;
pub(crate) use self::inspect::{Inspection, health, inspect, plan_named, validate, wave_named};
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
    /// The one-off wave to open in place of the lane's own.
    #[arg(skip)]
    adhoc: Option<String>,
}

impl Flags {
    pub(crate) fn which_lane(&mut self) -> &mut WhichLane {
        &mut self.lane
    }
}

impl WhichLane {
    pub(crate) fn of(project: Option<&str>, lane: Option<&str>, adhoc: Option<&str>) -> Self {
        let [project, lane, adhoc] = [project, lane, adhoc].map(|name| name.map(String::from));
        Self { lane, project, adhoc }
    }

    pub(crate) fn open(&self, engine: &Engine) -> Result<Lane> {
        let lane = Lane::open(engine.root(), self.project.as_deref(), self.lane.as_deref())?;
        Ok(self.adhoc.iter().fold(lane, |lane, id| lane.adhoc(id)))
    }

    /// The profile may name the lane that drafts are for.
    pub(crate) fn open_for_drafts(&self, engine: &Engine) -> Result<(Lane, Profile)> {
        let lane = self.open(engine)?;
        let profile = Profile::open(engine.root(), lane.project())?.unwrap_or_default();
        let name = self.lane.as_deref().or(profile.planner_defaults.lane.as_deref());
        Ok((Self::of(lane.project(), name, None).open(engine)?, profile))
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
