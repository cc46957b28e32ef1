//! What the gates `pr_merge` and `ci_pass` see on the forge.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde_json::Value;
use wavelock_core::forge::{Forge, Kind, Watch, Watched};
use wavelock_core::{Cause, Failure};

use super::api::{Api, Hiccup, escaped};
use super::{branch, detect, reference};
use crate::attempt::Resolver;
use crate::workshop::Workshop;

/// How the three forges say that a run is not over, and that it did not go wrong.
const UNDER_WAY: [&str; 9] = [
    "",
    "created",
    "waiting_for_resource",
    "preparing",
    "pending",
    "running",
    "scheduled",
    "manual",
    "canceling",
];
const PASSED: [&str; 3] = ["success", "neutral", "skipped"];

/// A gate's watch, with its templates filled in.
pub(crate) struct Lookout {
    forge: Option<Forge>,
    subject: Subject,
}

enum Subject {
    Merge(u64),
    Ci(String),
}

/// Nothing while the matter is still open.
type Sight = Option<Result<(), String>>;

impl Lookout {
    pub(crate) fn new(resolver: &Resolver, watch: &Watch) -> Result<Self> {
        let text = |template| anyhow::Ok(resolver.text(template)?.trim().to_string());
        let mut forge = resolver.run.plan().forge.clone();
        if let Some((forge, name)) = forge.as_mut().zip(watch.repo.as_ref().map(text).transpose()?) {
            let parts = name.split_once('/').filter(|_| detect::is_plain(&name) && !name.contains(".."));
            let (owner, repo) =
                parts.with_context(|| format!("the gate's `repo` must be OWNER/NAME, not {name:?}"))?;
            (forge.owner, forge.repo) = (owner.into(), repo.into());
        }
        let subject = match &watch.subject {
            Watched::Merge(given) => {
                let given = text(given)?;
                let number = reference::number(&given, &forge.clone().unwrap_or_default());
                Subject::Merge(
                    number.with_context(|| format!("`pr_number` must be a number, not {given:?}"))?,
                )
            }
            Watched::Ci(Some(branch)) => Subject::Ci(text(branch)?),
            Watched::Ci(None) => {
                let pushed = branch::pushes(resolver.run).last().map(|(_, branch, _)| branch.to_string());
                let branch = pushed.or(resolver.run.start().launch_branch.clone());
                Subject::Ci(
                    branch
                        .context("no branch is checked out or has been pushed: give the gate a `branch`")?,
                )
            }
        };
        Ok(Self { forge, subject })
    }

    /// Looks once. Nothing while the matter is still open, or the forge cannot answer just now.
    pub(crate) fn look(&self, workshop: &Workshop) -> Result<Option<Result<(), Failure>>> {
        let api = Api::open(&workshop.host, self.forge.as_ref()).map_err(super::with_hint)?;
        let sight = match &self.subject {
            Subject::Merge(number) => merge(&api, *number),
            Subject::Ci(branch) => ci(&api, branch),
        };
        let sight = sight.or_else(|error| if error.is::<Hiccup>() { Ok(None) } else { Err(error) })?;
        Ok(sight.map(|result| result.map_err(|reason| Failure::new(Cause::Process, reason))))
    }
}

fn merge(api: &Api, number: u64) -> Result<Sight> {
    let pull = api.pull(number)?;
    let closed = || format!("{} was closed without being merged", pull.url);
    Ok((!pull.is_open).then(|| pull.is_merged.then_some(()).ok_or_else(closed)))
}

/// Only runs on the branch's tip count: an older commit's pass says nothing about it.
fn ci(api: &Api, branch: &str) -> Result<Sight> {
    let (place, name) = (if api.is_gitlab() { "/repository" } else { "" }, escaped(branch));
    let commit = api.get(&format!("{place}/branches/{name}"))?["commit"].take();
    let tip = commit["sha"].as_str().or(commit["id"].as_str()).context("the forge named no commit")?;
    let results: Vec<Value> = match api.forge.kind {
        Kind::GitHub => {
            let runs = api.get(&format!("/actions/runs?branch={name}&head_sha={tip}&per_page=100"))?;
            let mut seen = HashSet::new();
            let runs = runs["workflow_runs"].as_array().into_iter().flatten();
            runs.filter(|run| seen.insert(run["workflow_id"].as_u64()))
                .map(|run| run["conclusion"].clone())
                .collect()
        }
        Kind::GitLab => vec![api.get(&format!("/pipelines?sha={tip}"))?[0]["status"].clone()],
        _ => vec![api.get(&format!("/commits/{tip}/status"))?["state"].clone()],
    };
    let results: Vec<_> = results.iter().map(|result| result.as_str().unwrap_or_default()).collect();
    if let Some(bad) = results.iter().find(|result| !UNDER_WAY.contains(result) && !PASSED.contains(result)) {
        return Ok(Some(Err(format!("CI on {branch} at {tip:.12} ended as `{bad}`"))));
    }
    Ok((!results.is_empty() && results.iter().all(|result| PASSED.contains(result))).then_some(Ok(())))
}
