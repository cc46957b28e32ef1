//! Runs one of the project's commands in a chamber, outside any step, and notes what it was refused.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use wavelock_core::{Cause, Destination, RelPath, Work};

use super::Obstacle;
use crate::attempt::{Chamber, Process, Setting};
use crate::broker::{Reporter, Session};
use crate::runtimes;
use crate::scratch::Scratch;
use crate::workshop::Workshop;

pub(super) fn setting(work: Work, network: Vec<Destination>, timeout: Duration) -> Setting {
    Setting {
        work,
        network,
        timeout,
        mounts: Vec::new(),
        files: Default::default(),
        dirs: Vec::new(),
        protected: Vec::new(),
        env: Vec::new(),
        path_env: Vec::new(),
        passed_env: Vec::new(),
    }
}

pub(super) struct Errand<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) setting: &'a Setting,
    pub(super) chamber: &'a Chamber,
    pub(super) is_install: bool,
}

pub(super) struct Outcome {
    /// With the end of the output.
    pub(super) failure: Option<String>,
    pub(super) refusals: BTreeSet<Obstacle>,
}

impl Errand<'_> {
    pub(super) fn run(&self, code: &str, reporter: &Reporter) -> Result<Outcome> {
        let Self { workshop, setting, chamber, is_install } = *self;
        let (note, refusals) = Obstacle::noting(reporter.clone());
        let mut session = Session::new(workshop.broker.clone(), setting.network.clone(), note);
        session.may_need_no_service = is_install;
        let session = &Arc::new(session);
        let logs = Scratch::new_in(workshop.scratch.path())?;
        let (dir, log) = (&RelPath::default(), &logs.path().join(""));
        let process =
            Process { workshop, setting, session, dir, log, stall_timeout: None, stop: &workshop.stop };
        let failure = process.run(chamber, runtimes::shell(code))?.failure;
        if failure.as_ref().is_some_and(|failure| failure.cause == Cause::Stopped) {
            bail!("stopped");
        }

        Ok(Outcome { failure: failure.map(|failure| failure.message), refusals: refusals() })
    }
}
