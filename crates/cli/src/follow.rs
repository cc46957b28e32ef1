//! Drives a run in the foreground, and shows how it goes.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level;
use wavelock_core::event::{Event, Status};
use wavelock_core::{Run, Work};
use wavelock_engine::{Driver, Engine, Entry, History};
use wavelock_views::{LogLine, RunView};

use crate::context::Context;
use crate::gate;
use crate::json::EventLines;
use crate::live::{Live, TICK, show_summary};
use crate::notify::Notifier;
use crate::terminal::{Modes, can_ask, print};

/// Drives the run, then says how it ended and what to do next.
pub(crate) fn drive_and_conclude(context: &Context, engine: &Engine, driver: Driver) -> Result<History> {
    thread::scope(|scope| {
        // Listed while the result is being published, so that the summary keeps nobody waiting.
        let mut listing = None;
        let mut observe = |event: &Event| {
            if let (Event::PublishStarted { results }, false) = (event, context.json) {
                let result = results.last().cloned();
                listing = Some(scope.spawn(move || changes(engine, result.as_ref())));
            }
        };
        let mut history = drive_observed(context, driver, &mut observe)?;
        while can_ask()
            && !context.json
            && let Some(driver) = gate::prompt(context, engine, &mut history)?
        {
            history = drive_observed(context, driver, &mut observe)?;
        }
        if !context.json {
            conclude(context, engine, &history, listing.and_then(|listing| listing.join().ok()));
        }
        Ok(history)
    })
}

pub(crate) fn conclude(context: &Context, engine: &Engine, history: &History, listed: Option<String>) {
    let listed = listed.unwrap_or_else(|| changes(engine, history.run.results().last()));
    let mut view = RunView::new(engine, history);
    // A closed wave lands by itself, so the advice to land it would mislead.
    if !history.run.plan().label.is_null() && history.run.status() == Some(Status::Completed) {
        view.next.clear();
    }
    context.tell("");
    show_summary(context, &view.summary(&listed));
}

/// As `git diff --numstat` has them.
fn changes(engine: &Engine, result: Option<&Work>) -> String {
    let listing = result
        .and_then(|work| engine.diff(&["--find-renames", "--numstat"], &work.line.origin, &work.commit).ok());
    String::from_utf8_lossy(&listing.unwrap_or_default()).into()
}

pub(crate) fn drive(context: &Context, driver: Driver) -> Result<History> {
    drive_observed(context, driver, &mut |_| {})
}

fn drive_observed(context: &Context, driver: Driver, observe: &mut dyn FnMut(&Event)) -> Result<History> {
    let interrupted = &*interrupt_flag()?;
    interrupted.store(false, Ordering::Relaxed);
    let (mut notifier, mut show) = (Notifier::new(context), show_lines(context, ""));
    let (id, since) = (driver.history().id(), driver.history().last_event);
    let live = context.is_live().then(|| Live::open(context, context.engine()?.journal()?, id, since));
    let history = thread::scope(|scope| {
        let mut painter = live.and_then(Result::ok).map(|live| {
            let (running, is_over) = mpsc::channel::<()>();
            (running, scope.spawn(move || paint(live, &is_over, interrupted)))
        });
        driver.drive(interrupted, &mut |run, entry| {
            observe(&entry.event);
            notifier.take_in(run, entry);
            // From here on, a signer may ask for a passphrase.
            let is_publishing = matches!(entry.event, Event::PublishStarted { .. });
            if let Some((running, thread)) =
                painter.take_if(|(_, thread)| is_publishing || thread.is_finished())
            {
                drop(running);
                thread.join().ok();
            }
            if painter.is_none() {
                show(run, entry);
                if matches!(entry.event, Event::CancelRequested) && interrupted.load(Ordering::Relaxed) {
                    context.tell("Press Ctrl-C again to end at once.");
                }
            }
        })
    });
    interrupted.store(true, Ordering::Relaxed);
    history
}

fn paint(mut live: Live, is_over: &mpsc::Receiver<()>, interrupted: &AtomicBool) -> Result<()> {
    loop {
        let is_stopping = interrupted.load(Ordering::Relaxed);
        live.draw(Some(if is_stopping { "Ctrl-C again ends it at once" } else { "Ctrl-C stops it" }))?;
        if is_over.recv_timeout(TICK) != Err(mpsc::RecvTimeoutError::Timeout) {
            return live.draw(None);
        }
    }
}

/// For one of several runs that this process drives. `label` stands before each line, to tell them apart.
pub(crate) fn show_progress(context: &Context, label: &str) -> impl FnMut(&Run, &Entry) {
    let (mut notifier, mut show) = (Notifier::new(context), show_lines(context, label));
    move |run, entry| {
        notifier.take_in(run, entry);
        show(run, entry);
    }
}

pub(crate) fn show_lines(context: &Context, label: &str) -> impl FnMut(&Run, &Entry) {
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
            // On a thread, because a signal handler may not take the lock on the terminal's modes.
            let (mut signals, sender) = UnixStream::pair()?;
            low_level::pipe::register(signal, sender)?;
            thread::spawn(move || {
                while signals.read_exact(&mut [0]).is_ok() {
                    if flag.swap(true, Ordering::Relaxed) {
                        let _no_further_change = Modes::restore();
                        low_level::exit(128 + signal);
                    }
                }
            });
        }
    }
    Ok(FLAG.get_or_init(Arc::default).clone())
}
