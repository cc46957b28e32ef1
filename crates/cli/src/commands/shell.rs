mod pipes;
mod pty;
mod sieve;

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering;
use std::thread;

use anyhow::Result;
use signal_hook::consts::SIGHUP;
use wavelock_sandbox::Stop;

use super::check_step;
use crate::context::Context;
use crate::exit::Exit;
use crate::follow::interrupt_flag;
use crate::live::TICK;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    /// The run's id [default: the latest]
    run: Option<String>,
    /// The step, as `wave status` names it
    step: String,
    /// This attempt [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// The files as the attempt found them, not as it left them
    #[arg(long)]
    before: bool,
    /// How the sandbox calls us, with the shell in place of the step.
    #[arg(long, hide = true)]
    inside: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.inside {
            return Err(pty::become_shell(&self.step));
        }
        let context = &context.configured()?;
        let engine = context.engine()?;
        let history = engine.journal()?.load(self.run.as_deref())?;
        check_step(&history.run, Some(&self.step))?;
        let mut site = engine.site(&history.run, &self.step, self.attempt)?;
        site.output.take_if(|_| self.before);
        context.tell(format!(
            "A copy of the workspace as attempt {} of {} {} it, within the same walls.\n\
             Nothing done here changes the run or your checkout, and none of it is kept.",
            site.at.attempt,
            self.step,
            if site.output.is_some() { "left" } else { "found" }
        ));

        let (stop, interrupted) = (Stop::new()?, interrupt_flag()?);
        signal_hook::flag::register(SIGHUP, interrupted.clone())?;
        let stopper = stop.clone();
        thread::spawn(move || {
            while !interrupted.load(Ordering::Relaxed) {
                thread::sleep(TICK);
            }
            stopper.raise();
        });
        let code = match io::stdin().is_terminal() && io::stdout().is_terminal() {
            true => pty::attend(context, |console, tell| engine.shell(site, console, &stop, tell))?,
            false => pipes::attend(|console| engine.shell(site, console, &stop, crate::terminal::note))?,
        };
        std::process::exit(code.map_or(130, i32::from))
    }
}
