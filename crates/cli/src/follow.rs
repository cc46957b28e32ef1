//! Drives a run in the foreground, and shows how it goes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use wavelock_core::Run;
use wavelock_core::event::Status;
use wavelock_engine::{Driver, Engine, Entry, History};

use crate::context::Context;
use crate::gate;
use crate::json::EventLines;
use crate::terminal::{can_ask, print};
use wavelock_views::{LogLine, RunView};

/// Drives the run, then says how it ended and what to do next.
pub(crate) fn drive_and_conclude(context: &Context, engine: &Engine, driver: Driver) -> Result<History> {
    let mut history = drive(context, driver)?;
    while can_ask() && !context.json && gate::prompt(engine, &mut history)? {
        if let Some(driver) = engine.resume(history.id(), &[])? {
            history = drive(context, driver)?;
        }
    }
    // A closed wave lands by itself, so the advice to land it would mislead.
    let lands_next = !history.run.plan().label.is_null() && history.run.status() == Some(Status::Completed);
    if !context.json && !lands_next {
        context.tell("");
        print(RunView::new(engine, &history).conclusion()).ok();
    }
    Ok(history)
}

pub(crate) fn drive(context: &Context, driver: Driver) -> Result<History> {
    let interrupted = interrupt_flag()?;
    interrupted.store(false, Ordering::Relaxed);
    let history = driver.drive(&interrupted, &mut show_progress(context, ""));
    interrupted.store(true, Ordering::Relaxed);
    history
}

/// `label` stands before each line, to tell runs apart.
pub(crate) fn show_progress(context: &Context, label: &str) -> impl FnMut(&Run, &Entry) {
    let mut lines = EventLines::default();
    move |run, entry| {
        if context.json {
            // The run goes on if nobody is reading.
            print(lines.line(run, entry)).ok();
        } else if !context.quiet {
            let line = LogLine::new(run, entry);
            if context.verbose && line.is_telling() {
                context.tell(format!("{label}{}", line.full()));
            } else if line.is_progress() {
                context.tell(format!("{label}{}", line.brief()));
            }
        }
    }
}

/// A signal sets this flag. One that finds it set ends this process at once, and every sandbox with it.
pub(crate) fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    static FLAG: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    if FLAG.get().is_none() {
        let flag = FLAG.get_or_init(Arc::default);
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 128 + signal, flag.clone())?;
            flag::register(signal, flag.clone())?;
        }
    }
    Ok(FLAG.get_or_init(Arc::default).clone())
}
