//! The package registries that the user's own tools are set to use.

mod cargo;
mod catalog;
mod go;
mod npm;
mod python;
mod registry;
mod survey;
mod trust;
mod yarn;

use std::sync::Arc;

use anyhow::Result;
use wavelock_core::plan::Plan;
use wavelock_sandbox::Mount;

pub(crate) use self::catalog::Catalog;
pub(crate) use self::registry::place_of;
use self::survey::{Findings, Survey};
use crate::broker::{Authority, Depot, Dialler};
use crate::{Engine, Wish};

#[derive(Default)]
pub(crate) struct Registries {
    /// The user's settings without their logins, for the tools in a step.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: Vec<(String, String)>,
    secrets: Vec<(String, String)>,
    catalog: Option<Arc<Catalog>>,
}

impl Registries {
    pub(crate) fn open(engine: &Engine, plan: &Plan) -> Result<Self> {
        let mut found = find(engine, plan)?;
        if found.registries.is_empty() && found.download_hosts.is_empty() {
            return Ok(Self::default());
        }
        for registry in &mut found.registries {
            let Some(wish) = registry.wish() else { continue };
            if registry.needs_consent() {
                engine.require(&wish)?;
            }
            registry.is_trusted |= engine.is_allowed(&wish)?;
        }
        let authority = Authority::new()?;
        let trusted = trust::share(&engine.host.env, &authority, &mut found)?;
        let Findings { registries, download_hosts, mounts, env, secrets, mut proxies, .. } = found;
        proxies.extend(engine.host.env.clone());
        let memory = engine.cache_dir()?.join("download-hosts.json");
        let catalog =
            Catalog::new(registries, download_hosts, memory, authority, Dialler::new(&proxies), trusted);
        Ok(Self { mounts, env, secrets, catalog: Some(Arc::new(catalog)) })
    }

    /// The logins that were read, by name.
    pub(crate) fn secrets(&self) -> Vec<(String, String)> {
        self.secrets.clone()
    }

    pub(crate) fn depot(&self) -> Option<Arc<Depot>> {
        self.catalog.clone().map(|catalog| Arc::new(Depot::new(catalog)))
    }
}

impl Engine {
    /// Each address that the plan's steps may download packages from, and why.
    pub fn registries(&self, plan: &Plan) -> Result<Vec<(String, String)>> {
        let found = find(self, plan)?;
        let registries = found.registries.iter().map(|registry| {
            let source = registry.named_by.as_deref().unwrap_or("your package manager");
            let login = registry.login.as_ref().map(|login| format!(", with {}", login.source));
            (registry.url.to_string(), format!("{source}{}", login.unwrap_or_default()))
        });
        Ok(registries
            .chain(found.download_hosts.iter().map(|host| (host.clone(), "a lockfile".into())))
            .collect())
    }
}

pub(crate) fn wishes(engine: &Engine, plan: &Plan) -> Result<Vec<Wish>> {
    Ok(find(engine, plan)?.registries.iter().filter_map(|registry| registry.wish()).collect())
}

fn find(engine: &Engine, plan: &Plan) -> Result<Findings> {
    let mut found = Findings::default();
    if plan.setup.command.is_some() {
        let survey = Survey::new(engine)?;
        for ecosystem in [npm::find, python::find, cargo::find, go::find] {
            ecosystem(&survey, &mut found)?;
        }
        found.download_hosts = survey.hosts_in_lockfiles();
    }
    Ok(found)
}
