//! The programs that a plan requires, and the skills that come with one.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use wavelock_core::RelPath;
use wavelock_core::event::Activity;
use wavelock_core::kit::Install;
use wavelock_core::plan::{Action, CheckKind, Plan};
use wavelock_sandbox::workspace::remove_all;
use wavelock_sandbox::{Access, Mount};

use super::casts;
use crate::accounts::passable_env;
use crate::attempt::{Chamber, Process, Setting};
use crate::broker::Session;
use crate::text::tail;
use crate::workshop::Workshop;
use crate::{Engine, Probe, Refusal, Wish, refuse, runtimes};

/// Runs `$INIT`, then lists the files that it made and, after an empty line, those that `$COMMANDS` covers.
const INIT_AND_LIST: &str = r#"set -e
list() { git -c core.quotePath=false ls-files "$@" | LC_ALL=C sort; }
list -o > "${TMPDIR:-/tmp}/before"; sh -c "$INIT" >&2
list -o | LC_ALL=C comm -13 "${TMPDIR:-/tmp}/before" -; echo; list -co -- ":(glob)$COMMANDS""#;

/// Where no real agent works, only the tools that some command mentions are needed.
pub(super) fn find_tools(plan: &Plan, probe: &Probe) -> Result<()> {
    let is_mentioned = |tool: &str| {
        plan.all_steps().into_iter().any(|step| {
            let own = if let Action::Command(script) = &step.action { Some(script) } else { None };
            let tests = step.checks.iter().filter_map(|check| match &check.kind {
                CheckKind::TestSuite { script, .. } => Some(script),
                _ => None,
            });
            let is_gap = |c: char| c.is_whitespace() || "|&;()`'\"".contains(c);
            own.into_iter().chain(tests).any(|script| script.code.split(is_gap).any(|word| word == tool))
        })
    };
    let is_needed = |tool: &str| !plan.is_simulated() || casts(plan).next().is_some() || is_mentioned(tool);
    let missing = plan.requirements.tools.iter().filter(|tool| probe.find(tool).is_err() && is_needed(tool));
    match missing.map(|tool| format!("`{tool}`")).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => Ok(()),
        missing => Err(refuse(
            format!("the pipeline requires {missing}, which steps do not find on PATH"),
            "install what is missing, outside the project, or take it off `requires.tools`",
        )),
    }
}

/// Returns the names of the skills that are installed. Only real agents need any.
pub(super) fn install(
    engine: &Engine,
    plan: &Plan,
    probe: &mut Probe,
    left_out: &mut Vec<String>,
) -> Result<Vec<String>> {
    let mut installed = Vec::new();
    for (name, skill) in plan.requirements.installs.iter().filter(|_| casts(plan).next().is_some()) {
        match ensure_installed(engine, name, skill, probe) {
            Ok(()) => installed.push(name.clone()),
            Err(error) if skill.is_optional => {
                let hint = &error.downcast_ref::<Refusal>().ok_or_else(|| anyhow!("{error:#}"))?.hint;
                left_out.push(format!("the optional skill `{name}` ({hint}): {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(installed)
}

fn ensure_installed(engine: &Engine, name: &str, skill: &Install, probe: &mut Probe) -> Result<()> {
    let Some(code) = &skill.check else { return Ok(()) };
    let check = || {
        let mut probe = engine.probe()?;
        probe.view.mounts.push(Mount::bind(engine.root(), engine.root(), Access::ReadOnly));
        probe.run(&["sh", "-c", r#"cd "$0" && sh -c "$1""#, &engine.root().to_string_lossy(), code])
    };
    let missing = |hint: &str| {
        refuse(format!("the skill `{name}` is not installed: {code:?} fails in the sandbox"), hint)
    };
    if check().is_ok() {
        return Ok(());
    }
    let install =
        skill.install.as_ref().ok_or_else(|| missing("install it, or give it an `install` command"))?;
    let description = format!("{install:?} is run outside the sandbox, to install the skill");
    engine.require(&Wish { name: format!("skill:{name}"), description })?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", install]).current_dir(engine.root()).env_clear().envs(passable_env(&engine.host));
    let output = command.stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let said = engine.host.secrets().mask_text(&String::from_utf8_lossy(&output.stderr));
        return Err(refuse(
            format!("cannot install the skill `{name}`: {}", tail(&said, 1000)),
            "install it yourself",
        ));
    }
    *probe = engine.probe()?;
    check()
        .map(drop)
        .map_err(|_| missing("its `install` succeeded; put the directory that it installs into on PATH"))
}

/// What the required skills' `init` commands make.
#[derive(Default)]
pub(crate) struct Additions {
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// By their paths under `.claude`.
    pub(crate) commands: BTreeMap<String, Vec<u8>>,
}

impl Additions {
    pub(super) fn make(
        workshop: &Workshop,
        names: &[String],
        setting: &Setting,
        asker: &Session,
    ) -> Result<Self> {
        let mut made = Self::default();
        let skills = names.iter().map(|name| (name, &workshop.plan.requirements.installs[name]));
        for (name, skill) in skills.filter(|(_, skill)| skill.init.is_some() || skill.commands.is_some()) {
            let glob = skill
                .commands
                .as_ref()
                .map_or(format!(".*/commands/{name}.*.md"), |glob| glob.as_str().into());
            let env =
                vec![("INIT".into(), skill.init.clone().unwrap_or_default()), ("COMMANDS".into(), glob)];
            let setting = &Setting { mounts: Vec::new(), protected: Vec::new(), env, ..setting.clone() };
            let chamber = Chamber::open(workshop, setting)?;
            let session =
                &Arc::new(Session::new(workshop.broker.clone(), setting.network.clone(), Arc::new(drop)));
            let (dir, log) = (&RelPath::default(), &workshop.files.dir().join(format!("skills/{name}.")));
            let finished =
                Process { workshop, setting, session, dir, log, stall_timeout: None, stop: &workshop.stop }
                    .run(&chamber, runtimes::shell(INIT_AND_LIST))?;
            if let Some(failure) = finished.failure {
                let message = format!("skill `{name}`, whose `init` failed: {}", failure.message);
                if !skill.is_optional {
                    bail!("this step needs the {message}");
                }
                asker.report(Activity::Notice(format!("left out: the optional {message}")));
                continue;
            }
            let mut is_command = false;
            for line in String::from_utf8_lossy(&finished.conclusion.message).lines() {
                is_command |= line.is_empty();
                let Some(content) = chamber.project_files().read(Path::new(line))? else { continue };
                match line.rsplit('/').next().filter(|_| is_command) {
                    Some(file) => made.commands.insert(format!("commands/{file}"), content),
                    None => made.files.insert(line.into(), content),
                };
            }
        }
        Ok(made)
    }

    /// Adds the files that the workspace lacks, out of git's sight, and returns them.
    pub(crate) fn lend(&self, chamber: &Chamber) -> Result<Vec<&Path>> {
        let lacks = |path: &&PathBuf| chamber.root.root().join(path).symlink_metadata().is_err();
        let lent: Vec<_> = self.files.keys().filter(lacks).map(PathBuf::as_path).collect();
        for path in &lent {
            chamber.root.place(path, &self.files[*path])?;
            fs_err::set_permissions(
                chamber.root.root().join(path),
                std::os::unix::fs::PermissionsExt::from_mode(0o755),
            )?;
            let mut excludes = fs_err::File::options()
                .append(true)
                .create(true)
                .open(chamber.git_dir.root().join("info/exclude"))?;
            writeln!(excludes, "\n/{}", path.display().to_string().replace('[', "\\["))?;
        }
        Ok(lent)
    }

    /// One that the agent has changed is its work, and stays.
    pub(crate) fn take_back(&self, chamber: &Chamber, lent: &[&Path]) -> Result<()> {
        for path in lent {
            if chamber.root.read(path).ok().flatten().as_ref() == self.files.get(*path) {
                remove_all(&chamber.root.root().join(path))?;
            }
        }
        Ok(())
    }
}
