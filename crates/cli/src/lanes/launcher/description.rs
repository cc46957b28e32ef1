//! Describes waves without running them: the manifest, and a dry run.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use wavelock_engine::disk::replace;
use wavelock_formats::waves::Wave;

use super::Launcher;
use crate::exit::Exit;
use crate::lanes::state::State;
use crate::terminal::table;

impl Launcher<'_> {
    pub(super) fn write_manifest(&self, state: &State) -> Result<()> {
        let describe = |Wave { label, .. }: &Wave| {
            json!({"wave": label.wave, "file": label.file, "commitMessage": label.commit_message,
                "agents": label.agents})
        };
        let manifest =
            json!({"lane": self.lane.name(), "waves": Vec::from_iter(self.waves.values().map(describe))});
        match &self.flags.manifest_out {
            Some(file) => replace(&self.context.dir.join(file), format!("{manifest:#}\n").as_bytes()),
            None => state.put(&state.dir.join("waves.manifest.json"), format!("{manifest:#}\n")),
        }
    }

    pub(crate) fn dry_run(&self, numbers: &[u32]) -> Result<Exit> {
        let state = State { dir: self.state().dir.join("dry-run"), ..self.state() };
        self.write_manifest(&state)?;
        let waves: Vec<_> = numbers.iter().map(|number| &self.waves[number]).collect();
        waves.iter().try_for_each(|wave| state.describe(&wave.plan, &wave.label))?;
        let labels: Vec<_> =
            waves.iter().map(|wave| json!({"wave": wave.label.wave, "agents": wave.label.agents})).collect();
        let warnings =
            BTreeSet::from_iter(waves.iter().flat_map(|wave| &wave.notices).chain(&self.lane.notices));
        self.context.answer(
            json!({"lane": self.lane.name(), "dir": state.dir, "waves": labels, "warnings": warnings}),
            || {
                let describe = |wave: &&Wave| {
                    let rows = wave.label.agents.iter().map(|it| {
                        [
                            format!("  {}", it.step),
                            it.role.name().into(),
                            it.executor_id.clone(),
                            it.title.clone(),
                        ]
                    });
                    format!("{}\n{}\n\n", wave.plan.description, table(rows))
                };
                let listing: String = waves.iter().map(describe).collect();
                format!(
                    "{listing}Nothing was started. The prompts and previews are in {}.",
                    state.dir.display()
                )
            },
        )
    }
}
