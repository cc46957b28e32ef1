use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;
use wavelock_core::event::Event;
use wavelock_core::{AttemptKey, Commit};
use wavelock_engine::refuse;

use super::{WhichRun, check_step};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{print, print_bytes};

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Only what this step changed
    #[arg(long)]
    step: Option<String>,
    /// Only what this attempt of the step changed
    #[arg(long, requires = "step", value_name = "N")]
    attempt: Option<u32>,
    /// A summary instead of the patch
    #[arg(long)]
    stat: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let journal = engine.journal()?;
        let mut history = journal.find(self.which.run.as_deref())?;
        let (mut starts, mut range): (HashMap<AttemptKey, Commit>, Option<(Commit, Commit)>) =
            Default::default();
        journal.catch_up(&mut history, |_, entry| {
            match entry.event {
                Event::AttemptStarted { at, from } | Event::MergeStarted { at, onto: from, .. } => {
                    drop(starts.insert(at, from.commit))
                }
                Event::AttemptEnded { at, output: Some(output), .. } if self.selects(&at) => {
                    let work = output.work;
                    let first = range
                        .take()
                        .map(|(from, _)| from)
                        .or(starts.remove(&at))
                        .filter(|_| self.step.is_some());
                    range = Some((first.unwrap_or(work.line.origin), work.commit));
                }
                _ => {}
            }
            Ok(())
        })?;
        let run = &history.run;
        check_step(run, self.step.as_deref())?;

        // At a gate, a person must read the work that they would approve, whatever else has finished since.
        let at_gate = run.parked().filter(|(_, question)| question.takes_approval()).last();
        let at_gate = at_gate.filter(|_| self.step.is_none());
        let others =
            at_gate.map(|(node, question)| run.branches_covered_by(&node.key, question)).unwrap_or_default();
        let result = run
            .results()
            .last()
            .or(at_gate.and_then(|(node, _)| node.work()))
            .filter(|_| self.step.is_none());
        let result = result.map(|work| (work.line.origin.clone(), work.commit.clone()));
        if (result.is_none() || run.results().is_empty()) && run.is_cleaned() {
            return Err(refuse(
                "this run has been cleaned, so its attempts are gone",
                "only its result branch remains, if it had one",
            ));
        }
        if self.attempt.is_some() && range.is_none() {
            return Err(refuse(
                "nothing was captured from such an attempt",
                "`wave status` shows how many each step made",
            ));
        }
        if self.step.is_none()
            && result.is_none()
            && run.status() != Some(wavelock_core::event::Status::Completed)
        {
            context.tell("The run has not completed. This is the latest work that was captured.");
        }
        let origin = &run.start().line.origin;
        let (from, to) = result.or(range).unwrap_or((origin.clone(), origin.clone()));
        let git_diff = |form: &[&str], is_headed: bool| {
            let mut all = Vec::new();
            let ranges = others.iter().map(|work| (work.branch(), &work.line.origin, &work.commit));
            for (branch, from, to) in ranges.chain([("the run's own work", &from, &to)]) {
                let range = [from, to, "--", ":(exclude).wave/records"];
                let diff = engine.read_git(
                    &[&["-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames"], form, &range]
                        .concat(),
                )?;
                if is_headed && !others.is_empty() && !diff.is_empty() {
                    all.extend(format!("# On {branch}\n").bytes());
                }
                all.extend(diff);
            }
            anyhow::Ok(all)
        };
        let patch = git_diff(if self.stat { &["--stat"] } else { &["--patch", "--binary"] }, true)?;

        let simulated = run.start().simulated;
        if context.json {
            let names = git_diff(&["--name-only", "-z"], false)?;
            let names = String::from_utf8_lossy(&names);
            let (files, diff): (Vec<_>, _) =
                (names.split_terminator('\0').collect(), String::from_utf8_lossy(&patch));
            print(
                json!({"run_id": history.id(), "simulated": simulated, "from": from, "to": to, "files": files, "diff": diff}),
            )?;
            return Ok(Exit::Done);
        }
        if simulated {
            context.tell("This run was simulated: no model wrote this.");
        }
        if patch.is_empty() {
            context.tell("No files changed.");
        }
        print_bytes(&patch).map(|()| Exit::Done)
    }

    fn selects(&self, at: &AttemptKey) -> bool {
        self.step.as_ref().is_none_or(|step| at.key.is_within(step))
            && self.attempt.is_none_or(|attempt| attempt == at.attempt)
    }
}
