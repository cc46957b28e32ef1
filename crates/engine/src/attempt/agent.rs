//! What an agent's process has that a command's has not: a model, a budget and tool rules.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use serde_json::Value;
use wavelock_core::budget::{Unit, Usage};
use wavelock_core::meter::Price;
use wavelock_core::plan::{Plan, Runtime, Step};
use wavelock_core::tuning::CodexSandbox;
use wavelock_core::{Cause, Failure, Pattern, RelPath};
use wavelock_sandbox::{Access, Mount, Stop};

use super::chamber::Chamber;
use super::holds::{EXCEPTIONS, Exceptions};
use super::process::{Finished, Process};
use super::prompt;
use super::spec::{Attempt, Brief, Job};
use crate::Engine;
use crate::broker::{Gate, Reporter, Session};
use crate::instructions::{self, Guide, Nested};
use crate::kit::Outfit;
use crate::runtimes::{self, OUR_PROGRAM, UNASKED};
use crate::spending::Purse;
use crate::workshop::Workshop;

/// The attempt's purse, or why it may not start. A simulated agent has none.
pub(super) fn open_purse(workshop: &Workshop, brief: &Brief) -> Result<Option<Purse>, Failure> {
    let purse = workshop
        .wallet
        .clone()
        .zip(brief.allowance.clone())
        .map(|(wallet, allowance)| Purse::new(wallet, allowance));
    match purse.as_ref().and_then(|purse| purse.refusal(&[Unit::Microdollars, Unit::Turns, Unit::Millis])) {
        Some(failure) => Err(failure),
        None => Ok(purse),
    }
}

/// Runs an agent for its final message alone, and also returns what it took beyond its metered calls.
pub(crate) fn consult(
    workshop: &Workshop,
    attempt: &Attempt,
    reporter: Reporter,
    log: &Path,
) -> Result<(String, Option<Failure>, Usage)> {
    attempt.consult_until(workshop, reporter, log, &workshop.stop)
}

impl Attempt {
    /// The same as [`consult`], ended by `stop` and not by the run's own.
    pub(crate) fn consult_until(
        &self,
        workshop: &Workshop,
        reporter: Reporter,
        log: &Path,
        stop: &Stop,
    ) -> Result<(String, Option<Failure>, Usage)> {
        let Job::Agent(brief) = &self.job else { anyhow::bail!("only an agent can be consulted") };
        let mut session = Session::new(workshop.broker.clone(), self.setting.network.clone(), reporter);
        session.purse = match open_purse(workshop, brief) {
            Ok(purse) => purse,
            Err(failure) => return Ok((String::new(), Some(failure), Usage::default())),
        };
        let Finished { conclusion, failure, metered, .. } =
            run_until(workshop, self, brief, &Chamber::open(workshop, &self.setting)?, session, log, stop)?;
        let unmetered = brief
            .allowance
            .as_ref()
            .map(|_| conclusion.usage.combine(metered, u64::saturating_sub))
            .unwrap_or_default();
        Ok((
            workshop.broker.secrets.mask_text(&String::from_utf8_lossy(&conclusion.message)),
            failure,
            unmetered,
        ))
    }
}

/// How an agent would be started, and the files that it would be given, by name.
type Preview = (Value, BTreeMap<String, String>);

impl Engine {
    /// Gives the previews of a plan's agents. Nothing is started, fetched or asked.
    pub fn previewer(&self, plan: &Plan) -> Result<impl Fn(&Step) -> Result<Preview>> {
        let git = &self.repo.git;
        let head = git.commit_of("HEAD")?;
        let rules = head.as_ref().map(|head| instructions::read(git, head)).transpose()?.unwrap_or_default();
        let has_nested =
            head.map(|head| Nested::find(git, &head)).transpose()?.is_some_and(|it| !it.is_empty());
        Ok(move |step: &Step| {
            let agent = step.agent().context("this step has no agent")?;
            let (system, executor) =
                (prompt::system(&plan.texts[&agent.system_prompt], &rules), &agent.executors[0]);
            let mut outfit = Outfit::new(&self.host, self.root(), plan, &agent.kit, executor, &system)?;
            outfit.hears_results |= has_nested;
            runtimes::preview(&outfit, &self.seat_for(executor)?, plan, step)
        })
    }
}

/// The conclusion's usage is what counts: the larger of the broker's meter and the agent's report.
pub(super) fn run(
    workshop: &Workshop,
    attempt: &Attempt,
    brief: &Brief,
    chamber: &Chamber,
    session: Session,
    log: &Path,
) -> Result<Finished> {
    run_until(workshop, attempt, brief, chamber, session, log, &workshop.stop)
}

fn run_until(
    workshop: &Workshop,
    attempt: &Attempt,
    brief: &Brief,
    chamber: &Chamber,
    mut session: Session,
    log: &Path,
    stop: &Stop,
) -> Result<Finished> {
    let Brief { kit, executor, .. } = brief;
    let (outfitter, project) = (&workshop.outfitter, &workshop.repo.root);
    let is_real = !matches!(executor.runtime, Runtime::Local(_));
    let nested = is_real.then(|| outfitter.nested_instructions(workshop)).transpose()?;
    outfitter.say_what_is_left_out(&session);
    let additions = outfitter.additions(workshop, &attempt.setting, &session)?;
    let mut outfit = Outfit::new(&workshop.host, project, &workshop.plan, kit, executor, &brief.system)?;
    outfit.claude_files.extend(additions.commands.clone());
    outfit.hears_results |= nested.as_ref().is_some_and(|nested| !nested.is_empty());
    outfit.hooks_dir.extend(
        attempt.setting.mounts.iter().find(|mount| mount.source.is_root()).map(|mount| &mount.target),
    );
    outfit.assign(&brief.prompt)?;
    let shown = format!("{}prompt.md", log.display());
    if (&outfit.system, &outfit.prompt) != (&brief.system, &brief.prompt) && Path::new(&shown).exists() {
        fs_err::write(
            shown,
            workshop.broker.secrets.mask_text(&format!("{}\n---\n\n{}", outfit.system, outfit.prompt)),
        )?;
    }
    let policy = outfit.tool_rules(&attempt.policy);
    outfitter.connect(workshop, kit, executor, &policy, &mut session)?;

    let seat = workshop.accounts.seat(&brief.executor);
    let turns = runtimes::Turns { files: &workshop.files, step: &attempt.at.key };
    let mut invocation = runtimes::agent(&outfit, brief, &seat, &turns)?;
    if executor.tuning.codex.as_ref().is_some_and(|codex| codex.sandbox == CodexSandbox::ReadOnly) {
        // Nothing can be mounted on it later unless its place exists.
        chamber.root.create_dirs(Path::new(".git"))?;
        invocation.files.push(Mount::bind(chamber.root.root(), project, Access::ReadOnly));
    }
    let unasked = chamber.scratch.path().join("unasked");
    let exceptions = Exceptions::file_in(chamber.scratch.path());
    if !attempt.policy.write.is_empty() && !attempt.policy.write.contains(&Pattern::everything()) {
        fs_err::write(&exceptions, "")?;
        invocation.files.push(Mount::bind(&exceptions, EXCEPTIONS, Access::Writable));
    }
    if let Some((approval, nested)) = invocation.approval.zip(nested) {
        fs_err::write(&unasked, "")?;
        invocation.files.push(Mount::bind(&unasked, UNASKED, Access::Writable));
        invocation.files.push(Mount::bind(&workshop.program, OUR_PROGRAM, Access::ReadOnly));
        session.gate = Some(Gate {
            policy: policy.clone(),
            protected: attempt.setting.protected.clone(),
            artifacts: attempt.artifacts.iter().filter_map(|artifact| artifact.path.clone()).collect(),
            project: project.clone(),
            mounts: attempt.setting.mounts.clone(),
            scratch: chamber.scratch.path().into(),
            approval,
            servers: outfit.servers.iter().map(ToString::to_string).collect(),
            is_given_search: outfit.may_search(),
            guide: Guide::new(nested),
            written: chamber.written.clone(),
        });
    }
    session.upstreams = seat.upstreams;
    let session = Arc::new(session);
    let (setting, dir, stall_timeout) = (&attempt.setting, &RelPath::default(), Some(brief.stall_timeout));
    let lent = additions.lend(chamber)?;
    let Finished { mut conclusion, failure, metered, is_oversized } =
        Process { workshop, setting, session: &session, dir, log, stall_timeout, stop }
            .run(chamber, invocation)?;
    additions.take_back(chamber, &lent)?;
    conclusion.write_log(&executor.tuning, log, &workshop.broker.secrets)?;

    if let Some(purse) = &session.purse {
        let Usage { tokens_in, tokens_out, microdollars, .. } = conclusion.usage;
        if session.priced_by_user.load(Ordering::Relaxed) {
            conclusion.usage.microdollars = 0;
        } else if metered.turns == 0 && microdollars == 0 {
            let price = Price::of(seat.model.as_deref().unwrap_or_default(), &workshop.broker.prices);
            conclusion.usage.microdollars = price.microdollars(tokens_in, tokens_out);
        }
        purse.raise_to(conclusion.usage)?;
        conclusion.usage = purse.spent();
    }

    // A program that calls no model and is under no tool rule has nothing to ask about.
    let must_ask = metered.turns > 0 || wavelock_formats::tools::restricts(&policy) || !kit.hooks.is_empty();
    let went_unasked = session.gate.is_some()
        && (fs_err::metadata(&unasked)?.len() > 0 || must_ask && conclusion.tools_run > session.decisions());
    let failure = match failure {
        None if went_unasked => Some(Failure::new(
            Cause::Process,
            "the agent's hook did not reach Wavelock, so its tool calls went unchecked",
        )),
        Some(Failure { cause: Cause::Process, message }) if session.has_overflowed() => {
            // A fresh context helps only if the first call was not already too long.
            let cause = if metered.turns == 0 { Cause::Setup } else { Cause::Process };
            Some(Failure::new(
                cause,
                format!(
                    "the context is too long for the model; shorten the prompt or split the step\n{message}"
                ),
            ))
        }
        other => other,
    };
    Ok(Finished { conclusion, failure, metered, is_oversized })
}
