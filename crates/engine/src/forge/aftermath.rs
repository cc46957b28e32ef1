//! What follows a run's results: the records of what it pushed, and the writes that a person released.

use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail};
use wavelock_core::event::Activity;
use wavelock_core::forge::{Act, Addition, Deed, Write};
use wavelock_core::{AttemptKey, Run, Work};

use super::api::Api;
use super::branch::{Target, pushes};
use super::effect::{self, Effect};
use super::remote::Remote;
use super::words::Words;
use super::writes::Writes;
use crate::contact::Contact;
use crate::journal::History;
use crate::repo::Repo;
use crate::workshop::Workshop;

/// Doing it again after a crash or a failure repeats nothing.
pub(crate) fn after_publishing(
    workshop: &Workshop,
    history: &History,
    results: &[Work],
    contact: &Contact,
) -> Result<()> {
    let run = &history.run;
    // Records first, so that a merge takes them along.
    for result in results {
        if let Some((at, branch)) = pushed_as(&workshop.repo, run, result)? {
            send_record(&Writes { workshop, contact, at }, run, result, branch)?;
        }
    }
    for (at, deed) in run.deeds() {
        let (Deed::Queued(write), Some(node)) = (deed, run.node(&at.key)) else { continue };
        let writes = Writes { workshop, contact, at };
        // Work that was sent back has been done anew, and what was asked for it no longer stands.
        if at.visit == node.visit
            && node.is_completed()
            && node.holds[..node.released].contains(&writes.hold(write)?)
        {
            release(&writes, write)?;
        }
    }
    Ok(())
}

/// The branch to which a part of this result has been pushed.
pub(super) fn pushed_as<'r>(
    repo: &Repo,
    run: &'r Run,
    result: &Work,
) -> Result<Option<(&'r AttemptKey, &'r str)>> {
    for (at, branch, work) in pushes(run).into_iter().rev() {
        if work.line.name == result.line.name
            || work.has_changes()
                && work.line.origin == result.line.origin
                && repo.git.is_ancestor(&work.commit, &result.commit)?
        {
            return Ok(Some((at, branch)));
        }
    }
    Ok(None)
}

fn send_record(writes: &Writes, run: &Run, result: &Work, branch: &str) -> Result<()> {
    let (Workshop { repo, plumbing, host, .. }, never) = (writes.workshop, AtomicBool::new(false));
    let leave = |why: &str| {
        let notice = format!("forge: the record stays on the local branch {}: {why}", result.branch());
        writes.contact.reporter(writes.at)(Activity::Notice(notice));
        Ok(())
    };
    let remote = Remote::open(repo, host, &never)?;
    let refs = remote.refs()?;
    let Some(theirs) = refs.branch(branch) else {
        return leave(&format!("`{branch}` is gone from the remote"));
    };
    let mut commit = repo.branch_tip(result.branch())?.context("the result has no branch")?;
    remote.fetch(std::slice::from_ref(theirs))?;
    if repo.git.is_ancestor(&commit, theirs)? {
        return Ok(());
    } else if !repo.git.is_ancestor(theirs, &commit)? {
        // Only the record may be merged in: anything more would make a tree that no check has seen.
        let merged =
            plumbing.git.merge(theirs, &commit, &format!("Merge the record of run {}\n", run.start().run))?;
        if !repo.git.is_ancestor(&result.commit, theirs)? || !merged.conflicts.is_empty() {
            return leave(&format!("`{branch}` has moved on the remote"));
        }
        commit = merged.commit;
    }
    let (target, work) =
        (Target { repo, run, remote: &remote, refs: &refs, branch }, Work { commit, ..result.clone() });
    if let Err(refusal) = target.admit(&work, || Ok(Vec::new())) {
        return leave(&format!("{refusal:#}"));
    }
    target.send(&work, |deed| writes.journal(deed))
}

/// A run whose merge or release fails has failed. A lesser write must not keep the result from landing for ever.
fn release(writes: &Writes, write: &Write) -> Result<()> {
    let (workshop, run) = (writes.workshop, writes.contact.run()?);
    let api = Api::open(&workshop.host, workshop.plan.forge.as_ref()).map_err(super::with_hint)?;
    let notice =
        |text: String| writes.contact.reporter(writes.at)(Activity::Notice(format!("forge: {text}")));
    let is_open = || anyhow::Ok(write.adds == Some(Addition::Pull) && writes.find(&api, write)?.is_some());
    if writes.outcome(&api, &run, write)?.is_some() || is_open()? {
        return Ok(());
    }
    if write.adds.is_none() && matches!(writes.latest(&run, write), Some(Deed::Begun(_))) {
        notice(format!(
            "`{}` was interrupted and is not repeated; see on the forge whether it took effect",
            write.summary
        ));
        return Ok(());
    }
    let answer = writes.carry_out(&api, write)?;
    let failure =
        workshop.broker.secrets.mask_text(&format!("`{}` failed: {}", write.summary, answer.stderr.trim()));
    let effect = effect::of(&Words::read(api.forge.kind.cli(), &writes.order(write)?.args)?, &api.forge)?;
    match writes.deeds(&run).any(|deed| matches!(deed, Deed::Failed(_)) && deed.write() == Some(write)) {
        _ if answer.code == 0 => {}
        _ if matches!(effect, Effect::Write(_, Act::Grave, _)) => {
            bail!("{failure}\nResuming tries it again.")
        }
        true => notice(failure),
        false => bail!("{failure}\nResuming tries it once more, and completes the run either way."),
    }
    Ok(())
}
