//! Boards. Each is a hash-chained stream of its own, since it may be older than any run of its wave.
//!
//! `posts` is the truth. `records` and `listings` are drawn from it in the same transaction, so that neither
//! posting nor reading an inbox looks at more than the records concerned.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use wavelock_core::board::{Kind, Record, Source, State};

use super::chain::link;

pub(super) const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS posts (
        board TEXT NOT NULL,
        seq INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        body TEXT NOT NULL,
        hash TEXT NOT NULL,
        PRIMARY KEY (board, seq)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS records (id TEXT, board TEXT, seq INTEGER NOT NULL, PRIMARY KEY (id, board))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS listings (list TEXT, board TEXT, seq INTEGER, PRIMARY KEY (list, board, seq))
        WITHOUT ROWID;";

/// A list on which the latest version of a record may be.
#[derive(Clone, Copy)]
pub(crate) enum List<'a> {
    All,
    Blocking,
    /// Open and not blocking.
    Notes,
    Tickets,
    /// What may answer a later question.
    Decisions,
    Dependencies,
    /// Resolved by work of this board's agents that has not landed.
    UnderWay,
    /// What blocks and is aimed at this target, or at `*`.
    Due(&'a str),
    /// What else concerns it.
    News(&'a str),
    /// What this agent asked for.
    Asked(&'a str),
}

impl List<'_> {
    fn name(self) -> String {
        match self {
            Self::All => "all".into(),
            Self::Blocking => "blocking".into(),
            Self::Notes => "notes".into(),
            Self::Tickets => "tickets".into(),
            Self::Decisions => "decisions".into(),
            Self::Dependencies => "dependencies".into(),
            Self::UnderWay => "under way".into(),
            Self::Due(target) => format!("due {}", target.to_lowercase()),
            Self::News(target) => format!("news {}", target.to_lowercase()),
            Self::Asked(agent) => format!("asked {}", agent.to_lowercase()),
        }
    }
}

fn lists_of(record: &Record, board: &str) -> Vec<String> {
    let is_withdrawn = matches!(record.status, State::Superseded | State::Cancelled);
    let is_answer = record.is_question()
        && record.response.as_ref().is_some_and(|response| response.source != Source::Launcher);
    let is_decision = (record.kind == Kind::Decision || is_answer) && !is_withdrawn;
    let fixed = [
        (List::All, true),
        (List::Blocking, record.is_blocking()),
        (List::Notes, record.status.is_open() && !record.is_blocking()),
        (List::Tickets, record.is_ticket),
        (List::Decisions, is_decision),
        (List::Dependencies, record.dependency.is_some()),
        (List::UnderWay, record.is_under_way() && !record.is_outbound(board)),
        (List::Asked(&record.agent_id), record.asks() && record.board == board),
    ];
    let mut lists: Vec<_> =
        fixed.into_iter().filter(|(_, is_on)| *is_on).map(|(list, _)| list.name()).collect();
    if record.status.is_open() && !record.is_outbound(board) {
        let agents = |ids: &[String]| ids.iter().map(|id| format!("agent:{id}")).collect::<Vec<_>>();
        let mut aimed =
            if record.assignees.is_empty() { record.targets.clone() } else { agents(&record.assignees) };
        let is_for_all = record.dependency.is_some() || record.source == Source::Operator && !record.asks();
        aimed.extend((aimed.is_empty() && is_for_all).then(|| "*".into()));
        let list = if record.is_blocking() && !record.is_ticket { List::Due } else { List::News };
        lists.extend(aimed.iter().map(|target| list(target).name()));
        lists.extend(agents(&record.readers).iter().map(|reader| List::News(reader).name()));
    }
    lists
}

/// Appends a version of a record to each board that it is on. The caller holds a transaction.
pub(crate) fn append(connection: &Connection, record: &mut Record) -> Result<()> {
    let time_ms = Timestamp::now().as_millisecond();
    record.updated_at = Timestamp::from_millisecond(time_ms)?.to_string();
    if record.created_at.is_empty() {
        record.created_at.clone_from(&record.updated_at);
    }
    let body = serde_json::to_string(record)?;
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| connection.prepare_cached(sql)?.execute(values);
    for board in [&record.board].into_iter().chain(record.dependency.as_ref().map(|it| &it.owner_board)) {
        let old = "SELECT seq, body FROM records JOIN posts USING (board, seq) WHERE id = ? AND board = ?";
        let old = connection.prepare_cached(old)?.query_row([&record.id, board], pair).optional()?;
        if let Some((seq, body)) = old {
            for list in lists_of(&serde_json::from_str(&body)?, board) {
                execute(
                    "DELETE FROM listings WHERE list = ? AND board = ? AND seq = ?",
                    params![list, board, seq],
                )?;
            }
        }
        let head = "SELECT seq, hash FROM posts WHERE board = ? ORDER BY seq DESC LIMIT 1";
        let (last, previous) =
            connection.prepare_cached(head)?.query_row([board], pair).optional()?.unwrap_or_default();
        let (seq, hash) = (last + 1, link(&previous, last + 1, time_ms, &body));
        execute("INSERT INTO posts VALUES (?, ?, ?, ?, ?)", params![board, seq, time_ms, body, hash])?;
        execute("REPLACE INTO records VALUES (?, ?, ?)", params![record.id, board, seq])?;
        for list in lists_of(record, board) {
            execute("REPLACE INTO listings VALUES (?, ?, ?)", params![list, board, seq])?;
        }
    }
    Ok(())
}

fn pair(row: &rusqlite::Row) -> rusqlite::Result<(i64, String)> {
    Ok((row.get(0)?, row.get(1)?))
}

fn read(connection: &Connection, sql: &str, values: impl rusqlite::Params) -> Result<Vec<Record>> {
    let mut query = connection.prepare_cached(sql)?;
    let bodies = query.query_map(values, |row| row.get::<_, String>(0))?;
    bodies.map(|body| Ok(serde_json::from_str(&body?)?)).collect()
}

/// The latest version, from whichever board.
pub(crate) fn find(connection: &Connection, id: &str) -> Result<Option<Record>> {
    Ok(read(connection, "SELECT body FROM records JOIN posts USING (board, seq) WHERE id = ? LIMIT 1", [id])?
        .pop())
}

/// The last `limit` to have changed, the oldest first.
pub(crate) fn listed(
    connection: &Connection,
    board: &str,
    list: List,
    limit: Option<u32>,
) -> Result<Vec<Record>> {
    let sql = "SELECT body FROM listings CROSS JOIN posts USING (board, seq)
        WHERE list = ? AND listings.board = ? ORDER BY listings.seq DESC LIMIT ?";
    let found = read(connection, sql, params![list.name(), board, limit.map_or(-1, i64::from)])?;
    Ok(found.into_iter().rev().collect())
}

pub(crate) fn listed_anywhere(connection: &Connection, list: List) -> Result<Vec<Record>> {
    let sql = "SELECT body FROM listings CROSS JOIN posts USING (board, seq) WHERE list = ? ORDER BY time_ms";
    read(connection, sql, [list.name()])
}

pub(crate) fn has_more_than(connection: &Connection, board: &str, count: u64) -> Result<bool> {
    let mut query = connection.prepare_cached("SELECT 1 FROM posts WHERE board = ? AND seq > ?")?;
    Ok(query.exists(params![board, count as i64])?)
}

/// Every post but the first `seen`, each tested against its hash.
pub(crate) fn after(connection: &Connection, board: &str, seen: u64) -> Result<Vec<Record>> {
    let sql = "SELECT seq, hash, time_ms, body FROM posts WHERE board = ? AND seq >= ? ORDER BY seq";
    let mut query = connection.prepare_cached(sql)?;
    let (mut rows, mut previous, mut records) =
        (query.query(params![board, seen as i64])?, String::new(), Vec::new());
    while let Some(row) = rows.next()? {
        let ((seq, hash), body) = (pair(row)?, row.get_ref(3)?.as_str()?);
        if seq > seen as i64 {
            ensure!(
                link(&previous, seq, row.get(2)?, body) == hash,
                "post {seq} of board {board} was altered"
            );
            records.push(serde_json::from_str(body)?);
        }
        previous = hash;
    }
    Ok(records)
}

/// Marks the posts that are no news to a run: those since replaced, and those from before it that block nothing.
pub(super) fn mark_past(posts: &mut [Record], run_started: Timestamp) {
    let mut later = HashSet::new();
    for record in posts.iter_mut().rev() {
        let is_old = record.updated_at.parse().is_ok_and(|time: Timestamp| time <= run_started);
        record.is_past = !later.insert(record.id.clone()) || is_old && !record.is_blocking();
    }
}
