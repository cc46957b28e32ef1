//! What a person can do to a run.

use std::time::Duration;

use anyhow::Result;
use wavelock_core::approval::Answer;
use wavelock_core::event::Status;
use wavelock_engine::{History, refuse_as};

use crate::Site;
use crate::routes::Asked;

/// How often, and how long apart, to look whether the process that parked a run has let go of it.
const PATIENCE: (u32, Duration) = (3000, Duration::from_millis(20));

/// How many of those turns a terminal that asks the same question has to go on itself. It may be suspended.
const PATIENCE_WITH_A_PROMPT: u32 = 250;

pub(crate) fn answer(site: &Site, asked: &Asked) -> Result<Option<String>> {
    let turn = site.answering.lock();
    let mut history = site.engine.journal()?.load(Some(&asked.run))?;
    let mut open = site.engine.dossiers(&history.run)?.into_iter();
    let Some(dossier) = open.find(|it| it.question.takes_approval() && it.digest.as_str() == asked.digest)
    else {
        return Err(refuse_as(
            "stale",
            "that page is out of date, so nothing was recorded",
            "the question has been answered or the work has changed; read it as it stands now",
        ));
    };
    let answer = match asked.answer.as_str() {
        "approve" => dossier.choose(asked.choice.as_deref(), &note(asked))?,
        "send_back" => dossier.send_back(asked.to.clone(), needed_note(asked)?)?,
        "reject" => Answer::Refuse(needed_note(asked)?),
        _ => {
            return Err(refuse_as(
                "invalid_args",
                "there is no such answer",
                "give `approve`, `send_back` or `reject`",
            ));
        }
    };
    site.engine.answer(&mut history, &dossier, answer)?;
    drop(turn);
    go_on(site, history)?;
    Ok(Some(asked.run.clone()))
}

/// Answers a question on a board. The run that has that board now may be a later one than that which asked.
pub(crate) fn reply(site: &Site, asked: &Asked) -> Result<Option<String>> {
    let (record, journal) = (site.engine.respond(&asked.id, &needed_note(asked)?)?, site.engine.journal()?);
    let mut waiting = None;
    for glance in site.index(&journal)?.runs.iter().filter(|run| run.is_open()) {
        waiting = Some(site.summary(&journal, glance)?).filter(|run| run.board == record.board).or(waiting);
    }
    let run = waiting.map(|run| run.run_id);
    run.iter().try_for_each(|run| go_on(site, journal.load(Some(run))?))?;
    Ok(run)
}

pub(crate) fn resume(site: &Site, asked: &Asked) -> Result<Option<String>> {
    let history = site.engine.journal()?.find(Some(&asked.run))?;
    (site.resume)(history.id(), Some(asked.budget.trim()).filter(|budget| !budget.is_empty()))?;
    Ok(Some(asked.run.clone()))
}

pub(crate) fn cancel(site: &Site, asked: &Asked) -> Result<Option<String>> {
    site.engine.cancel(Some(&asked.run))?;
    Ok(Some(asked.run.clone()))
}

/// A browser ends a form's lines with CRLF.
fn note(asked: &Asked) -> String {
    asked.note.trim().replace("\r\n", "\n")
}

fn needed_note(asked: &Asked) -> Result<String> {
    let missing = || refuse_as("invalid_args", "this answer needs a note", "write it, and send it again");
    Some(note(asked)).filter(|note| !note.is_empty()).ok_or_else(missing)
}

/// Sees to it that some process acts on an answer that is in the journal.
fn go_on(site: &Site, mut history: History) -> Result<()> {
    let journal = site.engine.journal()?;
    for turn in 0..PATIENCE.0 {
        let is_attended = turn < PATIENCE_WITH_A_PROMPT && site.engine.is_attended(history.id());
        let is_live = is_attended || site.engine.is_live(history.id());
        journal.catch_up(&mut history, |_, _| Ok(()))?;
        match history.run.status() {
            None | Some(Status::Waiting) if !is_live => break,
            Some(Status::Waiting) => std::thread::sleep(PATIENCE.1),
            _ => return Ok(()),
        }
    }
    match (site.resume)(history.id(), None) {
        Err(error) if !site.engine.is_live(history.id()) => {
            Err(error.context("your answer is recorded, but the run could not go on"))
        }
        _ => Ok(()),
    }
}
