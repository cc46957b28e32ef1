//! Runs one confined process in a chamber, and keeps what it prints.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::event::Activity;
use wavelock_core::{Cause, Failure, RelPath};
use wavelock_sandbox::{Confined, Ending, Flow, Jail, Stream, Watcher};

use super::chamber::{Chamber, below};
use super::spec::Setting;
use crate::broker::{self, Route};
use crate::runtimes::{Conclusion, Invocation, Reader};
use crate::text::tail;
use crate::workshop::Workshop;

/// How much of each stream is kept on disk.
const MAX_LOG_BYTES: usize = 64 << 20;

/// How much of the end of each stream explains a failure.
const TAIL_BYTES: usize = 3000;

pub(crate) struct Finished {
    pub(crate) conclusion: Conclusion,
    pub(crate) failure: Option<Failure>,
}

pub(crate) struct Process<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) setting: &'a Setting,
    /// Relative to the workspace.
    pub(crate) dir: &'a RelPath,
    /// Output goes to this path, with `stdout` or `stderr` appended.
    pub(crate) log: &'a Path,
}

impl Process<'_> {
    pub(crate) fn run(
        &self,
        chamber: &Chamber,
        invocation: Invocation,
        report: &mut dyn FnMut(Activity),
    ) -> Result<Finished> {
        let Self { workshop, setting, .. } = self;
        let project = &workshop.repo.root;
        let paths = setting
            .path_env
            .iter()
            .map(|(name, path)| (name.clone(), project.join(path).display().to_string()));
        // Compiled Python files would otherwise count as changes wherever a project does not ignore them.
        let quiet_python = ("PYTHONDONTWRITEBYTECODE".into(), "1".into());
        let jail = Jail {
            mounts: [&workshop.view.mounts[..], &chamber.mounts, &invocation.files].concat(),
            cwd: below(project, self.dir),
            command: invocation.command,
            env: (workshop.view.env.iter().chain(&setting.env).cloned().chain(paths))
                .chain(invocation.env)
                .chain([quiet_python])
                .collect(),
            stdin: invocation.stdin.into_bytes(),
            ports: invocation.uses_model.then_some(broker::PORT).into_iter().collect(),
        };
        let mut confined = Confined::spawn(&workshop.launcher, &jail)?;
        let route = confined.listeners.pop().map(|listener| workshop.broker.serve(listener)).transpose()?;
        let logs =
            ["stdout", "stderr"].map(|stream| Log::new(format!("{}{stream}", self.log.display()).into()));
        let mut watch = Watch { reader: invocation.reader, logs, route, report };
        let ending = confined.supervise(setting.timeout, &workshop.stop, &mut watch)?;

        let Watch { reader, logs: [stdout, stderr], route, report } = watch;
        let conclusion = reader.finish(report);
        // An agent's stdout is an event stream, which explains nothing to a person.
        let streams = if invocation.uses_model { vec![stderr] } else { vec![stdout, stderr] };
        let explained = |cause, reason: String| {
            let tails = streams.iter().map(Log::tail).filter(|tail| !tail.is_empty());
            Some(Failure::new(cause, [reason].into_iter().chain(tails).collect::<Vec<_>>().join("\n")))
        };
        let failure = match (ending, route.as_ref().and_then(Route::fault), &conclusion.error) {
            (Ending::Stopped, ..) => Some(Failure::new(Cause::Stopped, "stopped")),
            (_, Some(fault), _) => Some(Failure::new(Cause::Setup, fault)),
            (Ending::TimedOut | Ending::Terminated, ..) => {
                explained(Cause::Timeout, format!("timed out after {:?}", setting.timeout))
            }
            (Ending::Exited(0), _, None) => None,
            (Ending::Exited(0), _, Some(error)) => explained(Cause::Process, error.clone()),
            (Ending::Exited(code), _, None) => explained(Cause::Process, format!("exited with code {code}")),
            (Ending::Exited(code), _, Some(error)) => {
                explained(Cause::Process, format!("exited with code {code}: {error}"))
            }
        };
        Ok(Finished { conclusion, failure })
    }
}

struct Watch<'a> {
    reader: Box<dyn Reader>,
    logs: [Log; 2],
    route: Option<Route>,
    report: &'a mut dyn FnMut(Activity),
}

impl Watcher for Watch<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if stream == Stream::Stdout {
            self.reader.feed(bytes, self.report);
        }
        self.logs[stream as usize].write(bytes)
    }

    fn flow(&mut self) -> Flow {
        if self.route.as_ref().is_some_and(|route| route.fault().is_some()) {
            Flow::Terminate
        } else {
            Flow::Continue
        }
    }
}

/// One stream's file, created when there is something to put in it.
struct Log {
    path: PathBuf,
    file: Option<fs_err::File>,
    length: usize,
    recent: Vec<u8>,
}

impl Log {
    fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, recent: Vec::new() }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(2 * TAIL_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(2 * TAIL_BYTES));
        if self.length > MAX_LOG_BYTES {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                self.path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                none.insert(fs_err::File::create(&self.path)?)
            }
        };
        file.write_all(bytes)?;
        self.length += bytes.len();
        if self.length > MAX_LOG_BYTES {
            writeln!(file, "\n[the rest is not kept: over {} MiB]", MAX_LOG_BYTES >> 20)?;
        }
        Ok(())
    }

    fn tail(&self) -> String {
        tail(&String::from_utf8_lossy(&self.recent), TAIL_BYTES)
    }
}
