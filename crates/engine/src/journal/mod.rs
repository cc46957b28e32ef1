//! The only state: each run's events, in SQLite, append-only and hash-chained.

mod batches;
mod chain;
mod export;
mod files;
mod lock;
mod log;
mod overview;
pub(crate) mod posts;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use wavelock_core::event::{Event, Start};
use wavelock_core::mode::Mode;
use wavelock_core::plan::Plan;
use wavelock_core::{Effect, Run};

pub use self::files::RunFiles;
pub(crate) use self::lock::RunLock;
use crate::mishap;
use crate::records::Notary;
use crate::refusal::{Refusal, refuse_as};

/// Raise it with each new table, so that an older file gains that.
const FORMAT_VERSION: u32 = 2;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
    CREATE TABLE IF NOT EXISTS events (
        run INTEGER NOT NULL REFERENCES runs,
        seq INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        body TEXT NOT NULL,
        hash TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    );";

#[derive(Clone, Debug)]
pub struct Entry {
    pub time: Timestamp,
    pub event: Event,
}

/// A run's state, as far as its events have been read.
#[derive(Clone)]
pub struct History {
    pub run: Run,
    pub started: Timestamp,
    /// When the run last ended, unless it has been resumed since.
    pub ended: Option<Timestamp>,
    pub last_event: Timestamp,
    number: i64,
    seq: i64,
    hash: String,
}

impl History {
    pub fn id(&self) -> &str {
        &self.run.start().run
    }

    /// How many events have been read, and the hash that covers them all.
    pub(crate) fn head(&self) -> (i64, &str) {
        (self.seq, &self.hash)
    }

    fn take_in(&mut self, entry: &Entry, hash: String) -> Option<Effect> {
        (self.seq, self.hash, self.last_event) = (self.seq + 1, hash, entry.time);
        match entry.event {
            Event::RunEnded { .. } => self.ended = Some(entry.time),
            Event::RunResumed => self.ended = None,
            _ => {}
        }
        self.run.apply(&entry.event)
    }
}

/// What one transaction added to a run.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) entries: Vec<Entry>,
    pub(crate) effects: Vec<Effect>,
}

pub struct Journal {
    pub(crate) connection: Connection,
    dir: PathBuf,
    /// Signs the records that are drawn from it.
    pub(crate) notary: Notary,
}

impl Journal {
    pub(crate) fn open(dir: &Path, notary: Notary) -> Result<Self> {
        Ok(Self { connection: connect(dir)?, dir: dir.into(), notary })
    }

    /// `plan_json` is what `start.plan` is the hash of.
    pub(crate) fn create(&mut self, plan: Plan, plan_json: &str, start: Start) -> Result<(History, Entry)> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction
            .execute("INSERT OR IGNORE INTO plans VALUES (?, ?)", params![start.plan.as_str(), plan_json])?;
        transaction.execute("INSERT INTO runs (id) VALUES (?)", [&start.run])?;
        let mut history = unread(transaction.last_insert_rowid(), plan, start.clone(), Timestamp::now());
        let mut progress = Progress::default();
        append(&transaction, &mut history, Event::RunStarted(start), &mut progress)?;
        transaction.commit()?;
        Ok((history, progress.entries.remove(0)))
    }

    /// The ids of the runs, newest first.
    pub fn runs(&self, limit: Option<u32>) -> Result<Vec<String>> {
        let mut query = self.connection.prepare_cached("SELECT id FROM runs ORDER BY number DESC LIMIT ?")?;
        Ok(query.query_map([limit.map_or(-1, i64::from)], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Of those that were started in this checkout.
    pub fn latest(&self) -> Result<Option<String>> {
        let query = "SELECT id FROM runs CROSS JOIN events ON run = number AND seq = 1
             WHERE CASE WHEN json_valid(body) THEN body ->> '$.worktree' END IS ? ORDER BY number DESC LIMIT 1";
        Ok(self.connection.query_row(query, [self.notary.repo.worktree()], |row| row.get(0)).optional()?)
    }

    /// The named run, or the latest, with none of its events read yet.
    pub fn find(&self, id: Option<&str>) -> Result<History> {
        let Some(id) = id.map_or_else(|| self.latest(), |id| Ok(Some(id.into())))? else {
            return Err(refuse_as(
                "run_not_found",
                if self.runs(Some(1))?.is_empty() {
                    "there is no run yet"
                } else {
                    "there is no run yet in this checkout"
                },
                "start one with `wave run PIPELINE \"the request\"`",
            ));
        };
        let first_event =
            "SELECT run, time_ms, body FROM events JOIN runs ON run = number WHERE id = ? AND seq = 1";
        let found = self
            .connection
            .query_row(first_event, [&id], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, String>(2)?)));
        let Some((number, time_ms, body)) = found.optional()? else {
            return Err(refuse_as(
                "run_not_found",
                format!("there is no run `{id}`"),
                "`wave list runs` shows them",
            ));
        };
        let Event::RunStarted(start) = serde_json::from_str(&body)? else { bail!("run {id} has no start") };
        let plan: String = self.connection.query_row(
            "SELECT body FROM plans WHERE digest = ?",
            [start.plan.as_str()],
            |row| row.get(0),
        )?;
        Ok(unread(number, serde_json::from_str(&plan)?, start, Timestamp::from_millisecond(time_ms)?))
    }

    /// The named run, or the latest, as it stands.
    pub fn load(&self, id: Option<&str>) -> Result<History> {
        let mut history = self.find(id)?;
        self.catch_up(&mut history, |_, _| Ok(()))?;
        Ok(history)
    }

    /// Reads the events that `history` has not seen, and shows each with the state that it leads to.
    pub fn catch_up(
        &self,
        history: &mut History,
        mut show: impl FnMut(&Run, Entry) -> Result<()>,
    ) -> Result<()> {
        read_newer(&self.connection, history, |run, entry, _| show(run, entry))
    }

    /// Appends one event, after any that others have appended.
    pub(crate) fn record(&mut self, history: &mut History, event: Event) -> Result<()> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        read_newer(&transaction, history, |_, _, _| Ok(()))?;
        append(&transaction, history, event, &mut Progress::default())?;
        transaction.commit().context("cannot write the journal")
    }

    /// In one transaction: reads what others appended, then appends the board's new posts, `events`, and all that
    /// the run decides. So no gate passes on a board that has since changed.
    pub(crate) fn advance(&mut self, history: &mut History, events: Vec<Event>) -> Result<Progress> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut progress = Progress::default();
        read_newer(&transaction, history, |_, entry, effect| {
            progress.entries.push(entry);
            progress.effects.extend(effect);
            Ok(())
        })?;
        let posted = |record: wavelock_core::board::Record| Event::Posted { record: record.into() };
        let mut news = posts::after(&transaction, history.run.board(), history.run.posts())?;
        posts::mark_past(&mut news, history.started);
        let mut events: VecDeque<_> = news.into_iter().map(posted).chain(events).collect();
        loop {
            let run = &history.run;
            if events.is_empty()
                && let Some(mut question) = run.overdue().cloned()
            {
                crate::board::escalate(
                    &transaction,
                    &mut question,
                    history.id(),
                    run.plan().mode == Mode::DarkFactory,
                )?;
                events.push_back(posted(question));
            }
            let Some(event) = events.pop_front().or_else(|| run.decide()) else { break };
            append(&transaction, history, event, &mut progress)?;
        }
        transaction.commit().context("cannot write the journal")?;
        Ok(progress)
    }

    pub(crate) fn has_newer(&self, history: &History) -> Result<bool> {
        let mut query = self.connection.prepare_cached("SELECT 1 FROM events WHERE run = ? AND seq > ?")?;
        Ok(query.exists([history.number, history.seq])?
            || posts::has_more_than(&self.connection, history.run.board(), history.run.posts())?)
    }
}

pub(crate) fn connect(dir: &Path) -> Result<Connection> {
    let file = dir.join("journal.db");
    let connection = crate::database::open(&file, &[SCHEMA, posts::SCHEMA].concat(), FORMAT_VERSION)
        .map_err(|error| {
            // SQLite takes that for a failure of the disk.
            if mishap::is_full(dir) {
                return error.context(format!("the disk is full at {}", dir.display()));
            }
            let hint = error.downcast_ref::<Refusal>().map(|refusal| refusal.hint.clone());
            let hint = hint.unwrap_or_else(|| format!("check {}, which holds every run", file.display()));
            refuse_as("state_db_error", format!("{error:#}"), hint)
        })?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    Ok(connection)
}

fn unread(number: i64, plan: Plan, start: Start, started: Timestamp) -> History {
    History {
        run: Run::new(Arc::new(plan), start),
        started,
        ended: None,
        last_event: started,
        number,
        seq: 0,
        hash: String::new(),
    }
}

fn read_newer(
    connection: &Connection,
    history: &mut History,
    mut each: impl FnMut(&Run, Entry, Option<Effect>) -> Result<()>,
) -> Result<()> {
    let mut query = connection
        .prepare_cached("SELECT time_ms, body, hash FROM events WHERE run = ? AND seq > ? ORDER BY seq")?;
    let mut rows = query.query([history.number, history.seq])?;
    while let Some(row) = rows.next()? {
        let event = serde_json::from_str(row.get_ref(1)?.as_str()?)
            .with_context(|| format!("cannot read event {} of run {}", history.seq + 1, history.id()))?;
        let entry = Entry { time: Timestamp::from_millisecond(row.get(0)?)?, event };
        let effect = history.take_in(&entry, row.get(2)?);
        each(&history.run, entry, effect)?;
    }
    Ok(())
}

fn append(
    connection: &Connection,
    history: &mut History,
    event: Event,
    progress: &mut Progress,
) -> Result<()> {
    let (seq, time_ms, body) =
        (history.seq + 1, Timestamp::now().as_millisecond(), serde_json::to_string(&event)?);
    let hash = chain::link(&history.hash, seq, time_ms, &body);
    let mut insert = connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?)")?;
    insert.execute(params![history.number, seq, time_ms, body, hash]).context("cannot write the journal")?;
    let entry = Entry { time: Timestamp::from_millisecond(time_ms)?, event };
    progress.effects.extend(history.take_in(&entry, hash));
    progress.entries.push(entry);
    Ok(())
}
