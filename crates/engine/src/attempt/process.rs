//! Runs one confined process in a chamber, and says how it ended.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::{Cause, Failure, RelPath};
use wavelock_sandbox::{Access, Confined, Ending, Jail, Mount, Stop};

use super::chamber::{Chamber, below};
use super::disk::Disk;
use super::spec::Setting;
use super::watch::Watch;
use crate::broker::{self, Outlets, Session, hook};
use crate::runtimes::{Conclusion, Invocation};
use crate::services::Bookings;
use crate::workshop::Workshop;

#[derive(Default)]
pub(crate) struct Finished {
    pub(crate) conclusion: Conclusion,
    pub(crate) failure: Option<Failure>,
    /// The part of the conclusion's usage that the broker has reported.
    pub(crate) metered: Usage,
    /// It wrote more than it may, so none of that is to be kept.
    pub(crate) is_oversized: bool,
}

pub(crate) struct Process<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) setting: &'a Setting,
    pub(crate) session: &'a Arc<Session>,
    /// Relative to the workspace.
    pub(crate) dir: &'a RelPath,
    /// Output goes to this path, with `stdout` or `stderr` appended.
    pub(crate) log: &'a Path,
    pub(crate) stall_timeout: Option<Duration>,
    pub(crate) stop: &'a Stop,
}

impl Process<'_> {
    pub(crate) fn run(&self, chamber: &Chamber, invocation: Invocation) -> Result<Finished> {
        let Self { workshop, setting, session, .. } = *self;
        let services = Bookings::new(&workshop.plan.services, &workshop.passable_env, self.stop)?;
        let only_reads = session.gate.as_ref().is_some_and(|gate| gate.policy.write.is_empty());
        if !only_reads && !session.may_need_no_service {
            services.open(session);
        }
        if let Some(fault) = session.fault() {
            return Ok(Finished { failure: Some(fault.clone()), ..Finished::default() });
        }
        let registries = &workshop.registries;
        session.connect(Outlets { depot: registries.depot(), services: services.0.clone() });
        let resources = workshop.host.config.resources;
        let mut disk = Disk::new(&chamber.mounts, resources.disk_mib);
        let mut mounts =
            [&registries.mounts[..], &chamber.mounts, &session.supply.mounts, &invocation.files].concat();
        let lasting = mounts.extract_if(.., |mount| self.is_lasting(mount));
        let shared: Vec<_> = workshop.view.mounts.iter().cloned().chain(lasting).collect();
        let jail = Jail {
            level: workshop.host.sandbox,
            mounts,
            cwd: below(&workshop.repo.root, self.dir),
            command: invocation.command,
            env: [registries.env.clone(), self.environment(), session.supply.env.clone(), invocation.env]
                .concat(),
            stdin: invocation.stdin.into_bytes(),
            ports: [broker::PORT]
                .into_iter()
                .chain(session.local_ports().into_iter().map(|(_, port)| port))
                .collect(),
            max_processes: resources.processes,
            max_memory_mib: resources.memory_mib,
        };
        let mut confined = Confined::spawn_on(&workshop.launcher, &shared, &jail)?;
        session.set_places(confined.places());
        disk.watch(confined.scratch());
        let line = workshop.switchboard.serve(session, std::mem::take(&mut confined.listeners))?;
        workshop.litter.sweep();
        let mut watch = Watch::new(self, invocation.reader, disk);
        let ending = confined.supervise(setting.timeout, self.stop, &mut watch)?;
        drop(line);
        drop(services);

        let is_oversized = watch.has_written_too_much()?;
        let (conclusion, tails) = watch.finish()?;
        if ending == Ending::Terminated && session.fault().is_none() {
            session.report(Activity::Notice("stopped the agent, which stayed after its final event".into()));
        }
        let explained =
            |cause, reason: String| Some(Failure::new(cause, [vec![reason], tails].concat().join("\n")));
        let failure = match (ending, session.fault(), &conclusion.error) {
            (Ending::Stopped, ..) => Some(Failure::new(Cause::Stopped, "stopped")),
            (_, Some(fault), _) => Some(fault.clone()),
            (Ending::TimedOut, ..) => {
                explained(Cause::Timeout, format!("timed out after {:?}", setting.timeout))
            }
            // With no fault, we ended it only for lingering after its final event.
            (Ending::Exited(0) | Ending::Terminated, _, None) => None,
            (Ending::Exited(1), _, None) if conclusion.has_recovered => None,
            (Ending::Exited(0) | Ending::Terminated, _, Some(error)) => {
                explained(Cause::Process, error.clone())
            }
            (Ending::Exited(code), _, None) => explained(Cause::Process, format!("exited with code {code}")),
            (Ending::Exited(code), _, Some(error)) => {
                explained(Cause::Process, format!("exited with code {code}: {error}"))
            }
        };
        Ok(Finished {
            conclusion,
            failure,
            is_oversized,
            metered: session
                .purse
                .as_ref()
                .map(|purse| Usage { millis: 0, ..purse.spent() })
                .unwrap_or_default(),
        })
    }

    /// Whether the next jail is likely to have the very same, so that it can be mounted there ahead.
    fn is_lasting(&self, mount: &Mount) -> bool {
        let Workshop { host, program, repo, .. } = self.workshop;
        host.sandbox.has_mounts()
            && match mount {
                Mount::Bind { source, target, access: Access::ReadOnly } => {
                    target.starts_with("/run/wave")
                        && (source == program
                            || *source == repo.objects()
                            || *source == crate::board::views_dir(self.workshop))
                }
                Mount::Link { target, to } => {
                    to.starts_with(broker::PROGRAMS) && !target.starts_with(&repo.root)
                }
                _ => false,
            }
    }

    /// Of two values for one name, the later stands.
    fn environment(&self) -> Vec<(String, String)> {
        let Self { workshop, setting, .. } = *self;
        let own_loopback = "localhost,127.0.0.1,::1";
        let proxies = [("HTTP_PROXY", broker::URL), ("HTTPS_PROXY", broker::URL), ("NO_PROXY", own_loopback)];
        let proxies = proxies
            .into_iter()
            .flat_map(|(name, value)| [name.into(), name.to_lowercase()].map(|name| (name, value.into())));
        let fixed = [
            (hook::ADDRESS_VARIABLE.into(), format!("127.0.0.1:{}", broker::PORT)),
            // Compiled Python files would otherwise count as changes wherever a project does not ignore them.
            ("PYTHONDONTWRITEBYTECODE".into(), "1".into()),
        ];
        let has_programs =
            self.session.supply.mounts.iter().any(|mount| mount.target().starts_with(broker::PROGRAMS));
        let search_path = workshop
            .view
            .env
            .iter()
            .filter(|(name, _)| has_programs && name == "PATH")
            .map(|(name, dirs)| (name.clone(), format!("{}:{dirs}", broker::PROGRAMS)));
        let passed = setting
            .passed_env
            .iter()
            .filter_map(|name| Some((name.clone(), workshop.passable_env.get(name)?.clone())));
        let of_services = workshop.plan.services.iter().flat_map(|service| &service.env);
        let paths = setting
            .path_env
            .iter()
            .map(|(name, path)| (name.clone(), workshop.repo.root.join(path).display().to_string()));
        passed
            .chain(workshop.view.env.iter().chain(of_services).chain(&setting.env).cloned())
            .chain(paths)
            .chain(proxies)
            .chain(fixed)
            .chain(search_path)
            .collect()
    }
}
