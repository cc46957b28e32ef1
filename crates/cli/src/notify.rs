//! Calls the user's `notify` command when a run needs a person or ends.

use std::collections::HashSet;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use wavelock_core::event::{Event, Status};
use wavelock_core::{Phase, Run};
use wavelock_engine::Entry;
use wavelock_views::LogLine;

use crate::context::Context;
use crate::terminal::{note, plain, shorten};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The run never waits for a call. Dropping this does.
pub(crate) struct Notifier<'a> {
    context: &'a Context,
    /// What it has said to be waiting. A limit that parks fifty steps is one piece of news.
    said: HashSet<String>,
    calls: Vec<JoinHandle<Result<()>>>,
}

impl<'a> Notifier<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        Self { context, said: HashSet::new(), calls: Vec::new() }
    }

    pub(crate) fn take_in(&mut self, run: &Run, entry: &Entry) {
        let Some(code) = self.context.host.config.notify.clone() else { return };
        let line = LogLine::new(run, entry);
        let mut step = line.step_id.clone().filter(|step| !step.starts_with('+'));
        let news = match &entry.event {
            Event::RunEnded { status: Status::Waiting } if !self.said.is_empty() => return,
            Event::RunEnded { .. } if run.declined().is_some() => Some(Status::Rejected),
            Event::RunEnded { status } => Some(*status),
            Event::Parked { at, question, .. } => {
                let is_open = run.node(&at.key).is_some_and(|node| matches!(node.phase, Phase::Parked(_)));
                let subject =
                    if question.takes_approval() { format!("{at:?}") } else { line.message().into() };
                (is_open && self.said.insert(subject)).then_some(Status::Waiting)
            }
            Event::Posted { record } if line.needs_person() => {
                step = record.step.as_ref().map(ToString::to_string);
                self.said.insert(record.id.clone()).then_some(Status::Waiting)
            }
            _ => None,
        };
        let Some(status) = news else { return };
        let step = &step.unwrap_or_default();
        let (start, text) = (run.start(), |text: &str| plain(&shorten(text, 500)));
        let about = if step.is_empty() { &start.pipeline } else { &format!("{}, {step}", start.pipeline) };
        let facts = json!({
            "status": status,
            "message": text(&format!("{about}: {}", line.message())),
            "run_id": start.run,
            "pipeline": text(&start.pipeline),
            "step": text(step),
            "request": text(&start.input),
            "branch": run.results().last().map_or("", |work| work.branch()),
            "cost_usd": run.usage().dollars(),
            "dir": self.context.dir.to_string_lossy(),
        });
        // Not in the project, where a relative path would name a file that a repository supplies.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &code]).current_dir(self.context.host.config_file.with_file_name(""));
        self.calls.push(thread::spawn(move || call(command, &facts)));
    }
}

impl Drop for Notifier<'_> {
    fn drop(&mut self) {
        let failures = self.calls.drain(..).filter_map(|call| call.join().ok()?.err());
        if let Some(error) = failures.reduce(|first, _| first) {
            let file = self.context.host.config_file.display();
            note(format!("warning: the `notify` command in {file} failed: {error:#}"));
        }
    }
}

fn call(mut command: Command, facts: &Value) -> Result<()> {
    for (name, value) in facts.as_object().into_iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        command.env(format!("WAVE_{}", name.to_uppercase()), value);
    }
    // Files, because something that it leaves running would hold a pipe open.
    let (input, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    std::os::unix::fs::FileExt::write_all_at(&input, format!("{facts}\n").as_bytes(), 0)?;
    command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?).process_group(0);
    let (mut child, started) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if started.elapsed() > TIME_LIMIT {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            bail!("it took over {} seconds, and was ended", TIME_LIMIT.as_secs());
        }
        thread::sleep(Duration::from_millis(5));
    }
    let (status, mut said) = (child.wait()?, Vec::new());
    errors.rewind()?;
    errors.take(1000).read_to_end(&mut said)?;
    ensure!(status.success(), "{status} {}", shorten(&String::from_utf8_lossy(&said), 300));
    Ok(())
}
