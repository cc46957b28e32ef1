//! Finds out, before anything runs, whether this machine can enforce and carry out a plan.

mod apparmor;
mod remedy;

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use wavelock_core::event::Payer;
use wavelock_core::plan::{Executor, Plan, Runtime, Workspace};
use wavelock_core::secrets::Secrets;
use wavelock_sandbox::{
    Access, Confined, Ending, HostView, Jail, LaunchError, Level, Mount, Stop, Stream, Watcher, trial,
};

pub use self::apparmor::AppArmorProfile;
use crate::accounts::Accounts;
use crate::kit::Outfitter;
use crate::refusal::refuse;
use crate::registries::Registries;
use crate::repo::Settings;
use crate::runtimes::{OUR_PROGRAM, TESTED};
use crate::threads::together;
use crate::{Engine, Host};

/// A sandbox with no workspace, for trying things in.
pub struct Probe {
    host: Host,
    pub(crate) view: HostView,
}

impl Probe {
    /// `project` and `private` are kept out of sight, as they would be in a step.
    pub fn new(host: &Host, project: &Path, private: &[PathBuf]) -> Self {
        Self { host: host.clone(), view: HostView::discover(&host.env, project, private) }
    }

    /// Sees a write and a connection refused, each beside one that is allowed.
    pub fn try_walls(&self) -> Result<()> {
        const GIVEN: &str = "/run/wave/given";
        let file = tempfile::NamedTempFile::new_in(crate::private_dir(self.host.cache.clone())?)?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let outside = listener.local_addr()?;
        let mounts = vec![
            Mount::bind(fs_err::canonicalize(file.path())?, GIVEN, Access::ReadOnly),
            Mount::bind(&self.host.program, OUR_PROGRAM, Access::ReadOnly),
        ];
        let port = outside.port() ^ 1;
        let command =
            [OUR_PROGRAM, trial::ARGUMENT, GIVEN, &format!("127.0.0.1:{port}"), &outside.to_string()];
        match self.run_in(Jail { mounts, ports: vec![port], ..Jail::default() }, &command)? {
            faults if faults.is_empty() => Ok(()),
            faults => Err(refuse(
                format!("the sandbox does not hold: {}", faults.replace('\n', "; ")),
                "nothing is run until it does; please report this, with what `uname -a` prints",
            )),
        }
    }

    /// The version of an agent's program, as it answers inside a sandbox.
    pub fn version_of(&self, program: &str) -> Result<String> {
        self.find(program)?;
        self.run(&[program, "--version"])
    }

    pub fn find(&self, program: &str) -> Result<()> {
        // A relative path is a file of the project, which only the workspace has.
        if program.contains('/') && !program.starts_with('/') || self.view.find_program(program).is_some() {
            return Ok(());
        }
        let package = TESTED
            .iter()
            .find(|tested| tested.program == program)
            .map(|tested| format!(" with `npm install -g {}`", tested.package));
        Err(refuse(
            format!(
                "`{program}` is not on PATH, or only where steps may not look: in the project, or beside it or HOME"
            ),
            format!("install it{}, or try the pipeline with `--mock`", package.unwrap_or_default()),
        ))
    }

    pub(crate) fn run(&self, command: &[&str]) -> Result<String> {
        self.run_in(Jail::default(), command)
    }

    fn run_in(&self, jail: Jail, command: &[&str]) -> Result<String> {
        struct Text(Vec<u8>);
        impl Watcher for Text {
            fn output(&mut self, _: Stream, bytes: &[u8]) -> io::Result<()> {
                self.0.extend(bytes.iter().take(4096usize.saturating_sub(self.0.len())));
                Ok(())
            }
        }
        let jail = Jail {
            level: self.host.sandbox,
            cwd: "/tmp".into(),
            command: command.iter().map(|word| word.to_string()).collect(),
            env: self.view.env.clone(),
            ..jail
        };
        let confined = Confined::spawn_on(&self.host.launcher, &self.view.mounts, &jail).map_err(
            |error| match error {
                LaunchError::Unavailable(_) => {
                    // The kernel reports its limit on namespaces as it would a full disk.
                    let full = "namespaces: No space left on device (os error 28)";
                    let message = error.to_string().replace(full, "namespaces: no more are allowed");
                    refuse(message, remedy::remedy(&self.host))
                }
                _ => error.into(),
            },
        )?;
        let mut text = Text(Vec::new());
        let ending = confined.supervise(Duration::from_secs(30), &Stop::new()?, &mut text)?;
        let text = String::from_utf8_lossy(&text.0).trim().to_string();
        if ending != Ending::Exited(0) {
            bail!("`{}` fails in the sandbox ({ending:?}): {text}", command[0]);
        }
        Ok(text)
    }
}

/// Landlock cannot take back a right below the directory that has it.
fn require_enforceable(plan: &Plan, level: Level) -> Result<()> {
    if level != Level::Reduced {
        return Ok(());
    }
    for step in plan.all_steps() {
        let Workspace::Mounts(mounts) = &step.workspace else { continue };
        let mut writable = mounts.iter().filter(|mount| mount.writable);
        let nested = writable.find_map(|outer| {
            let inner =
                mounts.iter().find(|inner| !inner.writable && inner.target.below(&outer.target).is_some())?;
            Some((&inner.target, &outer.target))
        });
        if let Some((inner, outer)) = nested {
            return Err(refuse(
                format!(
                    "the reduced sandbox cannot keep `{inner}` read-only inside the writable `{outer}`, in step `{}`",
                    step.id
                ),
                "limit the step with `write` instead, or run it with `--sandbox full`",
            ));
        }
    }
    Ok(())
}

/// What a run needs from the machine and the user, all found to be in order.
pub(crate) struct Preparation {
    pub(crate) view: HostView,
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) secrets: Secrets,

    pub(crate) outfitter: Outfitter,
    pub(crate) registries: Registries,
}

impl Engine {
    pub fn probe(&self) -> Result<Probe> {
        self.cache_dir()?;
        let ours = [&self.host.cache, &self.host.state].into_iter().filter_map(|dir| dir.canonicalize().ok());
        Ok(Probe::new(
            &self.host,
            &self.repo.root,
            &ours.chain([self.repo.common_dir.clone()]).collect::<Vec<_>>(),
        ))
    }

    /// A run keeps the walls that its journal and its record state.
    pub(crate) fn require_level(&self, started_with: &str) -> Result<()> {
        let now = self.host.sandbox;
        if started_with == now.to_string() {
            return Ok(());
        }
        let choice = if started_with == Level::Reduced.to_string() { "reduced" } else { "full" };
        Err(refuse(
            format!("this run began with the sandbox `{started_with}`, and would go on with `{now}`"),
            format!("add `--sandbox {choice}`, or start a new run"),
        ))
    }

    /// Who would pay for an executor, and whether its calls are billed one by one. Nobody is asked.
    pub fn payers_for(&self, executor: &Executor) -> Result<(Vec<Payer>, bool)> {
        let silent = Self { host: Host { ask: None, ..self.host.clone() }, repo: self.repo.clone() };
        let accounts = Accounts::resolve(&silent, [executor].into_iter(), &[])?;
        Ok((accounts.payers(), accounts.seat(executor).is_metered()))
    }

    /// `earlier` is who paid before a resume.
    pub(crate) fn prepare_for(&self, plan: &Plan, earlier: &[Payer]) -> Result<Preparation> {
        Ok(self.prepare_beside(plan, earlier, |_| Ok(()))?.0)
    }

    /// The same, while another thread does `meanwhile`.
    pub(crate) fn prepare_beside<T: Send>(
        &self,
        plan: &Plan,
        earlier: &[Payer],
        meanwhile: impl FnOnce(&Settings) -> Result<T> + Send,
    ) -> Result<(Preparation, T)> {
        let beside = || {
            let settings = self.repo.settings(&self.host.env)?;
            meanwhile(&settings).map(|done| (settings, done))
        };
        let own = || {
            let try_walls = || self.probe().and_then(|probe| probe.try_walls().map(|()| probe));
            let (probe, git) = together(try_walls, || crate::git_version(&self.host));
            let mut probe = git.and(probe)?;
            require_enforceable(plan, self.host.sandbox)?;
            let real = plan.executors().filter(|executor| !matches!(executor.runtime, Runtime::Local(_)));
            real.map(Executor::program)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .try_for_each(|program| probe.find(program))?;
            self.require_consent(plan)?;
            let accounts = Accounts::resolve(self, plan.executors(), earlier)?;
            plan.all_steps()
                .into_iter()
                .filter_map(|step| step.agent())
                .try_for_each(|agent| accounts.check_fallbacks(&agent.executors))?;
            let registries = Registries::open(self, plan)?;
            let outfitter = Outfitter::open(self, plan, &mut probe)?;
            let secrets = self.host.secrets().and(registries.secrets()).and(self.deploy_secrets(plan));
            anyhow::Ok((outfitter, secrets, registries, probe.view, accounts))
        };
        let (own, beside) = together(own, beside);
        let ((outfitter, secrets, registries, view, accounts), (settings, done)) = (own?, beside?);
        Ok((Preparation { outfitter, secrets, registries, view, accounts, settings }, done))
    }
}
