//! `wave land --pr`: offers a run's result as a pull request, and leaves the user's checkout alone.

use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use wavelock_core::event::{Activity, Event, Status};
use wavelock_core::forge::{Addition, Deed, Write};
use wavelock_core::{Commit, Run, Work};

use super::aftermath::pushed_as;
use super::api::Api;
use super::branch::{Target, given_pulls};
use super::remote::Remote;
use crate::journal::History;
use crate::text::head;
use crate::{Engine, refuse};

/// The forges refuse a body of over 64 KiB.
const MAX_PART_BYTES: usize = 25_000;

#[derive(serde::Serialize)]
pub struct Proposal {
    pub url: String,
    pub branch: String,
    pub commit: Commit,
    pub already_open: bool,
}

impl Engine {
    pub fn propose(&self, history: &mut History) -> Result<Proposal> {
        let _lock = self.lock(history.id())?;
        let mut journal = self.journal()?;
        journal.catch_up(history, |_, _| Ok(()))?;
        let (run, repo) = (&history.run.clone(), &self.repo);
        let Some(result) = run.results().last().filter(|_| run.status() == Some(Status::Completed)) else {
            let message = format!("run {} has no checked result to propose", history.id());
            return Err(refuse(message, "`wave status` shows how it stands"));
        };
        if run.start().simulated {
            return Err(refuse("a simulated run's work is never sent to a forge", "run it without `--mock`"));
        }
        let forge = run.plan().forge.clone().filter(|forge| !forge.host.is_empty());
        let (api, never) = (Api::open(&self.host, forge.or(self.forge()?).as_ref())?, AtomicBool::new(false));
        let remote = Remote::open(repo, &self.host, &never)?;
        let (refs, work) =
            (remote.refs()?, Work { commit: self.commit_to_propose(run, result)?, ..result.clone() });

        let given = if work.line.is_fetched {
            given_pulls(&api, std::slice::from_ref(&run.start().input))?
        } else {
            Vec::new()
        };
        let answered = given.iter().find(|pull| refs.branch(&pull.head) == Some(&work.line.origin));
        let pushed = pushed_as(repo, run, result)?.map(|(_, branch)| branch);
        let branch = pushed.or(answered.map(|pull| &*pull.head)).unwrap_or(work.branch());
        let at = run.steps().last().context("the run has no step")?.at();
        let mut record = |deed| {
            journal.record(history, Event::Activity { at: at.clone(), activity: Activity::Forge(deed) })
        };
        let theirs = refs.branch(branch);
        theirs.map(|tip| remote.fetch(std::slice::from_ref(tip))).transpose()?;
        if !theirs.map_or(Ok(false), |tip| repo.git.is_ancestor(&work.commit, tip))? {
            let target = Target { repo, run, remote: &remote, refs: &refs, branch };
            let by_hand = format!("push {} yourself, under a name of your choice", work.branch());
            target.admit(&work, || Ok(given.clone())).map_err(|error| refuse(error.to_string(), by_hand))?;
            target.send(&work, &mut record)?;
        }

        let proposal = |url, already_open| Proposal {
            url,
            branch: branch.into(),
            commit: work.commit.clone(),
            already_open,
        };
        if let Some(pull) = api.pull_from(branch)? {
            return Ok(proposal(pull.url, true));
        }
        let launched =
            run.start().launch_branch.as_ref().filter(|name| *name != branch && refs.branch(name).is_some());
        let base = launched.or(refs.default.as_ref()).context("the remote has no default branch")?;
        let body = self.host.secrets().mask_text(&description(run));
        let order = self.files(&run.start().run).store(body.as_bytes())?;
        let write = Write { order, summary: "wave land --pr".into(), adds: Some(Addition::Pull) };
        record(Deed::Begun(write.clone()))?;
        let pull = api.open_pull(branch, base, &title(run), &body)?;
        record(Deed::Done(write, pull.url.clone()))?;
        Ok(proposal(pull.url, false))
    }

    /// The result with its record, and without the uncommitted work that the run started from.
    fn commit_to_propose(&self, run: &Run, result: &Work) -> Result<Commit> {
        let (repo, start) = (&self.repo, run.start());
        let tip = self.notary().published_tip(&start.run, result)?;
        if start.uncommitted() != Some(&result.line.origin) {
            return Ok(tip);
        } else if let Some(earlier) = repo.pinned(&start.run, "proposal")? {
            return Ok(earlier);
        }
        let git = repo.settings(&self.host.env)?.sign(&repo.git);
        let moved = git.replay(&result.line.origin, &tip, &start.head, &title(run))?;
        if !moved.conflicts.is_empty() {
            let message =
                format!("the result builds on your uncommitted work in {}", moved.conflicts.join(", "));
            return Err(refuse(message, "commit that work, `wave land`, and push the branch yourself"));
        }
        repo.pin_as(&start.run, "proposal", &moved.commit)?;
        Ok(moved.commit)
    }
}

fn title(run: &Run) -> String {
    let first = run.start().input.lines().map(str::trim).find(|line| !line.is_empty());
    head(&first.unwrap_or(&run.start().pipeline).replace(char::is_control, " "), 120)
}

fn description(run: &Run) -> String {
    let mut evidence = Vec::new();
    for node in run.steps() {
        for (kind, result, found) in node.check_results() {
            let learned = found.map(|found| format!(": {}", found.summary)).unwrap_or_default();
            let outcome = if result == "failed" { "DID NOT PASS" } else { result };
            evidence.push(format!("{}: {kind} {outcome}{learned}", node.key));
        }
    }
    if evidence.is_empty() {
        evidence.push("No check has run.".into());
    }
    for node in run.held() {
        evidence.extend(
            node.holds[..node.released]
                .iter()
                .map(|hold| format!("{}: released {}", node.key, hold.kind.title())),
        );
    }
    let by_people = run.approvals().filter(|approval| !approval.witness.automatic);
    evidence.extend(
        by_people.map(|approval| format!("{}: approved by {}", approval.at.key, approval.witness.by)),
    );
    let start = run.start();
    format!(
        "## Request\n\n{}\n\n## Evidence\n\n{}\n\nWavelock ran these checks itself, in run `{}`. The branch holds the \
         signed record, which `wave verify` checks.\n",
        fenced(&format!("{}\n\nAsked by {}", start.input, start.requester)),
        fenced(&evidence.join("\n")),
        start.run
    )
}

/// In a fence that it cannot close, text mentions nobody and gives the forge no orders.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", head(text, MAX_PART_BYTES))
}
