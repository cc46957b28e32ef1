use std::path::PathBuf;

use anyhow::Result;
use wavelock_core::event::Start;
use wavelock_sandbox::workspace::{Pool, Workspaces};
use wavelock_sandbox::{HostView, Stop};

use crate::broker::Broker;
use crate::journal::RunFiles;
use crate::repo::plumbing::Plumbing;
use crate::repo::private::PrivateGit;
use crate::repo::{Repo, Settings};
use crate::scratch::Scratch;
use crate::{Engine, instructions};

/// What the attempts and checks of one run share on this machine.
pub(crate) struct Workshop {
    pub(crate) run: String,
    pub(crate) repo: Repo,
    pub(crate) plumbing: Plumbing,
    pub(crate) private_git: PrivateGit,
    pub(crate) workspaces: Box<dyn Workspaces>,
    pub(crate) launcher: PathBuf,
    pub(crate) view: HostView,
    pub(crate) broker: Broker,
    pub(crate) files: RunFiles,
    pub(crate) stop: Stop,
    /// The instruction files as they were at the start, so that no step can rewrite them for the next.
    pub(crate) instructions: String,
    pub(crate) scratch: Scratch,
}

impl Workshop {
    pub(crate) fn new(engine: &Engine, start: &Start, settings: &Settings, view: HostView) -> Result<Self> {
        let repo = engine.repo.clone();
        let scratch = Scratch::at(engine.scratch_dir(&start.run)?)?;
        let plumbing = Plumbing::create(&scratch.path().join("plumbing"), &repo, settings)?;
        Ok(Self {
            run: start.run.clone(),
            private_git: PrivateGit::new(
                &repo,
                settings,
                repo.refs_for_steps(start.launch_branch.as_deref())?,
            )?,
            workspaces: Box::new(Pool::new(engine.cache_dir()?.join("pool"), Box::new(plumbing.clone()))),
            launcher: engine.host.launcher.clone(),
            view,
            broker: Broker::new(&engine.host.env)?,
            files: engine.files(&start.run),
            stop: Stop::new()?,
            instructions: instructions::read(&plumbing.git, &start.line.origin)?,
            repo,
            plumbing,
            scratch,
        })
    }
}
