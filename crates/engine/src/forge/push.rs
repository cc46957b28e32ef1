//! A step's `git push`: what it must pass before the engine sends it on.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use wavelock_core::approval::HoldKind;
use wavelock_core::event::{Event, Outcome, Verdict};
use wavelock_core::forge::{Kind, Resource};
use wavelock_core::plan::{Action, CheckKind, OnCheckFailure};
use wavelock_core::{Node, Output, Phase, Policy, Run, Value, Work, WriteRules};

use super::branch::{Target, given_pulls};
use super::clerk::Clerk;
use super::footing::Footing;
use super::remote::is_commit_id;
use super::wire::Answer;
use crate::attempt::{Attempt, Commits, Resolver};
use crate::checks::{Check, Judged};
use crate::repo::agent_commits::Quarantine;
use crate::scratch::Scratch;
use crate::workshop::Workshop;

const LATER: &str = "finish without pushing, and say so; `wave land --pr` can publish the result afterwards";

impl Clerk<'_> {
    pub(super) fn push(&mut self, commit: &str, target: &str, pack: &[u8]) -> Result<Answer> {
        let (workshop, attempt, run) = (self.workshop, self.attempt, self.writes.contact.run()?);
        let branch = target
            .strip_prefix("refs/heads/")
            .context("a step may push a branch, but no tag or other ref")?;
        ensure!(is_commit_id(commit), "a step may not delete a branch");
        ensure!(
            attempt.forge.may_push(),
            "pushing needs `pulls:write` in the persona's `token_scopes`; {LATER}"
        );
        ensure!(
            attempt.setting.mounts.is_empty(),
            "a step with `workspace.mount` has no branch to push; {LATER}"
        );
        ensure!(
            !workshop.broker.secrets.is_added(b"", branch.as_bytes()),
            "the branch's name holds a secret"
        );
        self.refuse_early(&run)?;

        let mut work = self.footing.accept(workshop, attempt, self.root, commit, pack)?;
        if run.start().simulated {
            return Ok(self.note(&format!("the run is simulated, so `{branch}` was not pushed")));
        }
        let remote = self.remote()?;
        let target =
            Target { repo: &workshop.repo, run: &run, remote: &remote, refs: &remote.refs()?, branch };
        let has_api = !matches!(self.forge.kind, Kind::Bitbucket | Kind::Unknown);
        target.admit(&work, || {
            if has_api { given_pulls(self.api()?, &self.requests(&run)?) } else { Ok(Vec::new()) }
        })?;
        work.renamed = (branch != work.line.name).then(|| branch.into());
        self.test(run.clone(), &work)?;
        // Another step may have raised a hold while the tests ran.
        self.refuse_early(&self.writes.contact.run()?)?;
        target.send(&work, |deed| self.writes.journal(deed))?;
        self.footing.pushed = Some(work);
        Ok(Answer::default())
    }

    /// The run's request, and those of the pipelines that it has called on the way to this step.
    fn requests(&self, run: &Run) -> Result<Vec<String>> {
        let node = run.node(&self.attempt.at.key).context("the step is not in the run")?;
        let input = |node| Resolver { run, node, workshop: self.workshop }.value(&Value::Input);
        [node].into_iter().chain(run.ancestors(node)).map(input).collect()
    }

    /// Nothing is published ahead of a person who has yet to be asked.
    fn refuse_early(&self, run: &Run) -> Result<()> {
        let holds =
            |node: &&Node| node.holds[node.released..].iter().any(|hold| hold.kind != HoldKind::Forge);
        if let Some(node) = run.held().find(holds) {
            bail!("a change by the step `{}` is held for a person; {LATER}", node.key);
        }
        // A step that is meant to open a pull request may do so for a gate that follows it.
        let is_meant = |gate: &Node| {
            self.attempt.forge.creates.contains(&Resource::Pulls)
                && run.leading_to(&gate.key).iter().any(|node| node.key == self.attempt.at.key)
        };
        let is_shut = |node: &&Node| {
            // Once a sub-pipeline has begun, its own steps stand for it.
            node.step.holds(|step| matches!(&step.action, Action::Gate(gate) if !gate.auto))
                && !node.is_expanded()
                && !matches!(node.phase, Phase::Ended(Outcome::Completed | Outcome::Skipped))
        };
        match run.steps().filter(is_shut).find(|gate| !is_meant(gate)) {
            Some(gate) => bail!("the gate `{}` has not been opened; {LATER}", gate.key),
            None => Ok(()),
        }
    }

    /// Runs the step's test checks as if the attempt had ended with this work.
    fn test(&self, mut run: Run, work: &Work) -> Result<()> {
        let (workshop, at) = (self.workshop, &self.attempt.at);
        let output = Some(Output::of(work.clone()));
        run.apply(&Event::AttemptEnded { at: at.clone(), output, failure: None, usage: Default::default() });
        let mut node = run.node(&at.key).context("the step is not in the run")?.clone();
        // A quick command stands for the full one only until the work leaves this machine.
        if node
            .step
            .checks
            .iter()
            .any(|check| matches!(&check.kind, CheckKind::TestSuite { rules, .. } if rules.is_quick))
        {
            Arc::make_mut(&mut node.step).checks.extend(run.plan().final_checks.iter().cloned());
        }
        let node = &node;
        for (index, check) in node.step.checks.iter().enumerate() {
            let name = check.kind.name();
            if !matches!(check.kind, CheckKind::TestSuite { .. } | CheckKind::TestCount(_)) {
                continue;
            }
            let reporter = self.writes.contact.reporter(at);
            let Judged { verdict, .. } =
                Check::new(&Resolver { run: &run, node, workshop }, index)?.run(workshop, reporter)?;

            match verdict {
                Verdict::Doubtful(hold) => {
                    bail!("this change will be held ({}); {LATER}", hold.details.join("; "))
                }

                Verdict::Passed => {}
                Verdict::Failed(_) if check.on_failure != OnCheckFailure::Fail => {}
                Verdict::Failed(reason) => bail!("the check {name} must pass before a push: {reason}"),
                _ => bail!("the check {name} did not finish, so nothing was pushed"),
            }
        }
        Ok(())
    }
}

impl Footing {
    /// Takes the commits into the repository, if each passes the diff test with nothing to hold.
    pub(super) fn accept(
        &self,
        workshop: &Workshop,
        attempt: &Attempt,
        root: &Path,
        tip: &str,
        pack: &[u8],
    ) -> Result<Work> {
        let staging = Scratch::new_in(workshop.scratch.path())?;
        let held = Quarantine::of_pack(pack, staging.path(), &workshop.repo, &workshop.plumbing)?;
        let attempt = attempt.starting_from(self.base(&held.git, &attempt.setting.work, tip)?);
        let policy = Policy { lifted: Vec::new(), ..attempt.policy.clone() };
        let rules = WriteRules::new(&policy, &attempt.setting.protected, attempt.artifact_paths())?;
        let commits = Commits { workshop, attempt: &attempt, root };
        commits.admit(&held, tip, &rules).context("these commits cannot be pushed")?;
        Ok(Work { commit: tip.into(), ..attempt.setting.work })
    }
}
