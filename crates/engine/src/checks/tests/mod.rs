//! Runs a project's tests.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::plan::CheckKind;
use wavelock_core::{AttemptKey, Cause, RelPath};

use super::Judged;
use crate::attempt::{Chamber, Process, Resolver, Setting};
use crate::broker::{Reporter, Session};
use crate::runtimes;
use crate::workshop::Workshop;

/// Work that runs alongside an attempt, so that its checks need not wait for it.
pub(crate) type Preparation = Box<dyn FnOnce(&Workshop) + Send>;

pub(crate) fn prepare(_: &Resolver, _: Reporter) -> Vec<Preparation> {
    Vec::new()
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TestCheck {
    at: AttemptKey,
    index: usize,
    setting: Setting,
    code: String,
    dir: RelPath,
}

impl TestCheck {
    pub(super) fn new(resolver: &Resolver, index: usize) -> Result<Self> {
        let output = resolver.node.output.as_ref().context("there is no work to check")?;
        let CheckKind::TestSuite { script, dir, timeout, .. } = &resolver.node.step.checks[index].kind else {
            bail!("this check is not supported yet")
        };
        let mut setting = Setting::new(resolver, output.work.clone(), *timeout)?;
        setting.env = resolver.variables(script)?;
        // No flowing file is committed, so code that needed a stray one would pass here and nowhere else.
        let outputs = resolver.run.steps().flat_map(|node| &node.output);
        let declared =
            outputs.flat_map(|output| output.artifacts.values()).flat_map(|artifact| &artifact.path);
        let known: BTreeSet<_> =
            declared.chain(resolver.node.step.inputs.iter().flat_map(|input| &input.paths)).collect();
        setting.files.retain(|path, _| known.contains(path) || script.code.contains(path.as_str()));
        Ok(Self { at: resolver.node.at(), index, setting, code: script.code.clone(), dir: dir.clone() })
    }

    pub(super) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Judged> {
        let Self { at, index, setting, code, dir } = self;
        let chamber = Chamber::open(workshop, setting)?;
        let log = workshop.files.attempt_dir(at).join(format!("check{}.", index + 1));
        let session = &Arc::new(Session::new(workshop.broker.clone(), setting.network.clone(), reporter));
        let process = Process { workshop, setting, session, dir, log: &log, stall_timeout: None };
        Ok(Judged::from(match process.run(&chamber, runtimes::shell(code))?.failure {
            None => Verdict::Passed,
            Some(failure) if failure.cause == Cause::Stopped => Verdict::Stopped,
            Some(failure) => Verdict::Failed(format!("`{}` {}", code.trim(), failure.message)),
        }))
    }
}
