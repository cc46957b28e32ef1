//! Who is given a new record, and who may close or move one.

use anyhow::Result;
use wavelock_core::board::{Kind, Record, Response, Source, State};

use super::fair_copy::MAX_DETAIL_BYTES;
use super::{Act, Author, escalate};
use crate::board::Board;
use crate::journal::posts::{self, List};
use crate::refusal::refuse;

/// How far back a question is compared with decisions, and how far an agent's open tasks are counted.
const HORIZON: Option<u32> = Some(100);

impl Board {
    pub(super) fn post(&self, author: &Author, draft: Record) -> Result<Record> {
        let mut record = self.fair_copy(author, draft)?;
        if record.dependency.is_none() {
            record.targets = record.targets.iter().map(|it| self.known_target(it)).collect::<Result<_>>()?;
            record.readers = self.charter.owners(&record.artifact_refs).map(|it| it.id.clone()).collect();
            if record.asks() && record.status.is_open() {
                self.triage(&mut record)?;
            }
        }
        if record.kind == Kind::ResolvedByPolicy {
            for id in &record.depends_on {
                self.act(author, self.visible(author, id)?, Act::Close(State::Resolved), &record.summary)?;
            }
            record.status = State::Resolved;
        }
        self.put(author, record)
    }

    fn put(&self, author: &Author, mut record: Record) -> Result<Record> {
        match author {
            Author::Agent { run, is_unattended, .. } if record.waits_for_person() => {
                escalate(&self.connection, &mut record, run, *is_unattended)?
            }
            _ => posts::append(&self.connection, &mut record)?,
        }
        Ok(record)
    }

    /// A question is answered from earlier decisions, else routed to an agent, else put to a person.
    fn triage(&self, record: &mut Record) -> Result<()> {
        let load =
            |id: &str| self.listed(List::Due(&format!("agent:{id}")), HORIZON).map_or(0, |due| due.len());
        if !record.is_question() || !record.targets.is_empty() {
            record.assignees = self.charter.assign(record, load);
        }
        if record.kind != Kind::ClarificationRequest {
            record.is_ticket = record.is_question();
            return Ok(());
        }
        let decisions = self.listed(List::Decisions, HORIZON)?;
        if let Some(decision) = decisions.iter().rfind(|decision| decision.settles(record)) {
            let answer = decision.response.as_ref().filter(|_| decision.is_question());
            let way_on = format!("If that is no answer, ask again with `--depends-on {}`.", decision.id);
            let answer = answer.map_or(&decision.detail, |it| &it.text);
            let text = format!("Settled by {decision}. {way_on}\n{answer}");
            record.response = Some(Response { by: decision.id.clone(), source: Source::Launcher, text });
            (record.status, record.is_heard, record.assignees) = (State::Resolved, true, Vec::new());
            return Ok(());
        }
        if record.assignees.is_empty() {
            record.assignees.extend(self.charter.route(record).map(|member| member.id.clone()));
        }
        record.is_ticket = record.assignees.is_empty();
        record.status = if record.is_ticket { State::Open } else { State::InProgress };
        Ok(())
    }

    pub(super) fn act(&self, author: &Author, mut record: Record, act: Act, text: &str) -> Result<Record> {
        let (id, is_own) = (record.id.clone(), self.wrote(author, &record));
        if author.source() == Source::Agent {
            let is_taker = self.charter.takers(&record, &self.name).iter().any(|it| it.id == author.id());
            if record.is_ticket || matches!(act, Act::Answer { .. }) {
                let hint = "wait for theirs, or end your turn: you are run again with it";
                return Err(refuse(format!("only a person can answer or close {id}"), hint));
            } else if !(is_own || is_taker && !matches!(act, Act::Close(state) if state != State::Resolved)) {
                let hint = "an agent closes what it posted, and resolves what is assigned to it; post `evidence` instead";
                return Err(refuse(format!("{id} is not yours to close or move"), hint));
            }
        }
        let overrules = matches!(act, Act::Answer { force: true })
            || author.source() == Source::Operator && record.is_under_way();
        if !record.status.is_open() && !overrules {
            return Err(refuse(format!("{id} is closed already"), "`wave coord show` shows how"));
        }
        match act {
            Act::Answer { .. } | Act::Escalate if !record.is_question() => {
                return Err(refuse(
                    format!("{id} is no question"),
                    format!("`{}` closes it", record.remedy()),
                ));
            }
            Act::Escalate => (record.is_ticket, record.assignees) = (true, Vec::new()),
            Act::Reassign(_)
                if record.dependency.as_ref().map_or(&record.board, |it| &it.owner_board) != &self.name =>
            {
                return Err(refuse(
                    format!("{id} is for another board's agents"),
                    "name that board with `--wave` or `--run`",
                ));
            }
            Act::Reassign(target) => {
                record.targets = vec![self.known_target(&self.targets(vec![target])?[0])?];
                (record.assignees, record.is_ticket) = (self.charter.assign(&record, |_| 0), false);
            }
            Act::Close(state) if state.is_open() => {
                return Err(refuse("that status would leave it open", "give `resolved` or `cancelled`"));
            }
            Act::Close(_) | Act::Answer { .. } => {
                record.status = if let Act::Close(state) = act { state } else { State::Resolved };
                let text = self.clean("the response", text, MAX_DETAIL_BYTES)?;
                if text.is_empty() && record.is_question() && record.status == State::Resolved && !is_own {
                    return Err(refuse(
                        format!("{id} is a question, and needs an answer"),
                        "give it with `--response`",
                    ));
                }
                record.response = Some(Response { by: author.id().into(), source: author.source(), text });
                record.is_heard = is_own;
            }
        }
        self.put(author, record)
    }
}
