//! What is settled just before a wave starts.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use wavelock_core::plan::{Action, Executor, Plan};
use wavelock_engine::refuse;
use wavelock_formats::waves::Label;

use super::Launcher;

impl Launcher<'_> {
    /// A commit holds only its wave's own change, which must make sense without what is uncommitted.
    pub(super) fn refuse_half_commit(&self, label: &Label) -> Result<()> {
        if !label.commits {
            return Ok(());
        }
        let owned = label.agents.iter().flat_map(|agent| &agent.owned_paths);
        let paths =
            owned.filter(|path| path.below(&label.state_root).is_none()).map(|path| format!("./{path}"));
        // A record stands for all that its wave left in the working tree.
        let paths: Vec<_> = paths.chain([".wave/records/*-wave-*".into()]).collect();
        let status = ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall", "--"];
        let listing = self
            .engine
            .read_git(&Vec::from_iter(status.into_iter().chain(paths.iter().map(String::as_str))))?;
        match String::from_utf8_lossy(&listing).split('\0').find_map(|entry| entry.get(3..)) {
            None => Ok(()),
            Some(path) => Err(refuse(
                format!("wave {} would build on uncommitted work, such as {path:?}", label.wave),
                "commit that work first, or launch without `--commit`",
            )),
        }
    }

    /// A fallback is an offer: one that is not installed, or has no account, is passed over.
    pub(super) fn drop_unusable(&self, plan: &mut Plan, label: &Label) -> Result<()> {
        if plan.executors().count() == label.agents.len() {
            return Ok(());
        }
        let (probe, mut paid) = (self.engine.probe()?, BTreeMap::new());
        let mut is_usable = |executor: &Executor| {
            let is_paid = || self.engine.payers_for(executor).is_ok_and(|(payers, _)| !payers.is_empty());
            let key = (executor.runtime.name().to_owned(), executor.model.clone());
            probe.find(executor.program()).is_ok() && *paid.entry(key).or_insert_with(is_paid)
        };
        for step in plan.steps.iter_mut().map(Arc::make_mut) {
            let Action::Agent(agent) = &mut step.action else { continue };
            let mut fallbacks = agent.executors.split_off(1);
            fallbacks.retain(&mut is_usable);
            let first = agent.executors[0].program();
            if let (Some(next), Err(_)) = (fallbacks.first(), probe.find(first)) {
                self.context.tell(format!(
                    "warning: `{first}` is not installed, so {} runs on `{}`",
                    step.id,
                    next.program()
                ));
                agent.executors.clear();
            }
            agent.executors.extend(fallbacks);
            agent.executors.truncate(step.retry.max_attempts as usize);
        }
        Ok(())
    }
}
