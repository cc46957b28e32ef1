//! What `project`, `draft` and `adhoc` share.

pub(crate) mod adhoc;
pub(crate) mod agentic;
pub(crate) mod interview;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_core::RelPath;
use wavelock_formats::waves::draft::Drafts;
use wavelock_formats::waves::{AgentLabel, Lane, Wave};

use crate::context::Context;
use crate::exit::Exit;
use crate::files::save;
use crate::terminal::table;

/// Each wave's title, and who may write what and deploy where in it.
pub(crate) fn outline(waves: &[Wave]) -> String {
    let wave = |Wave { plan, label, .. }: &Wave| {
        let row = |agent: &AgentLabel| {
            let owned = Vec::from_iter(agent.owned_paths.iter().map(RelPath::to_string)).join(", ");
            let owned = if owned == "." { "the whole project".into() } else { owned };
            let step = plan.steps.iter().find(|step| step.id == agent.step);
            let site = step.and_then(|step| step.policy.environment.as_ref()).filter(|id| !id.is_empty());
            let site = site.map(|id| format!(" on {id}")).unwrap_or_default();
            [format!("  {}", agent.agent_id), format!("{}{site}", agent.role.name()), owned]
        };
        format!("{}\n{}\n\n", plan.description, table(label.agents.iter().map(row)))
    };
    waves.iter().map(wave).collect()
}

pub(crate) fn as_data(waves: &[Wave]) -> Value {
    let wave = |Wave { label, request, .. }: &Wave| json!({"wave": label.wave, "file": label.file, "agents": label.agents, "markdown": request});
    waves.iter().map(wave).collect()
}

/// Saves drafted waves, and says how to go on.
pub(crate) fn conclude(context: &Context, root: &Path, lane: &Lane, drafts: &Drafts) -> Result<Exit> {
    save(root, &drafts.files)?;
    drafts.notices().iter().for_each(|notice| context.tell(format!("warning: {notice}")));
    let data = json!({"lane": lane.name(), "waves": as_data(&drafts.waves),
        "written": Vec::from_iter(drafts.files.keys()), "warnings": drafts.notices()});
    context.answer(data, || {
        let written: String = drafts.files.keys().map(|path| format!("Wrote {path}\n")).collect();
        let project = lane.project().map(|id| format!(" --project {id}")).unwrap_or_default();
        let [first, last] =
            [drafts.waves.first(), drafts.waves.last()].map(|it| it.map_or(0, |it| it.label.wave));
        let next =
            format!("wave launch{project} --lane {} --start-wave {first} --end-wave {last}", lane.name());
        format!("{}{written}Next: read it over, then `{next}`", outline(&drafts.waves))
    })
}
