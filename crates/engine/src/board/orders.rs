//! What can be asked of a board, and by whom.

use anyhow::Result;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use wavelock_core::StepKey;
use wavelock_core::board::{Charter, Dependency, Kind, Record, Response, Source, State};
use wavelock_formats::waves::Lane;

use super::Board;
use crate::journal::posts::{self, List};
use crate::refusal::refuse;

const MAX_LINE_BYTES: usize = 1000;
const MAX_DETAIL_BYTES: usize = 8000;
const MAX_LINKS: usize = 20;

/// How far back a question is compared with decisions, and how far an agent's open tasks are counted.
const HORIZON: Option<u32> = Some(100);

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

    fn post(&self, author: &Author, draft: Record) -> Result<Record> {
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
            let text = format!("Settled by {decision}\n{}", answer.map_or(&decision.detail, |it| &it.text));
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

    fn act(&self, author: &Author, mut record: Record, act: Act, text: &str) -> Result<Record> {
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

    /// The parts of a draft that its author may choose, made safe to keep and to show.
    fn fair_copy(&self, author: &Author, draft: Record) -> Result<Record> {
        let (run, step) = match author {
            Author::Person(_) => (None, None),
            Author::Agent { id, .. }
                if !draft.agent_id.is_empty() && !draft.agent_id.eq_ignore_ascii_case(id) =>
            {
                return Err(refuse(
                    format!("you are agent {id}, and post as nobody else"),
                    "leave `--agent` out",
                ));
            }
            Author::Agent { run, step, .. } => (Some(run.clone()), Some(step.clone())),
        };
        let is_named = run.is_none() && !draft.agent_id.is_empty();
        let summary = self.line("the summary", &draft.summary)?;
        if summary.is_empty() {
            return Err(refuse("the summary is empty", "say in one line what it is about"));
        }
        let kind = if draft.dependency.is_some() { Kind::Request } else { draft.kind };
        let prefix = draft
            .dependency
            .as_ref()
            .map_or_else(|| format!("coord-{}", serde_json::json!(kind)), |_| "dep".into());
        let id = match &*draft.id {
            "" => format!("{}-{:012x}", prefix.replace('"', ""), fastrand::u64(..1 << 48)),
            id if posts::find(&self.connection, id)?.is_some() => {
                return Err(refuse(format!("there is a record {id} already"), "leave `--id` out"));
            }
            id => self.name_like("the id", id)?,
        };
        Ok(Record {
            id,
            kind,
            status: draft.status,
            board: self.name.clone(),
            lane: self.charter.wave.as_ref().map(|(lane, _)| lane.clone()),
            wave: self.charter.wave.as_ref().map(|(_, wave)| *wave),
            agent_id: if is_named {
                self.name_like("the agent", &draft.agent_id)?
            } else {
                author.id().into()
            },
            source: author.source(),
            priority: self.name_like(
                "the priority",
                if draft.priority.is_empty() { "normal" } else { &draft.priority },
            )?,
            detail: self.clean("the detail", &draft.detail, MAX_DETAIL_BYTES)?,
            targets: self.targets(draft.targets)?,
            artifact_refs: self.lines(draft.artifact_refs)?,
            depends_on: self.lines(draft.depends_on)?,
            dependency: draft.dependency.map(|it| self.dependency(it)).transpose()?,
            summary,
            run,
            step,
            ..Record::default()
        })
    }

    fn dependency(&self, asked: Dependency) -> Result<Dependency> {
        let lane = self.name_like("the lane", &asked.owner_lane)?;
        let lane = Lane::open(&self.root, self.charter.project.as_deref(), Some(&lane))?;
        let owner_lane = lane.name().to_string();
        if !lane.waves.contains_key(&asked.owner_wave) {
            return Err(refuse(
                format!("lane `{owner_lane}` has no wave {}", asked.owner_wave),
                "correct `--owner-lane` or `--owner-wave`, or ask a person with `wave feedback ask`",
            ));
        }
        let owner_board = Charter::board_of(self.charter.project.as_deref(), &owner_lane, asked.owner_wave);
        if owner_board == self.name {
            return Err(refuse(
                "a wave cannot depend on itself",
                "`wave coord post --kind request` asks one of its agents",
            ));
        }
        Ok(Dependency { owner_lane, owner_board, ..asked })
    }

    fn targets(&self, targets: Vec<String>) -> Result<Vec<String>> {
        let spell_out = |target: String| match target.split_once(':') {
            Some(("capability", name)) => {
                Ok(format!("capability:{}", self.name_like("a target", name)?.to_lowercase()))
            }
            _ => Ok(format!("agent:{}", self.name_like("a target", target.trim_start_matches("agent:"))?)),
        };
        self.lines(targets)?.into_iter().map(spell_out).collect()
    }

    /// A slip in a name would otherwise block the wave with nobody to see it.
    fn known_target(&self, target: &str) -> Result<String> {
        let Some(name) = target.strip_prefix("capability:") else {
            return Ok(format!("agent:{}", self.known_agent(target.trim_start_matches("agent:"))?));
        };
        let all: Vec<_> =
            self.charter.members.iter().flat_map(|it| &it.capabilities).map(String::as_str).collect();
        let missing = || {
            refuse(format!("no agent has the capability `{name}`"), format!("they have: {}", all.join(", ")))
        };
        all.contains(&name).then(|| target.into()).ok_or_else(missing)
    }

    fn known_agent(&self, id: &str) -> Result<String> {
        let all: Vec<_> = self.charter.members.iter().map(|member| &*member.id).collect();
        let missing =
            || refuse(format!("there is no agent {id:?}"), format!("the agents are: {}", all.join(", ")));
        self.charter.member(id).map(|member| member.id.clone()).ok_or_else(missing)
    }

    /// It may be shown in a command that a person copies.
    fn name_like(&self, what: &str, text: &str) -> Result<String> {
        let name = self.clean(what, text, 80)?;
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let odd = || refuse(format!("{what} cannot be {name:?}"), "use letters, digits, `.`, `_` and `-`");
        is_plain.then(|| name.clone()).ok_or_else(odd)
    }

    fn lines(&self, texts: Vec<String>) -> Result<Vec<String>> {
        if texts.len() > MAX_LINKS {
            return Err(refuse(
                format!("a flag may be repeated at most {MAX_LINKS} times"),
                "name a directory, or post again",
            ));
        }
        texts.iter().map(|text| self.line("a name", text)).collect()
    }

    fn line(&self, what: &str, text: &str) -> Result<String> {
        Ok(self.clean(what, text, MAX_LINE_BYTES)?.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Control characters go first, since one may stand in the middle of a secret.
    fn clean(&self, what: &str, text: &str, limit: usize) -> Result<String> {
        if text.len() > limit {
            return Err(refuse(
                format!("{what} is longer than {limit} bytes"),
                "shorten it, and name a file with `--artifact`",
            ));
        }
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        Ok((self.mask)(text.trim()))
    }
}
