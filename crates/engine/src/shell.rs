//! Rebuilds one attempt's workspace and walls for a person to look around in. Nothing of the run changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use wavelock_core::event::{Activity, Event};
use wavelock_core::{AttemptKey, Output, RelPath, Run, Work, put_file};
use wavelock_sandbox::{Access, Mount, Stop};

use crate::attempt::{Attempt, Chamber, Process, Resolver};
use crate::broker::{Reporter, Session};
use crate::journal::RunFiles;
use crate::runtimes::{self, OUR_PROGRAM};
use crate::workshop::{Occasion, Workshop};
use crate::{Engine, refuse};

/// Where the sandbox has the terminal that was made for it.
const TERMINAL: &str = "/run/wave/tty";

/// What the shell is connected to. None of it may be the user's own terminal.
pub enum Console {
    /// The far side of a pseudo-terminal, and what `TERM` says.
    Terminal { device: PathBuf, kind: String },
    /// Named pipes for stdin, stdout and stderr.
    Pipes([PathBuf; 3]),
}

/// An attempt, as the journal has it.
pub struct Site {
    pub at: AttemptKey,
    /// The run as it stood when the attempt began.
    run: Run,
    from: Work,
    /// What it left, if that was captured. Without it, the shell starts where the attempt did.
    pub output: Option<Output>,
}

impl Engine {
    /// The step's latest attempt, or its latest with this number.
    pub fn site(&self, run: &Run, step: &str, number: Option<u32>) -> Result<Site> {
        let id = &run.start().run;
        if run.is_cleaned() {
            return Err(refuse(format!("run {id} has been cleaned, so its work is gone"), "start a new run"));
        }
        let (journal, mut site) = (self.journal()?, None::<Site>);
        journal.catch_up(&mut journal.find(Some(id))?, |run, entry| {
            match entry.event {
                Event::AttemptStarted { at, from }
                    if at.key.to_string() == step
                        && number.is_none_or(|number| number == at.attempt)
                        && run.node(&at.key).is_some_and(|node| node.step.is_process()) =>
                {
                    site = Some(Site { at, run: run.clone(), from, output: None })
                }
                Event::AttemptEnded { at, output, .. } => {
                    site.iter_mut().filter(|site| site.at == at).for_each(|site| site.output = output.clone())
                }
                _ => {}
            }
            Ok(())
        })?;
        site.ok_or_else(|| {
            let which = number.map_or("no attempt".into(), |number| format!("no attempt {number}"));
            let hint = format!("only agents and commands make one; `wave status {id}` shows which have");
            refuse(format!("step `{step}` has made {which} in a workspace"), hint)
        })
    }

    /// Returns the shell's exit code, or nothing if it was stopped. `tell` hears of refusals.
    pub fn shell(
        &self,
        site: Site,
        console: Console,
        stop: &Stop,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Option<u8>> {
        let workshop = &self.workshop_beside(&site.run, stop)?;
        let node = site.run.node(&site.at.key).context("the attempt names no step")?;
        let mut attempt = Attempt::new(&Resolver { run: &site.run, node, workshop }, site.from)?;
        attempt.setting.timeout = Duration::MAX;
        if let Some(Output { work, files, .. }) = site.output {
            attempt.setting.work = work;
            files.iter().for_each(|(path, digest)| put_file(&mut attempt.setting.files, path, digest));
        }
        let reporter: Reporter = Arc::new(move |activity| match activity {
            Activity::Network { destination, refusal: Some(reason) } => {
                tell(format!("refused {destination}: {reason}"))
            }
            Activity::Notice(text) => tell(text),
            _ => {}
        });
        let chamber = Chamber::for_attempt(workshop, &attempt, &reporter)?;
        let setting = &attempt.setting;
        let session = &Arc::new(Session::new(workshop.broker.clone(), setting.network.clone(), reporter));

        // The wrapper's own stdout carries the exit code.
        let program = if workshop.view.find_program("bash").is_some() { "bash" } else { "sh" };
        let device = |source, target| Mount::bind(source, target, Access::Device);
        let (code, files, env) = match console {
            // In a subshell, since the leader of a session would take the terminal for itself.
            Console::Terminal { device: terminal, kind } => (
                format!("({OUR_PROGRAM} shell --inside {program} <> {TERMINAL})"),
                vec![
                    device(terminal, TERMINAL),
                    Mount::bind(&workshop.program, OUR_PROGRAM, Access::ReadOnly),
                ],
                vec![("TERM".into(), kind)],
            ),
            Console::Pipes([input, output, errors]) => (
                format!("({program} < /run/wave/0 > /run/wave/1 2> /run/wave/2)"),
                vec![
                    device(input, "/run/wave/0"),
                    device(output, "/run/wave/1"),
                    device(errors, "/run/wave/2"),
                ],
                Vec::new(),
            ),
        };
        let mut invocation = runtimes::shell(&format!("{code}; echo $?"));
        invocation.files.extend(files);
        invocation.env.extend(env);
        let (dir, log) = (&RelPath::default(), &workshop.scratch.path().join("shell-"));
        let process = Process { workshop, setting, session, dir, log, stall_timeout: None, stop };
        let finished = process.run(&chamber, invocation)?;
        match finished.failure {
            Some(_) if stop.is_raised() => Ok(None),
            Some(failure) => anyhow::bail!("the shell failed: {}", failure.message),
            None => Ok(String::from_utf8_lossy(&finished.conclusion.message).trim().parse().ok()),
        }
    }

    /// It can read the run's stored files, but has a name and directories of its own: the run may be at work.
    fn workshop_beside(&self, run: &Run, stop: &Stop) -> Result<Workshop> {
        let (start, plan) = (run.start(), run.plan());
        let occasion = Occasion {
            run: &format!("shell-{:08x}", fastrand::u32(..)),
            input: &start.input,
            origin: &start.line.origin,
            launch_branch: start.launch_branch.as_deref(),
        };
        let preparation = self.prepare_for(plan, &start.payers)?;
        let mut workshop = Workshop::open(self, plan.clone(), occasion, run.usage(), preparation)?;
        workshop.files = RunFiles::new(workshop.scratch.path().join("files"));
        workshop.stop = stop.clone();
        let blobs = workshop.files.dir().join("blobs");
        fs_err::create_dir_all(&blobs)?;
        for blob in fs_err::read_dir(self.files(&start.run).dir().join("blobs")).into_iter().flatten() {
            let blob = blob?;
            fs_err::os::unix::fs::symlink(blob.path(), blobs.join(blob.file_name()))?;
        }
        Ok(workshop)
    }
}
