use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use wavelock_core::budget::{Limit, Usage};
use wavelock_core::event::Start;
use wavelock_core::plan::Plan;
use wavelock_core::{Commit, Digest};
use wavelock_sandbox::workspace::Workspaces;
use wavelock_sandbox::{HostView, Stop};

use crate::accounts::{Accounts, passable_env};
use crate::attempt::Shelf;
use crate::broker::{Broker, Switchboard};
use crate::cache::Tripwires;
use crate::dependencies::{self, Dependencies};

use crate::journal::RunFiles;
use crate::kit::Outfitter;
use crate::preflight::Preparation;
use crate::registries::Registries;
use crate::remote::{Dispatcher, Uplink};
use crate::repo::Repo;
use crate::repo::plumbing::Plumbing;
use crate::repo::private::PrivateGit;
use crate::scratch::{Litter, Scratch};
use crate::spending::Wallet;
use crate::{Engine, Host, instructions};

/// What the attempts and checks of one run share on this machine.
pub(crate) struct Workshop {
    pub(crate) run: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) host: Host,

    pub(crate) outfitter: Outfitter,
    pub(crate) registries: Registries,
    /// The request as it was typed. The journal has it with secrets masked, and a resumed run only that.
    pub(crate) input: String,
    /// The commit that the run started from.
    pub(crate) origin: Commit,
    pub(crate) repo: Repo,
    pub(crate) dependencies: Dependencies,
    pub(crate) plumbing: Plumbing,
    pub(crate) private_git: PrivateGit,
    pub(crate) workspaces: Box<dyn Workspaces>,
    pub(crate) launcher: PathBuf,
    pub(crate) program: PathBuf,
    pub(crate) view: HostView,
    /// The user's environment, less every model's credential.
    pub(crate) passable_env: BTreeMap<String, String>,
    pub(crate) broker: Arc<Broker>,
    pub(crate) switchboard: Switchboard,
    pub(crate) accounts: Accounts,
    /// Absent if no agent can spend anything.
    pub(crate) wallet: Option<Arc<Wallet>>,
    pub(crate) user_limits: Vec<Limit>,
    pub(crate) files: RunFiles,
    pub(crate) stop: Stop,
    /// The instruction files as they were at the start, so that no step can rewrite them for the next.
    pub(crate) instructions: String,
    /// At the coordinator of a run on workers.
    pub(crate) dispatcher: Option<Dispatcher>,
    /// On a worker, for the order that it is carrying out.
    pub(crate) uplink: Option<Arc<Uplink>>,
    pub(crate) shelf: Shelf,
    pub(crate) litter: Litter,
    pub(crate) tripwires: Tripwires,
    pub(crate) scratch: Scratch,
}

/// What a workshop needs to know of a run's start. A rehearsal has no more than this.
pub(crate) struct Occasion<'a> {
    pub(crate) run: &'a str,
    pub(crate) input: &'a str,
    pub(crate) origin: &'a str,
    pub(crate) launch_branch: Option<&'a str>,
}

impl<'a> Occasion<'a> {
    pub(crate) fn of(Start { run, input, line, launch_branch, .. }: &'a Start) -> Self {
        Self { run, input, origin: &line.origin, launch_branch: launch_branch.as_deref() }
    }
}

impl Workshop {
    pub(crate) fn new(
        engine: &Engine,
        plan: Arc<Plan>,
        start: &Start,
        spent: Usage,
        preparation: Preparation,
    ) -> Result<Self> {
        Self::open(engine, plan, Occasion::of(start), spent, preparation)
    }

    pub(crate) fn open(
        engine: &Engine,
        plan: Arc<Plan>,
        start: Occasion,
        spent: Usage,
        preparation: Preparation,
    ) -> Result<Self> {
        let refs = engine.repo.refs_for_steps(start.launch_branch)?;
        Self::with_refs(engine, plan, start, spent, preparation, refs)
    }

    /// `refs` are the branches that steps see.
    pub(crate) fn with_refs(
        engine: &Engine,
        plan: Arc<Plan>,
        start: Occasion,
        spent: Usage,
        preparation: Preparation,
        refs: String,
    ) -> Result<Self> {
        let Preparation { mut view, mut settings, accounts, secrets, outfitter, registries } = preparation;
        let (repo, host) = (engine.repo.clone(), &engine.host);
        let tripwires = engine.tripwires()?;
        let scratch = Scratch::at(engine.scratch_dir(start.run)?)?;
        engine.drop_idle_caches();
        settings.excludes.extend(dependencies::excludes(&plan.setup).as_bytes());
        view.env.extend(dependencies::environment(engine, &plan.setup, &view));
        let plumbing = Plumbing::create(&scratch.path().join("plumbing"), &repo, &settings)?;
        let passable_env = passable_env(host);
        let workspaces = engine.workspaces(&plan.setup, &plumbing, &scratch)?;
        let dependencies = Dependencies::new(engine, &plan.setup, &view, &registries)?;
        Ok(Self {
            run: start.run.into(),
            plan,
            host: host.clone(),
            outfitter,
            registries,
            input: start.input.into(),
            origin: start.origin.into(),
            dependencies,
            private_git: PrivateGit::new(&repo, &settings, refs)?,
            workspaces,
            launcher: host.launcher.clone(),
            program: host.program.clone(),
            view,
            passable_env,
            broker: Arc::new(Broker::new(host, secrets)),
            switchboard: Switchboard::default(),
            wallet: (!accounts.is_empty()).then(|| Wallet::open(engine, spent).map(Arc::new)).transpose()?,
            accounts,
            user_limits: host.config.limits.clone(),
            files: engine.files(start.run),
            stop: Stop::new()?,
            instructions: instructions::read(&plumbing.git, start.origin)?,
            dispatcher: None,
            uplink: None,
            repo,
            plumbing,
            shelf: Shelf::default(),
            litter: Litter::default(),
            tripwires,
            scratch,
        })
    }

    /// Has the attempts and checks of a run that is for workers go to them. `errands` are with them already.
    pub(crate) fn dispatching(
        mut self,
        engine: &Engine,
        start: &Start,
        spent: Usage,
        errands: Vec<Digest>,
    ) -> Result<Self> {
        if let Some(fleet) = &start.fleet {
            // Prompts pass through the shared remote.
            self.input = self.broker.secrets.mask_text(&self.input);
            self.wallet = Some(Arc::new(Wallet::open(engine, spent)?));
            self.dispatcher = Some(Dispatcher::open(&self, fleet, start, errands)?);
        }
        Ok(self)
    }

    /// Stands for what a check sees besides its commit and the plan: ignored files and toolchains.
    pub(crate) fn furnishings(&self) -> Digest {
        self.dependencies.fingerprint()
    }
}
