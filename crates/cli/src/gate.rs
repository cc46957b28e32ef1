//! Answering a run's questions, by command or on the terminal.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use wavelock_core::approval::{Answer, Question};
use wavelock_core::event::Status;
use wavelock_engine::{Dossier, Driver, Engine, History, refuse};
use wavelock_views::{incident, shorten};

use crate::context::Context;
use crate::live::{TICK, show_dossier};
use crate::terminal::{ask_with, forget_typing, note, read_line_unless};

/// How much of the patch the prompt shows. `wave diff` has the rest.
const PATCH_LINES: usize = 400;
const INCIDENT_LINES: usize = 10;

/// The one open question that takes an approval, or the one at `step`.
pub(crate) fn open_question(engine: &Engine, history: &History, step: Option<&str>) -> Result<Dossier> {
    let mut open = engine.dossiers(&history.run)?;
    open.retain(|dossier| {
        dossier.question.takes_approval() && step.is_none_or(|step| dossier.at.key.to_string() == step)
    });
    let names: Vec<_> = open.iter().map(|dossier| dossier.at.key.to_string()).collect();
    match open.pop() {
        Some(only) if open.is_empty() => Ok(only),
        Some(_) => Err(refuse(
            "several steps wait for an answer",
            format!("choose one with `--step`: {}", names.join(", ")),
        )),
        None => Err(refuse(
            format!("nothing in run {} waits for an approval", history.id()),
            "`wave status` shows how it stands",
        )),
    }
}

/// Puts the first open question to the person at the terminal. Once it is answered, there or elsewhere, this gives
/// the driver that takes the run on.
pub(crate) fn prompt(context: &Context, engine: &Engine, history: &mut History) -> Result<Option<Driver>> {
    let (journal, id) = (engine.journal()?, history.id().to_string());
    let mark = journal.mark(Some(&id))?;
    journal.catch_up(history, |_, _| Ok(()))?;
    let open = engine.dossiers(&history.run)?.into_iter().find(|dossier| dossier.question.takes_approval());
    let Some(dossier) = open else { return Ok(None) };
    let _attending = engine.attend(&id)?;
    let has_moved_on = || journal.mark(Some(&id)).is_ok_and(|now| now != mark);
    show(context, engine, &dossier, &incidents(engine, &id, &dossier)?)?;
    match read_answer(&dossier, |question| read_line_unless(question, has_moved_on))? {
        Some(answer) => engine.answer(history, &dossier, answer)?,
        None if has_moved_on() => {
            // Half an answer must not reach the next question, or the shell.
            forget_typing();
            note("\nThis was taken up elsewhere.");
            while engine.is_live(&id) {
                std::thread::sleep(TICK);
            }
            journal.catch_up(history, |_, _| Ok(()))?;
            if history.run.status() != Some(Status::Waiting) {
                return Ok(None);
            }
        }
        None => return Ok(None),
    }
    engine.resume(&id, &[])
}

/// What was refused or went amiss in the steps that the question is about.
fn incidents(engine: &Engine, id: &str, dossier: &Dossier) -> Result<String> {
    let (journal, mut found) = (engine.journal()?, BTreeMap::<_, BTreeSet<_>>::new());
    let mut history = journal.find(Some(id))?;
    journal.catch_up(&mut history, |_, entry| {
        if let Some((step, kind, title, detail)) = incident(&entry.event) {
            found
                .entry((kind, step.to_string(), title))
                .or_default()
                .extend(detail.lines().map(|line| shorten(line, 200)));
        }
        Ok(())
    })?;
    let (covered, mut text) = (history.run.covered_by(&dossier.at.key, &dossier.question), String::new());
    for ((kind, step, title), details) in found {
        if covered.iter().any(|node| node.key.to_string() == step) {
            text += &format!("{} in {step}, {title}:\n", kind.to_uppercase());
            let rest = (details.len() > INCIDENT_LINES).then(|| "… `wave logs` has the rest.".into());
            text.extend(
                details.into_iter().take(INCIDENT_LINES).chain(rest).map(|line| format!("  | {line}\n")),
            );
        }
    }
    Ok(text)
}

fn show(context: &Context, engine: &Engine, dossier: &Dossier, incidents: &str) -> Result<()> {
    let mut patch = Vec::new();
    for work in dossier.works() {
        patch.extend(engine.patch(&work.line.origin, &work.commit)?);
    }
    let patch = String::from_utf8_lossy(&patch);
    let rest = patch.lines().nth(PATCH_LINES).map(|_| "… `wave diff` shows the rest.");
    if context.is_live() {
        // What was typed during the run was not echoed, and came before the question.
        forget_typing();
    }
    show_dossier(
        context,
        &Vec::from_iter(patch.lines().take(PATCH_LINES).chain(rest)),
        &format!("{incidents}{}", dossier.evidence),
    );
    dossier.choices.iter().for_each(|choice| note(format!("  {}: {}", choice.key, choice.label)));
    Ok(())
}

fn read_answer(dossier: &Dossier, read_line: impl Fn(&str) -> Option<String>) -> Result<Option<Answer>> {
    let is_gate_with_choices = dossier.question == Question::Gate && !dossier.choices.is_empty();
    let mut answers: Vec<_> = dossier.choices.iter().map(|choice| choice.key.as_str()).collect();
    answers.extend((!is_gate_with_choices).then_some("approve"));
    answers.extend(dossier.makers.first().map(|_| "send back").into_iter().chain(["reject", "later"]));
    let Some(typed) = ask_with(&read_line, "Your answer", &answers) else { return Ok(None) };
    Ok(match (dossier.choices.iter().find(|choice| choice.key == typed), typed.as_str()) {
        (Some(choice), _) => read_line("A note, if any:").map(|note| choice.answer(&note)),
        (None, "approve") => Some(Answer::Approve { note: String::new() }),
        (None, "send back") => {
            read_line("What should change?").map(|note| dossier.send_back(None, note)).transpose()?
        }
        (None, "reject") => read_line("Why? This ends the run for good.").map(Answer::Refuse),
        _ => None,
    })
}
