//! `--detach`. The command is started again as a child, which shares the terminal until its run is in the
//! journal. So faults and questions reach the user as they would in the foreground.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use rustix::process::setsid;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde_json::json;
use wavelock_engine::{Engine, refuse};
use wavelock_formats::Project;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::count;

/// What the child is called, by which it knows itself.
const CHILD: &str = "wave-detached";

/// The child's last byte on stdout if it goes on alone. Its session would not tell: in a container that may have no id.
const FAREWELL: &[u8] = b"\0";

pub(crate) fn is_child() -> bool {
    std::env::args_os().next().is_some_and(|name| name == CHILD)
}

/// Returns when the child has left the terminal, or has ended without doing so.
pub(crate) fn start_child(context: &Context) -> Result<Exit> {
    let mut command = Command::new(&context.host.program);
    let mut child = command.arg0(CHILD).args(std::env::args_os().skip(1)).stdout(Stdio::piped()).spawn()?;
    if let Some(mut output) = child.stdout.take() {
        let mut said = Vec::new();
        output.read_to_end(&mut said)?;
        io::stdout().write_all(said.strip_suffix(FAREWELL).unwrap_or(&said))?;
        if said.ends_with(FAREWELL) {
            return Ok(Exit::Done);
        }
    }
    std::process::exit(child.wait()?.code().unwrap_or(Exit::Failed as i32))
}

/// The child's share of `runtime.max_concurrent_workers`, which it holds for as long as it lives.
pub(crate) struct Worker {
    _places: Vec<File>,
}

impl Worker {
    pub(crate) fn enlist(engine: &Engine, project: &Project, runs: usize) -> Result<Self> {
        let limit = project.max_detached_runs();
        let places = engine.take_places(runs, limit)?.ok_or_else(|| {
            refuse(
                format!("there is no room for {}: {limit} may work at once", count(runs, "detached run")),
                "wait for one to end, or raise `runtime.max_concurrent_workers` in wave.yaml",
            )
        })?;
        Ok(Self { _places: places })
    }

    /// Prints the id under the key `kind`, and lets the parent return. Later errors go to a file in `dir`.
    pub(crate) fn leave_terminal(&self, context: &Context, kind: &str, id: &str, dir: &Path) -> Result<()> {
        let (nothing, log) =
            (fs_err::File::open("/dev/null")?, fs_err::File::create(dir.join("detached.log"))?);
        setsid()?;
        context.answer(json!({kind: id, "detached": true}), || id.into()).ok();
        context.tell(format!("`wave status {id}` shows how it stands, and `wave cancel {id}` stops it."));
        io::stdout().write_all(FAREWELL).and_then(|()| io::stdout().flush()).ok();
        dup2_stdin(&nothing)?;
        dup2_stderr(&log)?;
        Ok(dup2_stdout(&log)?)
    }
}
