//! An agent's skills, slash commands and MCP servers, and what a run needs installed.

mod commands;
mod dirs;
mod mcp;
mod outfit;
mod requires;
pub(crate) mod skills;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow, ensure};
use wavelock_core::Policy;
use wavelock_core::event::Activity;
use wavelock_core::kit::{Kit, McpServer};
use wavelock_core::plan::{Executor, Plan, Runtime};

pub(crate) use self::mcp::url_of;
pub(crate) use self::outfit::Outfit;
pub(crate) use self::requires::Additions;
use crate::attempt::Setting;
use crate::broker::Session;
use crate::instructions::Nested;
use crate::threads::locked;
use crate::workshop::Workshop;
use crate::{Engine, Probe, Wish, refuse, runtimes};

/// What a run's agents share of their kit.
pub(crate) struct Outfitter {
    user_servers: BTreeMap<String, McpServer>,
    /// All that the user was asked about before the run.
    agreed: Vec<Wish>,
    /// The required skills that are installed.
    installed: Vec<String>,
    /// Emptied when it has been said.
    left_out: Mutex<Vec<String>>,
    additions: OnceLock<Result<Additions>>,
    nested: OnceLock<Result<Arc<Nested>>>,
}

impl Outfitter {
    /// Refuses a plan that needs what is not installed.
    pub(crate) fn open(engine: &Engine, plan: &Plan, probe: &mut Probe) -> Result<Self> {
        let shared = &plan.requirements.shared;
        let (mut user_servers, mut unnamed) = (BTreeMap::new(), shared.servers.clone());
        let mut left_out = shared.left_out.clone();
        for (kit, executor) in casts(plan) {
            for (name, server) in mcp::named_by(kit, executor) {
                unnamed.remove(name);
                server.map(|server| mcp::require_no_secret(name, server)).transpose()?;
                if server.is_none() && !user_servers.contains_key(name) {
                    user_servers.insert(name.to_string(), mcp::of_user(engine, name)?);
                }
                let server = server.unwrap_or_else(|| &user_servers[name]);
                mcp::Definition::expand(name, server, &engine.host, engine.root())?;
            }
            if matches!(executor.runtime, Runtime::Command { .. }) && !kit.hooks.is_empty() {
                let message = format!(
                    "`{}` does not report its tool calls, so its persona's `hooks` cannot run",
                    executor.program()
                );
                return Err(refuse(message, "use claude, codex, opencode or gemini, or remove the hooks"));
            }
            dirs::outside(&engine.host, engine.root(), executor)?;
            left_out.extend(runtimes::vet(executor, &engine.host)?);
        }
        left_out.extend(unnamed.iter().map(|name| {
            format!("the MCP server `{name}` (add `mcp: [{name}]` to a persona or a step, or `claude.mcp_config: .mcp.json` to a wave's agent)")
        }));
        let installed = requires::install(engine, plan, probe, &mut left_out)?;
        requires::find_tools(plan, probe)?;
        let left_out = Mutex::new(left_out.into_iter().collect::<BTreeSet<_>>().into_iter().collect());
        Ok(Self {
            user_servers,
            agreed: wishes(engine, plan),
            installed,
            left_out,
            additions: OnceLock::new(),
            nested: OnceLock::new(),
        })
    }

    /// Only the first agent to start has anything to say.
    pub(crate) fn say_what_is_left_out(&self, session: &Session) {
        let left_out = std::mem::take(&mut *locked(&self.left_out));
        left_out.iter().for_each(|what| session.report(Activity::Notice(format!("left out: {what}"))));
    }

    /// Starts the servers that an agent names, and gives it a desk at which to call them under `policy`.
    pub(crate) fn connect(
        &self,
        workshop: &Workshop,
        kit: &Kit,
        executor: &Executor,
        policy: &Policy,
        session: &mut Session,
    ) -> Result<()> {
        let named = mcp::named_by(kit, executor);
        for (name, server) in &named {
            ensure!(
                self.agreed.contains(&mcp::wish(name, *server)),
                "this agent cannot be given the MCP server `{name}`"
            );
        }
        let named = named.into_iter();
        let named: Vec<_> =
            named.map(|(name, server)| (name, server.unwrap_or_else(|| &self.user_servers[name]))).collect();
        if !named.is_empty() {
            session.supply.desks.push(Box::new(mcp::Exchange::open(workshop, &named, policy.clone())?));
        }
        Ok(())
    }

    /// What the required skills add to a workspace. The first agent to ask has them made, in its own setting.
    pub(crate) fn additions(
        &self,
        workshop: &Workshop,
        setting: &Setting,
        session: &Session,
    ) -> Result<&Additions> {
        let made =
            self.additions.get_or_init(|| Additions::make(workshop, &self.installed, setting, session));
        made.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// An index of the run's starting commit lists its files much sooner than its trees do.
    pub(crate) fn find_nested_in(&self, Workshop { plumbing, origin, .. }: &Workshop, index: &Path) {
        self.nested
            .get_or_init(|| Ok(Arc::new(Nested::among(&plumbing.git, origin, &plumbing.names_in(index)?))));
    }

    pub(crate) fn nested_instructions(&self, workshop: &Workshop) -> Result<Arc<Nested>> {
        let found =
            self.nested.get_or_init(|| Nested::find(&workshop.plumbing.git, &workshop.origin).map(Arc::new));
        found.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }
}

/// What the plan's kits ask of the host.
pub(crate) fn wishes(engine: &Engine, plan: &Plan) -> Vec<Wish> {
    let mut wishes = BTreeSet::new();
    for (kit, executor) in casts(plan) {
        // What cannot be used is refused when the run is prepared, which says more than a question would.
        let is_usable = |(name, server): &(&str, Option<&McpServer>)| match server {
            Some(server) => mcp::require_no_secret(name, server).is_ok(),
            None => mcp::of_user(engine, name).is_ok(),
        };
        let servers = mcp::named_by(kit, executor).into_iter().filter(is_usable);
        wishes.extend(servers.map(|(name, server)| mcp::wish(name, server)));
        wishes.extend(dirs::outside(&engine.host, engine.root(), executor).iter().flatten().map(dirs::wish));
    }
    wishes.into_iter().collect()
}

/// Every kit of the plan, with each agent program that may get it.
fn casts(plan: &Plan) -> impl Iterator<Item = (&Kit, &Executor)> {
    let steps = plan.all_steps().into_iter();
    let agents =
        steps.flat_map(|step| step.agent().into_iter().chain(step.reviews().map(|review| &review.agent)));
    let agents = agents.chain(plan.judges().map(|judge| &judge.agent));
    let casts = agents.flat_map(|agent| agent.executors.iter().map(|executor| (&agent.kit, executor)));
    casts.filter(|(_, executor)| !executor.is_local())
}
