//! The loop that owns a run: it journals each event, then has the effects that follow from it carried out.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use wavelock_core::budget::{Amount, Unit};
use wavelock_core::event::{Activity, Event};
use wavelock_core::plan::CheckKind;
use wavelock_core::{Effect, Run};

use crate::board::Display;
use crate::crew::Crew;
use crate::journal::{Entry, History, Journal, Progress, RunLock};
use crate::workshop::Workshop;

/// A run that this process has the right to drive.
pub struct Driver {
    pub(crate) journal: Journal,
    pub(crate) history: History,
    pub(crate) workshop: Workshop,
    /// Already in the journal, but not yet shown.
    pub(crate) unshown: Vec<Entry>,
    /// To append before anything is decided.
    pub(crate) opening: Vec<Event>,
    /// Last, so that it outlives the workshop's scratch directory.
    pub(crate) _lock: RunLock,
}

impl Driver {
    pub fn history(&self) -> &History {
        &self.history
    }
    /// Takes the run up in the journal at once, so that whoever looks next finds it under way. `drive` then
    /// reads those events as it reads any that others have appended.
    pub fn announce(&mut self) -> Result<()> {
        self.journal.advance(&mut self.history.clone(), std::mem::take(&mut self.opening)).map(drop)
    }

    /// Drives the run until it ends or parks. Setting `interrupted` cancels it.
    pub fn drive(mut self, interrupted: &AtomicBool, show: &mut dyn FnMut(&Run, &Entry)) -> Result<History> {
        self.unshown.iter().for_each(|entry| show(&self.history.run, entry));
        let notary = &self.journal.notary.clone();
        let (journal, history, workshop) = (&mut self.journal, &mut self.history, &self.workshop);
        let mut log = journal.take_log()?;
        std::thread::scope(|scope| {
            let mut crew = Crew::new(scope, workshop, notary);
            let mut events = std::mem::take(&mut self.opening);
            let mut is_first_turn = true;
            let (mut cancel_sent, mut views) = (false, Display::new(workshop)?);
            loop {
                let spent = history.run.usage().microdollars;
                let mut progress = journal.advance(history, events)?;
                if let Some(warning) = cost_warning(&history.run, spent, &progress.entries) {
                    let more = journal.advance(history, vec![warning])?;
                    progress.entries.extend(more.entries);
                    progress.effects.extend(more.effects);
                }
                if !progress.entries.is_empty() {
                    log.has_grown();
                }
                if crew.is_asked() || !can_wait(&history.run, &progress) {
                    log.sync()?;
                }
                // First, so that a live display has left the terminal before a signer asks for a passphrase there.
                progress.entries.iter().for_each(|entry| show(&history.run, entry));
                views.refresh(&history.run, &progress.entries)?;
                if std::mem::take(&mut is_first_turn) {
                    progress.effects.extend(history.run.errands());
                }
                for effect in progress.effects {
                    crew.carry_out(effect, history)?;
                }
                crew.tell(&history.run, &progress.entries);
                if history.run.status().is_some() {
                    return anyhow::Ok(());
                }
                events = loop {
                    let mut events = crew.wait();
                    if !cancel_sent && interrupted.load(Ordering::Relaxed) {
                        cancel_sent = true;
                        events.insert(0, Event::CancelRequested);
                    }
                    if !events.is_empty() || crew.is_asked() || journal.has_newer(history)? {
                        break events;
                    }
                    log.sync()?;
                };
            }
        })?;
        // What stays behind only takes up room there.
        self.workshop.dispatcher.iter().for_each(|dispatcher| drop(dispatcher.clear_up()));
        // Hooks that are only told of the run's end may have added their warnings.
        self.journal.catch_up(&mut self.history, |run, entry| {
            show(run, &entry);
            Ok(())
        })?;
        Ok(self.history)
    }
}

/// Whether nothing outside follows from these events, so that they may reach the disk with the next ones, or once
/// the run is quiet.
fn can_wait(run: &Run, progress: &Progress) -> bool {
    let only_reads = |effect: &Effect| {
        let Effect::Check { at, index } = effect else { return false };
        run.node(&at.key).is_some_and(|node| {
            matches!(
                node.step.checks[*index].kind,
                CheckKind::JsonSchema { .. }
                    | CheckKind::NonEmptyFile { .. }
                    | CheckKind::MarkdownSpec { .. }
            )
        })
    };
    let is_passing = |entry: &Entry| {
        matches!(
            entry.event,
            Event::Activity { .. } | Event::AttemptEnded { failure: None, .. } | Event::CheckStarted { .. }
        )
    };
    progress.effects.iter().all(only_reads) && progress.entries.iter().all(is_passing)
}

/// A notice, if these entries took the run's cost past the plan's mark.
fn cost_warning(run: &Run, spent_before: u64, entries: &[Entry]) -> Option<Event> {
    let value =
        run.plan().warn_at.filter(|mark| spent_before < *mark && *mark <= run.usage().microdollars)?;
    let at = entries.iter().find_map(|entry| entry.event.at())?.clone();
    let notice = format!("warning: the run has cost over {}", Amount { unit: Unit::Microdollars, value });
    Some(Event::Activity { at, activity: Activity::Notice(notice) })
}
