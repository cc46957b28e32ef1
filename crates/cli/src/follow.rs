//! Drives a run in the foreground, and shows how it goes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use wavelock_engine::{Driver, Engine, History};

use crate::context::Context;
use crate::terminal::print;
use crate::views::{LogLine, RunView};

/// Drives the run, then says how it ended and what to do next.
pub(crate) fn drive_and_conclude(context: &Context, engine: &Engine, driver: Driver) -> Result<History> {
    let history = drive(context, driver)?;
    if !context.json {
        context.tell("");
        print(RunView::new(engine, &history).conclusion()).ok();
    }
    Ok(history)
}

pub(crate) fn drive(context: &Context, driver: Driver) -> Result<History> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // The second signal ends this process at once, and every sandbox with it.
        flag::register_conditional_shutdown(signal, 128 + signal, interrupted.clone())?;
        flag::register(signal, interrupted.clone())?;
    }
    driver.drive(&interrupted, &mut |run, entry| {
        if context.json {
            // The run goes on if nobody is reading.
            print(LogLine::new(run, entry).to_json()).ok();
        } else if !context.quiet {
            let line = LogLine::new(run, entry);
            line.is_progress().then(|| context.tell(line.brief()));
        }
    })
}
