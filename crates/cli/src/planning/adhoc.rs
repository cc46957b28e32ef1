//! A one-off wave's directory: what was asked for, its spec and its Markdown.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wavelock_core::{Digest, RelPath};
use wavelock_engine::{Engine, refuse};
use wavelock_formats::waves::Wave;
use wavelock_formats::waves::draft::{Drafts, adhoc};
use wavelock_views::RunView;

use crate::files::save;
use crate::lanes::WhichLane;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Adhoc {
    /// Its directory's name.
    #[serde(skip_deserializing)]
    pub id: String,
    pub created_at: String,
    pub project: Option<String>,
    pub lane: String,
    pub tasks: Vec<String>,
    /// Of the Markdown as it was drafted.
    pub digest: Digest,
}

fn file(id: &str) -> Result<RelPath> {
    Ok(adhoc::dir(id).join(&RelPath::new("request.json")?))
}

impl Adhoc {
    pub(crate) fn plan(engine: &Engine, which: &WhichLane, tasks: Vec<String>) -> Result<(Self, Vec<Wave>)> {
        if tasks.iter().any(|task| task.trim().is_empty()) {
            return Err(refuse("a task is empty", "--task \"what you want done\""));
        }
        let created_at = jiff::Timestamp::now().to_string();
        let id = format!("adhoc-{:.8}", Digest::of(format!("{created_at} {}", std::process::id())).as_str());
        let (lane, profile) = which.open_for_drafts(engine)?;
        let lane = lane.adhoc(&id);
        let mut drafts = Drafts::new(&lane, &profile, false)?;
        drafts.add(lane.spec_for(&tasks, &profile)?)?;
        let (project, digest) = (lane.project().map(String::from), Digest::of(&drafts.waves[0].request));
        let new = Self { id, created_at, project, lane: lane.name().into(), tasks, digest };
        drafts.files.insert(file(&new.id)?, format!("{:#}\n", json!(new)));
        save(engine.root(), &drafts.files)?;
        Ok((new, drafts.waves))
    }

    /// The latest first. A directory that holds no request of ours is passed over.
    pub(crate) fn all(engine: &Engine) -> Vec<Self> {
        let entries = fs_err::read_dir(engine.root().join(adhoc::DIR)).into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut all: Vec<_> = ids.filter_map(|id| Self::read(engine, &id).ok()).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.created_at.parse::<jiff::Timestamp>().ok()));
        all
    }

    /// The latest, unless one is named.
    pub(crate) fn find(engine: &Engine, id: Option<&str>) -> Result<Self> {
        let Some(id) = id else {
            let none = || refuse("there is no ad hoc wave", "wave adhoc plan --task \"what you want done\"");
            return Self::all(engine).into_iter().next().ok_or_else(none);
        };
        Self::read(engine, id).map_err(|error| {
            refuse(format!("cannot read the ad hoc wave `{id}`: {error}"), "`wave adhoc list` shows them all")
        })
    }

    fn read(engine: &Engine, id: &str) -> Result<Self> {
        anyhow::ensure!(id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'), "that is no id");
        let text = fs_err::read_to_string(engine.root().join(file(id)?))?;
        Ok(Self { id: id.into(), ..serde_json::from_str(text.trim_start_matches('\u{feff}'))? })
    }

    pub(crate) fn which_lane(&self) -> WhichLane {
        WhichLane::of(self.project.as_deref(), Some(&self.lane), Some(&self.id))
    }

    /// With how its latest run stands.
    pub(crate) fn describe(&self, engine: &Engine) -> Result<serde_json::Value> {
        let latest = engine.runs_of(&adhoc::plan_name(&self.id))?.next().transpose()?;
        let run = latest.map(|history| json!(RunView::new(engine, &history))).unwrap_or_default();
        let mut data = json!(self);
        (data["runId"], data["status"]) =
            (run["run_id"].clone(), json!(run["status"].as_str().unwrap_or("planned")));
        Ok(data)
    }
}
