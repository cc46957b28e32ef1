//! The blackboard: reading it, and the rules for writing to it.

mod desk;
mod orders;
mod reports;
mod views;

use anyhow::Result;
use rusqlite::Connection;
use wavelock_core::Run;
use wavelock_core::board::{Blockage, Charter, Record};
use wavelock_core::event::Event;

pub use self::desk::relay;
pub(crate) use self::desk::{Clerk, Display, news, read_views, seat, views_dir, write_views};
pub(crate) use self::orders::escalate;
pub use self::orders::{Act, Author, Order, Selection};
pub use self::views::describe;
use crate::Engine;
use crate::journal::posts::{self, List};
use crate::refusal::refuse;

/// How many records of each sort an inbox holds.
const INBOX_RECORDS: u32 = 25;

pub struct Board {
    connection: Connection,
    /// Masks secrets.
    mask: Box<dyn Fn(&str) -> String + Send>,
    /// The user's checkout, which has the lanes.
    root: std::path::PathBuf,
    name: String,
    charter: Charter,
}

impl Engine {
    /// For a run: `engine.board(run.board(), run.plan().board.clone())`.
    pub fn board(&self, name: &str, charter: Charter) -> Result<Board> {
        let (connection, secrets) = (self.journal()?.connection, self.host.secrets());
        Ok(Board {
            connection,
            mask: Box::new(move |text| secrets.mask_text(text)),
            root: self.repo.root.clone(),
            name: name.into(),
            charter,
        })
    }

    /// Every question that was put to a person, on any board, the oldest first. See `Record::waits_for_person`.
    pub fn tickets(&self) -> Result<Vec<Record>> {
        posts::listed_anywhere(&self.journal()?.connection, List::Tickets)
    }

    /// Every dependency between lanes, the oldest first.
    pub fn dependencies(&self) -> Result<Vec<Record>> {
        let mut records = posts::listed_anywhere(&self.journal()?.connection, List::Dependencies)?;
        // Each is on two boards.
        records.sort_by(|a, b| (&a.created_at, &a.id).cmp(&(&b.created_at, &b.id)));
        records.dedup();
        Ok(records)
    }

    /// The user's answer to an open question.
    pub fn respond(&self, id: &str, text: &str) -> Result<Record> {
        let order = Order::Act { id: id.into(), act: Act::Answer { force: false }, text: text.into() };
        Ok(self.board("", Charter::default())?.serve(&self.operator()?, order)?.remove(0))
    }

    /// The user, as an author.
    pub fn operator(&self) -> Result<Author> {
        Ok(Author::Person(self.repo.settings(&self.host.env)?.person()))
    }

    /// A wave's run has landed, and with it what its agents did for others.
    pub fn deliver(&self, run: &Run) -> Result<()> {
        if run.posts() == 0 || run.plan().board.wave.is_none() || run.start().simulated {
            return Ok(());
        }
        self.board(run.board(), run.plan().board.clone())?.deliver(run.posts())
    }

    /// What blocks a run, with what has been posted since it stopped.
    pub fn blockage(&self, run: &Run) -> Result<Option<Blockage>> {
        if run.posts() == 0 {
            return Ok(None);
        }
        let mut run = run.clone();
        for record in posts::after(&self.journal()?.connection, run.board(), run.posts())? {
            run.apply(&Event::Posted { record: record.into() });
        }
        Ok(run.blockage())
    }
}

impl Board {
    /// The latest version of each record, in the order in which they last changed.
    pub fn records(&self) -> Result<Vec<Record>> {
        self.listed(List::All, None)
    }

    fn listed(&self, list: List, limit: Option<u32>) -> Result<Vec<Record>> {
        posts::listed(&self.connection, &self.name, list, limit)
    }

    fn find(&self, id: &str) -> Result<Record> {
        let missing = || refuse(format!("there is no record {id:?}"), "`wave coord show` lists them");
        posts::find(&self.connection, id)?.ok_or_else(missing)
    }

    /// What is due from an agent, what it has asked for, and what else concerns it, in that order.
    fn inbox(&self, agent: &str) -> Result<Vec<Record>> {
        let capabilities = self.charter.member(agent).into_iter().flat_map(|member| &member.capabilities);
        let own = [format!("agent:{agent}"), "*".into()];
        let targets: Vec<_> =
            own.into_iter().chain(capabilities.map(|it| format!("capability:{it}"))).collect();
        let (due, news) = (targets.iter().map(|it| List::Due(it)), targets.iter().map(|it| List::News(it)));
        let mut records = Vec::<Record>::new();
        for list in due.chain([List::Asked(agent)]).chain(news) {
            for record in self.listed(list, Some(INBOX_RECORDS))?.into_iter().rev() {
                if !records.iter().any(|known| known.id == record.id) {
                    records.push(record);
                }
            }
        }
        Ok(records)
    }
}
