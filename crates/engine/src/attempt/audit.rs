//! The diff test once more, at the coordinator, on what a worker says that an attempt has made.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use wavelock_core::{Output, Work, WriteRules, flows};
use wavelock_sandbox::workspace::{Change, ChangeKind};

use super::{Attempt, Commits, Ended, conflict};
use crate::dependencies::package_files;
use crate::forge::{Footing, is_commit_id};
use crate::repo::agent_commits::Quarantine;
use crate::repo::parcels::Parcels;
use crate::scratch::Scratch;
use crate::workshop::Workshop;

impl Attempt {
    /// Takes the commits into the repository if they pass. The line and the holds are worked out here.
    pub(crate) fn audit(
        &self,
        workshop: &Workshop,
        parcels: &Parcels,
        footing: &Footing,
        ended: &mut Ended,
    ) -> Result<()> {
        let Some(output) = &mut ended.output else {
            return ended.failure.as_ref().map(drop).context("it has neither work nor a failure");
        };
        self.audit_files(workshop, output)?;
        let (Workshop { repo, plumbing, .. }, start) = (workshop, &self.setting.work);
        let Work { commit: tip, renamed, .. } = output.work.clone();
        ensure!(is_commit_id(&tip), "it names no commit");
        let mut work = footing.base(&parcels.git, start, &tip)?;
        // The engine has seen it on the forge, but may not have fetched it.
        parcels.import(std::slice::from_ref(&work.commit), &start.commit)?;
        let attempt = &self.starting_from(work.clone());

        (output.holds, output.links) = (Vec::new(), Vec::new());
        if tip != work.commit {
            let paths = parcels.git.edits(&work.commit, &tip)?.into_keys();
            let changes: Vec<_> = paths.map(|path| Change { path, kind: ChangeKind::Touched }).collect();
            let packages = package_files(&plumbing.git, &work.commit, &changes)?;
            let rules_of = |policy| {
                WriteRules::new(policy, &self.setting.protected, self.artifact_paths())
                    .map(|rules| rules.knowing(&packages))
            };
            let exceptions = std::mem::take(&mut ended.exceptions).within(&self.policy);
            let widened = exceptions.widen(&self.policy);
            let (rules, own) = (rules_of(&widened)?, rules_of(&self.policy)?);
            let staging = Scratch::new_in(workshop.scratch.path())?;
            let pack = parcels.git.pack(&format!("{tip}\n^{}\n", work.commit), true).bytes()?;
            let held = Quarantine::of_pack(&pack, staging.path(), repo, plumbing)?;
            Commits { workshop, attempt, root: &repo.root }.admit(&held, &tip, &rules)?;
            output.holds =
                exceptions.holds(workshop, attempt, &tip, |path| self.setting.judge(path, &own))?;
        }
        if tip != start.commit {
            repo.pin(&workshop.run, &tip)?;
        }
        if let Some(name) = renamed.filter(|name| *name != work.line.name)
            && attempt.may_take(workshop, &name, work.line != start.line)?
        {
            work.renamed = Some(name);
        }
        let unresolved = plumbing.git.left_open(&start.commit, &tip, &self.conflicts)?;
        output.work = Work { commit: tip, ..work };
        ended.failure = ended.failure.take().or_else(|| conflict(unresolved));
        Ok(())
    }

    /// These files are put into later workspaces, those of checks too.
    fn audit_files(&self, workshop: &Workshop, output: &Output) -> Result<()> {
        let is_handed_on = |path: &Path| flows(path) || self.policy.is_state(path);
        let stray = output.files.keys().find(|path| !is_handed_on(path.as_ref()));
        ensure!(stray.is_none(), "{stray:?} is not a file that a step hands on");
        for (name, artifact) in &output.artifacts {
            let is_declared =
                self.artifacts.iter().any(|own| (&own.name, &own.path) == (name, &artifact.path));
            ensure!(is_declared, "the step has no artifact `{name}`");
        }
        let artifacts = output.artifacts.values().map(|artifact| &artifact.digest);
        let files = output.files.values().chain(output.subjects.values());
        for digest in files.chain(artifacts).chain(&output.answer).chain(&output.speech) {
            let is_stored = is_commit_id(digest.as_str()) && workshop.files.blob(digest).is_file();
            ensure!(is_stored, "a file that it names did not come with it");
        }
        Ok(())
    }
}
