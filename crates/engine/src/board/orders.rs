//! What can be asked of a board, and by whom.

mod fair_copy;
mod writes;

use anyhow::Result;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use wavelock_core::StepKey;
use wavelock_core::board::{Record, Source, State};

use super::Board;
use crate::journal::posts::{self, List};
use crate::refusal::refuse;

#[derive(Clone)]
pub enum Author {
    Person(String),
    /// Fixed by the socket that a step speaks on.
    Agent {
        id: String,
        run: String,
        step: StepKey,
        is_unattended: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Only what an author may choose is read from the record.
    Post(Box<Record>),
    Act {
        id: String,
        act: Act,
        text: String,
    },
    Read(Selection),
}

#[derive(Serialize, Deserialize)]
pub enum Act {
    Close(State),
    Answer { force: bool },
    Reassign(String),
    Escalate,
}

#[derive(Serialize, Deserialize)]
pub enum Selection {
    All,
    Blocking,
    Tickets,
    Dependencies,
    /// The author's own, unless another agent is named.
    Inbox(Option<String>),
    One(String),
}

impl Author {
    fn id(&self) -> &str {
        let (Self::Person(id) | Self::Agent { id, .. }) = self;
        id
    }

    fn source(&self) -> Source {
        if matches!(self, Self::Person(_)) { Source::Operator } else { Source::Agent }
    }
}

/// Puts a question to a person or, where there is none, only records that it would have been.
pub(crate) fn escalate(
    connection: &Connection,
    record: &mut Record,
    run: &str,
    is_unattended: bool,
) -> Result<()> {
    (record.is_ticket, record.run) = (true, Some(run.into()));
    record.status = if is_unattended { State::Cancelled } else { State::Open };
    record.assignees.clear();
    posts::append(connection, record)
}

impl Board {
    /// Returns the records that were written or asked for.
    pub fn serve(&self, author: &Author, order: Order) -> Result<Vec<Record>> {
        match order {
            Order::Read(selection) => self.read(author, selection),
            Order::Post(draft) => self.writing(|| self.post(author, *draft)),
            Order::Act { id, act, text } => {
                self.writing(|| self.act(author, self.visible(author, &id)?, act, &text))
            }
        }
    }

    /// What was resolved within the first `seen` posts is in the working tree. The rest is a later run's work.
    pub(super) fn deliver(&self, seen: u64) -> Result<()> {
        let later = posts::after(&self.connection, &self.name, seen)?;
        for mut record in self.listed(List::UnderWay, None)? {
            if later.iter().all(|it| it.id != record.id) {
                record.has_landed = true;
                self.writing(|| posts::append(&self.connection, &mut record).map(|()| record))?;
            }
        }
        Ok(())
    }

    /// Before a new run: opens again what was resolved by work that it does not take over.
    pub fn reopen(&self, is_kept: impl Fn(&String) -> bool) -> Result<()> {
        for mut record in self.listed(List::UnderWay, None)? {
            let helper = record.response.take().and_then(|response| self.charter.member(&response.by));
            if !helper.is_some_and(|helper| helper.steps.iter().all(&is_kept)) {
                record.status = State::Open;
                self.writing(|| posts::append(&self.connection, &mut record).map(|()| record))?;
            }
        }
        Ok(())
    }

    fn writing(&self, write: impl FnOnce() -> Result<Record>) -> Result<Vec<Record>> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let record = write()?;
        transaction.commit()?;
        Ok(vec![record])
    }

    fn read(&self, author: &Author, selection: Selection) -> Result<Vec<Record>> {
        let records = match selection {
            Selection::All => return self.records(),
            Selection::Blocking => return self.listed(List::Blocking, None),
            Selection::Tickets => return self.listed(List::Tickets, None),
            Selection::Dependencies => return self.listed(List::Dependencies, None),
            Selection::One(id) => vec![self.visible(author, &id)?],
            Selection::Inbox(None) => self.inbox(author.id())?,
            Selection::Inbox(Some(agent)) if agent == author.id() => self.inbox(&agent)?,
            Selection::Inbox(Some(agent)) => self.inbox(&self.known_agent(&agent)?)?,
        };
        // An agent that has read its answer need not run again for it.
        let is_news = |it: &&Record| it.is_question() && it.response.is_some() && !it.is_heard;
        for record in records.iter().filter(is_news).filter(|it| self.wrote(author, it)) {
            self.writing(|| {
                let mut latest = self.find(&record.id)?;
                latest.is_heard = latest.response == record.response;
                posts::append(&self.connection, &mut latest).map(|()| latest)
            })?;
        }
        Ok(records)
    }

    /// An agent sees its own board alone.
    fn visible(&self, author: &Author, id: &str) -> Result<Record> {
        let record = self.find(id)?;
        let is_inbound = record.dependency.as_ref().is_some_and(|it| it.owner_board == self.name);
        if author.source() == Source::Agent && record.board != self.name && !is_inbound {
            return Err(refuse(format!("{id} is on another board"), "`wave dep post` asks another lane"));
        }
        Ok(record)
    }

    fn wrote(&self, author: &Author, record: &Record) -> bool {
        (author.source(), record.source) == (Source::Agent, Source::Agent)
            && (&*record.agent_id, &record.board) == (author.id(), &self.name)
    }
}
