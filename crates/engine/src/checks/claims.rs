//! Tests what an agent states against what it was asked for and what it did.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::claims::{Claims, Consequence, Facts, File, Measure, Objection};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::{AttemptKey, Cause, Commit, Failure, Files, Output, Pattern, RelPath};

use super::Judged;
use crate::attempt::{Chamber, Process, Resolver, Setting};
use crate::broker::{Reporter, Session};
use crate::runtimes;
use crate::text::tail;
use crate::workshop::Workshop;

const MAX_FINDINGS_BYTES: usize = 8000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ClaimsCheck {
    at: AttemptKey,
    index: usize,
    claims: Claims,
    output: Output,
    /// The agent's work, with the files that flow to it.
    setting: Setting,
    /// Where this visit began, and the files that had flowed there.
    before: (Commit, Files),
    /// The agent must have changed one of these since that commit. A simulated one need not.
    must_change: Option<(Vec<Pattern>, Commit)>,
    prompt: String,
}

impl ClaimsCheck {
    pub(super) fn new(resolver: &Resolver, index: usize, claims: &Claims) -> Result<Self> {
        let Resolver { run, node, .. } = resolver;
        let (input, output) = node.input.as_ref().zip(node.output.clone()).context("there is no work")?;
        let earlier = run.leading_to(&node.key).into_iter().filter(|other| other.key != node.key);
        let inherited = earlier.flat_map(|other| &other.output).flat_map(|output| output.files.clone());
        // Work that was sent back may need nothing more from an agent that made a change before.
        let has_worked = node.visit > 1 && node.holds.iter().all(|hold| hold.kind != HoldKind::Unproven);
        let start = if has_worked { &input.line.origin } else { &input.commit };
        let is_real = node.executor().is_some_and(|executor| !executor.is_local());
        let prompt = node.step.agent().map(|agent| resolver.text(&agent.prompt)).transpose()?;
        Ok(Self {
            at: node.at(),
            index,
            claims: claims.clone(),
            setting: Setting::new(resolver, output.work.clone(), node.step.timeout)?,
            before: (input.commit.clone(), inherited.chain(node.earlier_state.clone()).collect()),
            must_change: is_real.then(|| (node.step.policy.write.clone(), start.clone())),
            prompt: prompt.unwrap_or_default(),
            output,
        })
    }

    pub(super) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Judged> {
        let facts = self.facts(workshop)?;
        // For a replay, which judges them again.
        let dir = workshop.files.attempt_dir(&self.at);
        fs_err::create_dir_all(&dir)?;
        let saved = serde_json::to_vec(&facts)?;
        fs_err::write(
            dir.join(format!("check{}.facts.json", self.index + 1)),
            workshop.broker.secrets.mask(&saved),
        )?;
        let mut rulings = vec![self.claims.judge(&facts)];
        if let (Claims::Evaluation(evaluation), Ok(_)) = (&self.claims, &rulings[0]) {
            for (id, measure) in evaluation.measures(&facts.speech) {
                rulings.push(match self.measure(workshop, &reporter, id, measure)? {
                    Ok(output) => measure.judge(id, Ok(&output)),
                    Err(Failure { cause: Cause::Stopped, .. }) => return Ok(Verdict::Stopped.into()),
                    Err(failure) => measure.judge(id, Err(&failure.message)),
                });
            }
        }
        Ok(match rulings.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(lines) => {
                let summary = lines.join("; ").replace(char::is_control, " ");
                Judged {
                    verdict: Verdict::Passed,
                    evidence: (!summary.is_empty()).then(|| Evidence::saying(summary)),
                }
            }
            Err(objection) => self.verdict(&objection, &facts).into(),
        })
    }

    fn verdict(&self, objection: &Objection, facts: &Facts) -> Verdict {
        let reason = objection.to_string();
        match objection.consequence {
            Consequence::Retry => Verdict::Failed(reason),
            Consequence::Hold => Verdict::Doubtful(Hold { kind: HoldKind::Unproven, details: vec![reason] }),
            Consequence::Refusal => {
                let written =
                    facts.files.values().filter_map(|file| file.addition().or(file.after.as_deref()));
                let findings =
                    written.chain([&*self.output.message]).map(|text| tail(text, MAX_FINDINGS_BYTES));
                let parts: Vec<_> =
                    [reason].into_iter().chain(findings).filter(|it| !it.is_empty()).collect();
                Verdict::Refused(parts.join("\n\n"))
            }
        }
    }

    fn facts(&self, workshop: &Workshop) -> Result<Facts> {
        let (git, output) = (&workshop.plumbing.git, &self.output);
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let stored = |digest: Option<_>| digest.map(|digest| workshop.files.read(digest)).transpose();
        let paths = self.claims.paths();
        let commits = [&self.before.0, &output.work.commit];
        let names = paths.iter().flat_map(|path| commits.map(|commit| format!("{commit}:{path}")));
        let committed = if paths.is_empty() { Vec::new() } else { git.read_files(&Vec::from_iter(names))? };
        let mut committed = committed.into_iter();

        let speech = stored(output.speech.as_ref())?.filter(|speech| !speech.is_empty());
        let speech = speech.map_or_else(|| output.message.clone(), text);
        let mut facts = Facts { speech: speech.replace(self.prompt.trim(), ""), ..Facts::default() };
        for path in paths {
            let (before, after) = (committed.next().flatten(), committed.next().flatten());
            // A declared artifact is kept even where git ignores it.
            let written = output.artifacts.values().find(|it| it.written && it.path.as_ref() == Some(path));
            let kept = self.setting.files.get(path).or(written.map(|artifact| &artifact.digest));
            // State is never committed, so a copy of it that git tracks is only what the run began with.
            let file = File {
                before: stored(self.before.1.get(path))?.or(before).map(text),
                after: stored(kept)?.or(after).map(text),
                is_written: written.is_some(),
            };
            facts.files.insert(path.clone(), file);
        }
        if let (Claims::Work(_), Some((owned, start))) = (&self.claims, &self.must_change) {
            let is_owned = Pattern::matcher(owned)?;
            facts.is_idle = facts.files.values().all(|file| file.before == file.after)
                && output.files.keys().all(|path| wavelock_core::flows(path.as_ref()))
                && !git.edits(start, &output.work.commit)?.keys().any(|path| is_owned(path));
        }
        Ok(facts)
    }

    /// What the command prints in a fresh sandbox, or why it failed.
    fn measure(
        &self,
        workshop: &Workshop,
        reporter: &Reporter,
        id: &str,
        measure: &Measure,
    ) -> Result<Result<String, Failure>> {
        let setting = &Setting { files: Files::new(), ..self.setting.clone() };
        let name = format!("check{}.{id}.", self.index + 1);
        let dir = workshop.files.attempt_dir(&self.at);
        let session =
            &Arc::new(Session::new(workshop.broker.clone(), setting.network.clone(), reporter.clone()));
        let (root, log) = (&RelPath::default(), &dir.join(&name));
        let process =
            Process { workshop, setting, session, dir: root, log, stall_timeout: None, stop: &workshop.stop };
        let finished = process.run(&Chamber::open(workshop, setting)?, runtimes::shell(&measure.command))?;
        let printed =
            workshop.broker.secrets.mask_text(&String::from_utf8_lossy(&finished.conclusion.message));
        Ok(finished.failure.map_or(Ok(printed), Err))
    }
}
