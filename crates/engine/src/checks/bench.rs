//! Runs the process of a check or a hook.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use wavelock_core::{AttemptKey, Cause, Failure, RelPath};
use wavelock_sandbox::Stop;

use crate::attempt::{Chamber, Process, Setting};
use crate::broker::{Reporter, Session};
use crate::runtimes::Invocation;
use crate::workshop::Workshop;

/// Ends a check from any depth when the run is stopped.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub(crate) struct Stopped;

/// Where a check runs, and where its output goes.
pub(crate) struct Bench<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) reporter: Reporter,
    /// The start of each log file's path.
    pub(crate) log: PathBuf,
    pub(crate) stop: &'a Stop,
    /// Otherwise a service starts only if it is called.
    pub(crate) runs_tests: bool,
}

impl<'a> Bench<'a> {
    pub(crate) fn for_check(
        workshop: &'a Workshop,
        reporter: Reporter,
        at: &AttemptKey,
        index: usize,
    ) -> Self {
        let log = workshop.files.attempt_dir(at).join(format!("check{}.", index + 1));
        Self { workshop, reporter, log, stop: &workshop.stop, runs_tests: true }
    }

    /// Returns why the process failed, if it did, and all that it printed, masked.
    pub(crate) fn run(
        &self,
        chamber: &Chamber,
        setting: &Setting,
        dir: &RelPath,
        label: &str,
        invocation: Invocation,
    ) -> Result<(Option<Failure>, String)> {
        let workshop = self.workshop;
        let log = format!("{}{label}", self.log.display());
        let streams = ["stdout", "stderr"].map(|stream| PathBuf::from(format!("{log}{stream}")));
        // An interrupted check may have left some.
        streams.iter().try_for_each(|stream| wavelock_sandbox::workspace::remove_all(stream))?;
        let mut session =
            Session::new(workshop.broker.clone(), setting.network.clone(), self.reporter.clone());
        session.may_need_no_service = !self.runs_tests;
        let session = &Arc::new(session);
        let process = Process {
            workshop,
            setting,
            session,
            dir,
            log: log.as_ref(),
            stall_timeout: None,
            stop: self.stop,
        };
        let failure = process.run(chamber, invocation)?.failure;
        if failure.as_ref().is_some_and(|failure| failure.cause == Cause::Stopped) {
            return Err(Stopped.into());
        }
        let output = streams.map(|stream| std::fs::read(stream).unwrap_or_default()).join(&b'\n');
        Ok((failure, String::from_utf8_lossy(&output).into()))
    }
}
