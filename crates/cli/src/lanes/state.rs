//! A lane's files under `stateRoot`. Git ignores them, and all but the list of closed waves are views.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wavelock_core::RelPath;
use wavelock_core::plan::Plan;
use wavelock_engine::disk::replace;
use wavelock_engine::{Engine, refuse};
use wavelock_formats::waves::Label;

use crate::files::{existing_part, leads_out};

pub(super) struct State<'a> {
    pub engine: &'a Engine,
    pub root: &'a RelPath,
    pub dir: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Progress {
    pub completed_waves: BTreeSet<u32>,
    /// Those of them that only the `local` executor has closed.
    pub simulated_waves: BTreeSet<u32>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Progress {
    pub(super) fn close(&mut self, wave: u32, is_simulated: bool) {
        let is_new = self.completed_waves.insert(wave);
        if !is_simulated {
            self.simulated_waves.remove(&wave);
        } else if is_new {
            self.simulated_waves.insert(wave);
        }
    }

    /// A rehearsal counts only for other rehearsals.
    pub(super) fn has_closed(&self, wave: u32, is_simulated: bool) -> bool {
        self.completed_waves.contains(&wave) && (is_simulated || !self.simulated_waves.contains(&wave))
    }
}

/// Held until it is dropped, or the process dies.
pub(super) struct LaneLock(File);

impl Drop for LaneLock {
    fn drop(&mut self) {
        self.0.set_len(0).ok();
    }
}

impl<'a> State<'a> {
    pub(super) fn of(engine: &'a Engine, label: &'a Label) -> Self {
        Self { engine, root: &label.state_root, dir: label.state_dir.as_str().into() }
    }

    /// The directory of `path`, made if need be. The lane's own directory ignores itself, and so does
    /// any other that we make, so that state is never part of a change.
    fn make_room(&self, path: &Path) -> Result<PathBuf> {
        let top = self.engine.root();
        let dir = top.join(path.parent().unwrap_or(path));
        let hint = "remove it, or set `paths.stateRoot` to a directory of the project";
        let existing = existing_part(top, &dir).ok_or_else(|| leads_out(&dir, hint))?;
        let (root, lane) = (top.join(self.root), top.join(&self.dir));
        let outermost = dir.ancestors().take_while(|dir| *dir != existing && dir.starts_with(&root)).last();
        fs_err::create_dir_all(&dir)?;
        let outermost = outermost.filter(|new| !new.starts_with(&lane));
        for ignoring in outermost.into_iter().chain(dir.starts_with(&lane).then_some(&*lane)) {
            let file = ignoring.join(".gitignore");
            // A crash may have left it empty.
            if !file.symlink_metadata().is_ok_and(|found| found.len() > 0) {
                fs_err::write(file, "*\n")?;
            }
        }
        Ok(dir)
    }

    /// `path` starts at the top of the checkout.
    pub(super) fn put(&self, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
        replace(&self.make_room(path)?.join(path.file_name().unwrap_or_default()), content.as_ref())
    }

    /// A view never takes the place of a file that an agent owns.
    pub(super) fn view(&self, label: &Label, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.dir.join(name);
        let is_owned =
            label.agents.iter().flat_map(|agent| &agent.owned_paths).any(|owned| owned.as_ref() == path);
        if is_owned { Ok(()) } else { self.put(&path, content) }
    }

    /// Each agent's prompt, overlays and preview.
    pub(super) fn describe(&self, plan: &Plan, label: &Label) -> Result<()> {
        let preview = self.engine.previewer(plan)?;
        for agent in &label.agents {
            let found = plan.steps.iter().find(|step| step.id == agent.step);
            let (step, spec) =
                found.and_then(|step| Some((step, step.agent()?))).context("an agent has no step")?;
            let (mut preview, overlays) = preview(step)?;
            (preview["skills"]["role"], preview["skills"]["deployKind"]) =
                (json!(agent.role), json!(label.deploy_kind));
            for (name, content) in
                overlays.into_iter().chain([("launch-preview.json".into(), format!("{preview:#}\n"))])
            {
                self.view(label, &format!("executors/wave-{}/{}/{name}", label.wave, agent.slug), content)?;
            }
            let unfetched = "\n\n(Context7's documentation is fetched when the wave starts.)";
            let task = spec.prompt.render(|_| anyhow::Ok(unfetched.into()))?;
            let prompt = format!("{}\n\n---\n\n{task}\n", plan.texts[&spec.system_prompt]);
            self.view(label, &format!("prompts/wave-{}-{}.prompt.md", label.wave, agent.slug), prompt)?;
        }
        Ok(())
    }

    fn progress_file(&self, chosen: Option<&Path>) -> PathBuf {
        chosen.map_or_else(|| self.engine.root().join(&self.dir).join("run-state.json"), PathBuf::from)
    }

    pub(super) fn progress(&self, chosen: Option<&Path>) -> Result<Progress> {
        let file = self.progress_file(chosen);
        if !file.exists() {
            return Ok(Progress::default());
        }
        serde_json::from_str(fs_err::read_to_string(&file)?.trim_start_matches('\u{feff}')).map_err(|error| {
            let hint = "correct it, or delete it and run `wave launch --reconcile-status`";
            refuse(format!("{} cannot be read: {error}", file.display()), hint)
        })
    }

    pub(super) fn save(&self, progress: &Progress, chosen: Option<&Path>) -> Result<()> {
        let content = format!("{:#}\n", json!(progress));
        match chosen {
            Some(file) => replace(file, content.as_bytes()),
            None => self.put(&self.dir.join("run-state.json"), content),
        }
    }

    /// Nothing if another launcher has the lane.
    pub(super) fn lock(&self) -> Result<Option<LaneLock>> {
        let path = self.make_room(&self.dir.join("launcher.lock"))?.join("launcher.lock");
        if path.is_symlink() {
            fs_err::remove_file(&path)?;
        }
        let mut file = fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        // A launcher of another make holds no lock of the kernel's, and leaves only its process id.
        let holder: Value = serde_json::from_slice(&fs_err::read(&path)?).unwrap_or_default();
        let foreign = holder.get("pid").unwrap_or(&holder).as_u64().filter(|_| holder.get("flock").is_none());
        let foreign = foreign.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        if foreign.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH)) {
            return Ok(None);
        }
        file.set_len(0)?;
        writeln!(file, "{}", json!({"pid": std::process::id(), "flock": true}))?;
        Ok(Some(LaneLock(file)))
    }
}
