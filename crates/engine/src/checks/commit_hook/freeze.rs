//! Takes the repository's `pre-commit` hook into a plan, so that nothing can change it during the run.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use wavelock_core::RelPath;
use wavelock_core::plan::{Check, CheckKind, CommitHook, OnCheckFailure, Plan};

use super::{HOOK, OPT_OUT};
use crate::refusal::refuse;
use crate::repo::Settings;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Enough for `pre-commit.d/NAME` and for what husky keeps beside a hook.
const MAX_DEPTH: usize = 3;

impl Settings {
    /// Makes the hook the first of the final checks, if git would run one.
    pub(crate) fn plan_commit_hook(&self, plan: &mut Plan) -> Result<()> {
        let hook = self.hooks_dir.join(HOOK);
        let is_runnable =
            hook.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
        // Husky installs a stub for every hook, whether or not the project has that one.
        let is_idle_stub =
            || self.hooks_dir.ends_with(".husky/_") && !self.hooks_dir.with_file_name(HOOK).exists();
        if plan.skips_commit_hooks || !is_runnable || is_idle_stub() {
            return Ok(());
        }
        let mut files = BTreeMap::new();
        gather(&self.hooks_dir, &RelPath::default(), MAX_DEPTH, &mut files)?;
        if !files.contains_key(&RelPath::new(HOOK)?) {
            return Err(refuse(
                format!(
                    "{} is not a script of at most {} MiB, so it cannot be frozen with the run",
                    hook.display(),
                    MAX_FILE_BYTES >> 20
                ),
                format!("have a script call it, or {OPT_OUT}"),
            ));
        }
        let files = files.into_iter().map(|(path, text)| (path, plan.add_text(text))).collect();
        let target = hook.is_symlink().then(|| fs_err::canonicalize(&hook)).transpose()?;
        let target = target.map(|path| path.display().to_string());
        let kind = CheckKind::CommitHook(CommitHook { dir: self.hooks.clone(), files, target });
        plan.final_checks.insert(0, Check { kind, on_failure: OnCheckFailure::Fail });
        Ok(())
    }
}

/// The text files below `dir`. Links are followed, as git follows them.
fn gather(dir: &Path, name: &RelPath, depth: usize, found: &mut BTreeMap<RelPath, String>) -> Result<()> {
    for entry in fs_err::read_dir(dir)? {
        let (path, own) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let own = own.to_str().filter(|own| !own.ends_with(".sample")).and_then(|own| RelPath::new(own).ok());
        let Some((own, facts)) = own.zip(path.metadata().ok()) else { continue };
        if facts.is_dir() && depth > 1 {
            gather(&path, &name.join(&own), depth - 1, found)?;
        } else if facts.is_file() && facts.len() <= MAX_FILE_BYTES {
            found.extend(std::fs::read_to_string(&path).map(|text| (name.join(&own), text)));
        }
    }
    Ok(())
}
