//! Answering a run's questions, by command or on the terminal.

use anyhow::Result;
use wavelock_core::approval::{Answer, Question};
use wavelock_engine::{Dossier, Engine, History, refuse};

use crate::context::Context;
use crate::live::show_dossier;
use crate::terminal::{ask, forget_typing, note, read_line};

/// How much of the patch the prompt shows. `wave diff` has the rest.
const PATCH_LINES: usize = 400;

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

/// Puts the first open question to the person at the terminal. Returns whether they answered.
pub(crate) fn prompt(context: &Context, engine: &Engine, history: &mut History) -> Result<bool> {
    let Some(dossier) =
        engine.dossiers(&history.run)?.into_iter().find(|dossier| dossier.question.takes_approval())
    else {
        return Ok(false);
    };
    let patch = engine.patch(&dossier.work.line.origin, &dossier.work.commit)?;
    let patch = String::from_utf8_lossy(&patch);
    let rest = patch.lines().nth(PATCH_LINES).map(|_| "… `wave diff` shows the rest.");
    if context.is_live() {
        // What was typed during the run was not echoed, and came before the question.
        forget_typing();
    }
    show_dossier(context, &Vec::from_iter(patch.lines().take(PATCH_LINES).chain(rest)), &dossier.evidence);
    dossier.choices.iter().for_each(|choice| note(format!("  {}: {}", choice.key, choice.label)));

    let is_gate_with_choices = dossier.question == Question::Gate && !dossier.choices.is_empty();
    let mut answers: Vec<_> = dossier.choices.iter().map(|choice| choice.key.as_str()).collect();
    answers.extend((!is_gate_with_choices).then_some("approve"));
    answers.extend(dossier.makers.first().map(|_| "send back").into_iter().chain(["reject", "later"]));
    let Some(typed) = ask("Your answer", &answers) else { return Ok(false) };
    let answer = match (dossier.choices.iter().find(|choice| choice.key == typed), typed.as_str()) {
        (Some(choice), _) => read_line("A note, if any:").map(|note| choice.answer(&note)),
        (None, "approve") => Some(Answer::Approve { note: String::new() }),
        (None, "send back") => {
            read_line("What should change?").map(|note| dossier.send_back(None, note)).transpose()?
        }
        (None, "reject") => read_line("Why? This ends the run for good.").map(Answer::Refuse),
        _ => None,
    };
    answer.map_or(Ok(false), |answer| engine.answer(history, &dossier, answer).map(|()| true))
}
