//! Answering a run's questions, by command or on the terminal.

use anyhow::Result;
use wavelock_core::approval::{Answer, Question};
use wavelock_engine::{Dossier, Engine, History, refuse};

use crate::terminal::{ask, note, read_line};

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

pub(crate) fn send_back(dossier: &Dossier, to: Option<String>, note: String) -> Result<Answer> {
    let to = to.or(dossier.makers.last().cloned());
    Ok(Answer::SendBack {
        to: to.ok_or_else(|| refuse("no agent made this work", "approve it or reject it"))?,
        note,
    })
}

/// Puts the first open question to the person at the terminal. Returns whether they answered.
pub(crate) fn prompt(engine: &Engine, history: &mut History) -> Result<bool> {
    let Some(dossier) =
        engine.dossiers(&history.run)?.into_iter().find(|dossier| dossier.question.takes_approval())
    else {
        return Ok(false);
    };
    let patch =
        engine.read_git(&["diff-tree", "-r", "--patch", &dossier.work.line.origin, &dossier.work.commit])?;
    let patch = String::from_utf8_lossy(&patch);
    note(format!("\n{}", patch.lines().take(PATCH_LINES).collect::<Vec<_>>().join("\n")));
    if patch.lines().nth(PATCH_LINES).is_some() {
        note("… `wave diff` shows the rest.");
    }
    note(format!("\n{}", dossier.evidence));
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
            read_line("What should change?").map(|note| send_back(&dossier, None, note)).transpose()?
        }
        (None, "reject") => read_line("Why? This ends the run for good.").map(Answer::Refuse),
        _ => None,
    };
    answer.map_or(Ok(false), |answer| engine.answer(history, &dossier, answer).map(|()| true))
}
