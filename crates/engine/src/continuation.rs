//! Takes a finished run further, from its branch and its base as they now stand.

use anyhow::{Context, Result};
use wavelock_core::event::{Continuation, Status};
use wavelock_core::{Commit, Line, Node, Run, Work};

use crate::records::RECORDS;
use crate::refusal::refuse;
use crate::repo::git::Git;
use crate::repo::merge::Merged;
use crate::workshop::Workshop;

/// The step that is given the note.
pub(crate) fn addressee(run: &Run, named: Option<&str>) -> Result<String> {
    let id = &run.start().run;
    if run.status() != Some(Status::Completed) || run.declined().is_some() {
        let hint = match run.status() {
            Some(Status::Waiting) => format!("`wave send-back {id} --note …` returns the work to its agent"),
            Some(Status::Completed | Status::Rejected) => "start a new run".into(),
            Some(Status::Failed) => {
                format!(
                    "`wave resume {id}` tries again; after an edit to the configuration, use `wave rerun {id}`"
                )
            }
            _ => format!("`wave resume {id}` finishes it"),
        };
        return Err(refuse(format!("run {id} has no finished result"), hint));
    }
    let makers: Vec<_> = run.makers().into_iter().map(|maker| maker.key.step.as_str()).collect();
    match (named, makers.last()) {
        (_, None) => Err(refuse(
            format!("the result of run {id} is no agent's work, or is one item's branch"),
            "start a new run",
        )),
        (Some(named), _) if !makers.contains(&named) => Err(refuse(
            format!("no agent's step `{named}` led to the result"),
            format!("the note can go to: {}", makers.join(", ")),
        )),
        (_, Some(last)) => Ok(named.unwrap_or(last).into()),
    }
}

pub(crate) fn prepare(
    workshop: &Workshop,
    run: &Run,
    by: String,
    note: &str,
    to: String,
) -> Result<Continuation> {
    let (repo, git, start) = (&workshop.repo, &workshop.plumbing.git, run.start());
    let result =
        run.results().last().or(run.last_result().and_then(Node::work)).context("the run has no result")?;
    let tip = repo
        .branch_tip(result.branch())?
        .filter(|_| !run.results().is_empty())
        .unwrap_or_else(|| result.commit.clone());
    let origin = &result.line.origin;
    let base = moved_base(workshop, run, &result.line)?;
    if !git.is_ancestor(origin, &tip)?
        && !base.as_ref().map_or(Ok(false), |base| git.is_ancestor(base, &tip))?
    {
        return Err(refuse(
            format!("{} no longer builds on the commit that the run started from", result.branch()),
            "rebase it onto your branch, or start a new run",
        ));
    }

    let message = format!("Bring run {} up to date\n", start.run);
    let is_recorded = base.as_ref().map_or(Ok(false), |base| has_record(git, base, &start.run))?;
    let Merged { commit, conflicts } = match &base {
        None => whole(&tip),
        Some(base) if git.is_ancestor(base, &tip)? => whole(&tip),
        // It was squashed or rebased into the base, so only what the branch has gained since is new.
        Some(base) if is_recorded && !git.is_ancestor(&tip, base)? => {
            let shipped = git.run(["log", "-1", "--format=%H", &tip, "--", RECORDS]).text()?;
            git.replay(&shipped, &tip, base, &message)?
        }
        // The branch holds commits that the base has since rewritten, or what was the user's uncommitted work.
        Some(base) if !git.is_ancestor(origin, base)? => git.replay(origin, &tip, base, &message)?,
        Some(base) => git.merge(&tip, base, &message)?,
    };
    repo.pin(&start.run, &commit)?;
    let had_shipped = run.landed().is_some() || is_recorded;
    let line = Line { origin: base.unwrap_or_else(|| origin.clone()), ..result.line.clone() };
    let work = Work { line, commit, renamed: result.renamed.clone() };
    Ok(Continuation { by, note: workshop.broker.secrets.mask_text(note), to, work, conflicts, had_shipped })
}

fn whole(commit: &str) -> Merged {
    Merged { commit: commit.into(), conflicts: Vec::new() }
}

/// Where the branch that the run started from is now, if this line started there too and it has moved on.
fn moved_base(workshop: &Workshop, run: &Run, line: &Line) -> Result<Option<Commit>> {
    let (git, start) = (&workshop.repo.git, run.start());
    let is_ours = |origin: &Commit| [&start.head, &start.line.origin].contains(&origin);
    if line.is_fetched || !is_ours(&run.line(&line.name).unwrap_or(&start.line).origin) {
        return Ok(None);
    }
    let was_at = if is_ours(&line.origin) { &start.head } else { &line.origin };
    let name =
        start.base.clone().or(start.launch_branch.as_ref().map(|branch| format!("refs/heads/{branch}")));
    let Some(now) = name.map(|name| git.commit_of(&name)).transpose()?.flatten() else { return Ok(None) };
    Ok(Some(now).filter(|now| now != was_at))
}

fn has_record(git: &Git, commit: &str, run: &str) -> Result<bool> {
    Ok(git.read_files(&[format!("{commit}:{RECORDS}/{run}.md")])?.pop().flatten().is_some())
}
