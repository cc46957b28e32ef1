//! What follows a wave's run, however it was started: its files are written, and a closed wave lands.

use anyhow::Result;
use serde_json::json;
use wavelock_core::event::{Outcome, Status};
use wavelock_core::{Cause, Node, Phase, RelPath, Run, StepKey};
use wavelock_engine::{Engine, History, Refusal};
use wavelock_formats::waves::{AgentLabel, Label, Role};

use super::Launcher;
use super::state::State;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{count, note};
use wavelock_views::simulated_mark;

pub(super) fn node_of<'a>(run: &'a Run, agent: &AgentLabel) -> Option<&'a Node> {
    run.node(&StepKey { path: Vec::new(), step: agent.step.clone() })
}

/// For a run that is not a wave's, this only gives the exit code.
pub(crate) fn conclude(context: &Context, engine: &Engine, mut history: History) -> Result<Exit> {
    let (status, is_simulated) = (history.run.status(), history.run.start().simulated);
    let Some(label) = Label::of(history.run.plan()).filter(|_| !history.run.is_cleaned()) else {
        return Ok(status.into());
    };
    let state = State::of(engine, &label);
    for agent in &label.agents {
        write_views(&state, &label, agent, &history)?;
    }
    let board = engine.board(history.run.board(), history.run.plan().board.clone())?;
    Launcher::write_board(engine, &label, board.views(Some(&history.run))?)?;
    if status != Some(Status::Completed) {
        let is_refused = |agent: &AgentLabel| node_of(&history.run, agent).is_some_and(was_refused);
        let by_reviewer = label.agents.iter().any(|agent| agent.role == Role::ContQa && is_refused(agent));
        return Ok(if by_reviewer && status == Some(Status::Failed) {
            Exit::Rejected
        } else {
            status.into()
        });
    }

    let sequel =
        |history: &History| write_uncommitted(&state, history).and_then(|()| engine.deliver(&history.run));
    let landing = match label.commits {
        _ if history.run.results().is_empty() => Ok(None),
        true => engine.land_as_one(&mut history, &label.commit_message, &sequel).map(Some),
        false => engine.land_files(&mut history, &sequel).map(Some),
    };
    if let Some(Refusal { message, hint, .. }) = landing.as_ref().err().and_then(|error| error.downcast_ref())
    {
        let id = history.id();
        note(format!(
            "error: wave {} closed, but {message}\nhint: {hint}; `wave resume {id}` tries again",
            label.wave
        ));
        return Ok(Exit::Failed);
    }
    let landing = landing?;
    if landing.as_ref().is_none_or(|landing| landing.already_landed) {
        sequel(&history)?;
    }
    let mut progress = state.progress(label.state_file.as_deref())?;
    progress.close(label.wave, is_simulated);
    state.save(&progress, label.state_file.as_deref())?;

    let data = json!({"type": "wave_closed", "lane": label.lane, "wave": label.wave, "run_id": history.id(),
        "simulated": is_simulated, "landing": landing});
    context.answer(data, || {
        let result = match &landing {
            None => "it changed no files".into(),
            Some(landing) if landing.already_landed => "it has landed before".into(),
            Some(landing) if label.commits => {
                format!("{} committed as {:.12}", count(landing.files.len(), "file"), landing.commit)
            }
            Some(landing) => {
                format!("{} and its record are in your working tree", count(landing.files.len(), "file"))
            }
        };
        let caveat = match &landing {
            Some(landing) if landing.merge_tested => {
                "\nYour files had changed meanwhile, and the tests pass with those changes."
            }
            Some(landing) if landing.merged => {
                "\nYour files had changed meanwhile, and the checks ran without those changes."
            }
            Some(landing) if landing.leaves_uncommitted => {
                "\nIt was checked with your uncommitted work in place; commit that too if the wave needs it."
            }
            _ => "",
        };
        format!("Wave {} closed{}: {result}.{caveat}", label.wave, simulated_mark(is_simulated))
    })
}

/// What agents made and no commit holds: their state, and reports and proof that git ignores.
fn write_uncommitted(state: &State, history: &History) -> Result<()> {
    let (engine, outputs) = (state.engine, || history.run.steps().flat_map(|node| &node.output));
    // Owning a directory must not let an agent mark waves as closed, or have git take state in.
    let is_ours = |path: &RelPath| {
        ["run-state.json", "launcher.lock"].iter().any(|name| path.as_ref() == state.dir.join(name))
            || path.as_str().ends_with("/.gitignore")
    };
    let owned =
        outputs().flat_map(|output| &output.files).filter(|(path, _)| path.below(state.root).is_some());
    // No agent saw an ignored file of the user's, so none replaces it.
    let is_missed = |path: &RelPath| {
        engine.root().join(path).symlink_metadata().is_err()
            && engine.read_git(&["check-ignore", "-q", "--", &format!("./{path}")]).is_ok()
    };
    let written = outputs().flat_map(|output| output.artifacts.values()).filter(|it| it.written);
    let ignored =
        written.filter_map(|it| Some((it.path.as_ref().filter(|path| is_missed(path))?, &it.digest)));
    for (path, digest) in owned.chain(ignored).filter(|(path, _)| !is_ours(path)) {
        state.put(path.as_ref(), engine.files(history.id()).read(digest)?)?;
    }
    Ok(())
}

/// Its verdict was against the work, or it gave none.
fn was_refused(node: &Node) -> bool {
    node.phase == Phase::Ended(Outcome::Failed)
        && node
            .failure
            .as_ref()
            .is_some_and(|failure| matches!(failure.cause, Cause::Check(_) | Cause::Review))
}

fn write_views(state: &State, label: &Label, agent: &AgentLabel, history: &History) -> Result<()> {
    let Some(node) = node_of(&history.run, agent) else { return Ok(()) };
    let (dir, name) = (
        state.engine.files(history.id()).attempt_dir(&node.at()),
        format!("wave-{}-{}", label.wave, agent.slug),
    );
    let read = |file: &str| std::fs::read(dir.join(file)).ok();
    if let Some(prompt) = read("prompt.md") {
        state.view(label, &format!("prompts/{name}.prompt.md"), prompt)?;
        let log = [read("log").or_else(|| read("stdout")), read("stderr")].map(Option::unwrap_or_default);
        state.view(label, &format!("logs/{name}.log"), log.concat())?;
    }
    let code = match node.phase {
        Phase::Ended(Outcome::Completed) => Some(0),
        Phase::Ended(Outcome::Failed) => Some(1),
        _ => None,
    };
    let failure = node.failure.as_ref().map(|failure| &failure.message);
    let status = json!({"code": code, "promptHash": agent.prompt_hash, "runId": history.id(),
        "attempt": node.attempt, "failure": failure});
    state.view(label, &format!("status/{name}.status"), format!("{status:#}\n"))
}
