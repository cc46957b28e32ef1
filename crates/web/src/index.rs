//! Every run at a glance, kept in memory and brought up to date from the journal's newest events alone.

use std::collections::HashMap;
use std::sync::{MutexGuard, OnceLock, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use wavelock_core::event::{Event, Status};
use wavelock_engine::Journal;
use wavelock_views::name_of;

use crate::Site;
use crate::pages::Ask;
use crate::story::Story;
use crate::words::{Dollars, Millis, Moment, State, headline};

#[derive(Default)]
pub(crate) struct Index {
    /// Oldest first.
    pub(crate) runs: Vec<Glance>,
    places: HashMap<String, usize>,
    mark: i64,
}

pub(crate) struct Glance {
    pub(crate) id: String,
    pub(crate) pipeline: String,
    /// What a search looks through, in lower case.
    pub(crate) words: String,
    pub(crate) simulated: bool,
    /// Nothing while it is under way, or after a crash.
    pub(crate) status: Option<Status>,
    input: String,
    started: Timestamp,
    /// Worked out when the run is first shown, and again only after a new event.
    summary: OnceLock<Summary>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Summary {
    pub(crate) run_id: String,
    pub(crate) pipeline: String,
    pub(crate) input: String,
    pub(crate) simulated: bool,
    pub(crate) status: State,
    pub(crate) started_at: Moment,
    pub(crate) duration_ms: Millis,
    pub(crate) cost_usd: Dollars,
    pub(crate) first_try: bool,
    #[serde(skip)]
    pub(crate) asks: Vec<Ask>,
    #[serde(skip)]
    pub(crate) board: String,
}

impl Glance {
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, None | Some(Status::Waiting))
    }
}

impl Site {
    pub(crate) fn index(&self, journal: &Journal) -> Result<MutexGuard<'_, Index>> {
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        let mark = journal.mark(None)?;
        for (first, last) in journal.bookends(index.mark)? {
            let Event::RunStarted(start) = first.event else { continue };
            let has_declined = || {
                let id = Some(&*start.run);
                anyhow::Ok(!journal.has_published(&start.run)? && journal.load(id)?.run.declined().is_some())
            };
            let glance = Glance {
                words: [&*start.run, &start.pipeline, &start.input, &start.requester]
                    .join("\n")
                    .to_lowercase(),
                status: match last {
                    Event::RunEnded { status: Status::Completed } if has_declined()? => {
                        Some(Status::Rejected)
                    }
                    Event::RunEnded { status } => Some(status),
                    Event::Answered { .. } => Some(Status::Rejected),
                    _ => None,
                },
                id: start.run,
                pipeline: start.pipeline,
                input: headline(&start.input),
                simulated: start.simulated,
                started: first.time,
                summary: OnceLock::new(),
            };
            let Index { runs, places, .. } = &mut *index;
            let place = *places.entry(glance.id.clone()).or_insert(runs.len());
            match runs.get_mut(place) {
                Some(known) => *known = glance,
                None => runs.push(glance),
            }
        }
        index.mark = mark;
        Ok(index)
    }

    pub(crate) fn state_of(&self, run: &Glance) -> String {
        let unended = || if self.engine.is_live(&run.id) { "running" } else { "interrupted" }.into();
        run.status.map_or_else(unended, name_of)
    }

    pub(crate) fn summary(&self, journal: &Journal, glance: &Glance) -> Result<Summary> {
        let mut summary = match glance.summary.get() {
            Some(known) => known.clone(),
            None => {
                let (history, story) = Story::read(journal, &glance.id, |_, _| {})?;
                let summary = Summary {
                    run_id: glance.id.clone(),
                    pipeline: glance.pipeline.clone(),
                    input: glance.input.clone(),
                    simulated: glance.simulated,
                    status: State(self.state_of(glance)),
                    started_at: Moment(glance.started),
                    duration_ms: Millis(story.clock),
                    cost_usd: history.run.usage().into(),
                    first_try: glance.status == Some(Status::Completed) && story.is_first_try(),
                    asks: Ask::all(&history, &story),
                    board: history.run.board().into(),
                };
                glance.summary.get_or_init(|| summary).clone()
            }
        };
        // A process can die without an event.
        summary.status = State(self.state_of(glance));
        Ok(summary)
    }

    /// Changes whenever a page about this run, or with none named about all runs, would.
    pub(crate) fn pulse(&self, run: &str) -> Result<String> {
        let (journal, run) = (self.engine.journal()?, Some(run).filter(|run| !run.is_empty()));
        let mark = journal.mark(run)?;
        let live = match run {
            Some(run) => usize::from(mark > 0 && self.engine.is_live(run)),
            None => self
                .index(&journal)?
                .runs
                .iter()
                .filter(|it| it.status.is_none() && self.engine.is_live(&it.id))
                .count(),
        };
        let seconds_a_tick = if run.is_some() && live > 0 { 2 } else { 60 };
        let questions = self.engine.tickets()?.iter().filter(|it| it.waits_for_person()).count();
        Ok(format!("{mark}.{live}.{questions}.{}", Timestamp::now().as_second() / seconds_a_tick))
    }
}
