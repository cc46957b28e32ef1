//! What the board does to a run: it holds closure back, and has agents run again.
//!
//! Workspaces are separate. So an agent that owes something after it has finished is recalled, and one that
//! cannot finish without another is blocked, and then recalled on top of that one's accepted work.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Effect, Node, Phase, Run, Stage};
use crate::board::{Blockage, Kind, Record};
use crate::event::{Event, Outcome, Status};
use crate::forge::Resource;
use crate::mode::Mode;
use crate::{Files, StepKey, Work};

/// How often an agent is started with a record in its inbox before a person must deal with it.
const MAX_SHOWINGS: usize = 2;

/// Agents that keep each other busy are paid for, so after this many recalls of one a person decides.
const MAX_RECALLS: u32 = 6;

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    posts: u64,
    /// The records that block, by id.
    open: Arc<BTreeMap<String, Matter>>,
}

#[derive(Clone, Debug)]
struct Matter {
    record: Arc<Record>,
    takers: Vec<String>,
    /// A node for each attempt that started while this was open.
    shown: Vec<usize>,
}

/// A node's dealings with the board, which outlast its visits.
#[derive(Clone, Debug, Default)]
pub(super) struct Seat {
    /// What it has asked for and not yet had.
    asked: Vec<Arc<Record>>,
    /// Those of them without which it cannot go on.
    blocked_on: Vec<String>,
    recalls: u32,
    /// The visits that the board caused, which no limit on routes counts.
    pub(super) free_visits: u32,
    /// The nodes whose work its next visit starts from, besides those that it needs.
    pub(super) builds_on: Vec<usize>,
    /// Where the work began that it broke off, so that its checks cover all of that.
    pub(super) began: Option<(Work, Files)>,
}

impl Node {
    pub fn is_blocked(&self) -> bool {
        self.phase == Phase::Waiting && !self.seat.blocked_on.is_empty()
    }

    fn blockers(&self) -> impl Iterator<Item = &Record> {
        self.seat.asked.iter().map(|it| &**it).filter(|record| self.seat.blocked_on.contains(&record.id))
    }
}

impl Run {
    /// The name of its board.
    pub fn board(&self) -> &str {
        self.plan.board.name(&self.plan.name, &self.start.run)
    }

    /// How many of the board's posts it has taken in.
    pub fn posts(&self) -> u64 {
        self.agenda.posts
    }

    /// A question that no agent is left to answer, and that must now be put to a person.
    pub fn overdue(&self) -> Option<&Record> {
        let has_given_up = |matter: &Matter, index: usize| {
            let node = &self.nodes[index];
            let is_done = matches!(node.phase, Phase::Ended(Outcome::Completed)) || node.is_blocked();
            is_done && !self.owes(matter, index)
                || matches!(
                    node.phase,
                    Phase::Ended(Outcome::Bypassed | Outcome::Skipped | Outcome::Diverted)
                )
        };
        let routed = self.agenda.open.values().filter(|it| it.record.is_question() && !it.record.is_ticket);
        let mut unanswered =
            routed.filter(|it| self.nodes_of(&it.takers).all(|index| has_given_up(it, index)));
        unanswered.next().map(|matter| &*matter.record).filter(|_| self.stopping.is_none())
    }

    /// The first thing on the board that keeps the run from closing; what only a person can settle comes first.
    pub fn blockage(&self) -> Option<Blockage> {
        let open = self.agenda.open.values();
        let Some(Matter { record, takers, .. }) =
            open.min_by_key(|it| (!it.record.is_ticket, it.takers.len()))
        else {
            let waiting = self.nodes.iter().filter(|node| node.is_blocked());
            let record = waiting.flat_map(Node::blockers).find(|record| record.dependency.is_some())?;
            let (code, remedy) = match record.awaits_landing() {
                true => (
                    "dependency-not-landed",
                    format!("closing that wave, or `{}`, unblocks it", record.remedy()),
                ),
                false => ("dependency-resolved", "`wave launch` goes on, on top of the working tree".into()),
            };
            return Some(Blockage { code, reason: record.to_string(), remedy });
        };
        let is_unassigned = takers.is_empty() && !record.is_outbound(self.board());
        let code = match record.kind {
            _ if record.is_ticket => "human-feedback-open",
            _ if record.is_question() => "clarification-open",
            _ if record.dependency.is_some() && is_unassigned => "dependency-assignment-unresolved",
            _ if record.dependency.is_some() => "dependency-open",
            Kind::Blocker => "blocker-open",
            _ if is_unassigned => "helper-assignment-unresolved",
            _ => "helper-assignment-open",
        };
        let more = match self.agenda.open.len() {
            1 => String::new(),
            all => format!(" and {} more", all - 1),
        };
        let remedy = format!("`{}` unblocks it", record.remedy());
        Some(Blockage { code, reason: format!("{record}{more}"), remedy })
    }

    pub(super) fn take_post(&mut self, record: &Arc<Record>) -> Option<Effect> {
        self.agenda.posts += 1;
        let takers = self.takers(record);
        let open = Arc::make_mut(&mut self.agenda.open);
        let shown = open.remove(&record.id).filter(|old| old.takers == takers).map(|old| old.shown);
        if record.is_blocking() {
            let matter = Matter { record: record.clone(), takers, shown: shown.unwrap_or_default() };
            open.insert(record.id.clone(), matter);
        }
        let author = record.step.as_ref().filter(|_| record.board == self.board());
        if let Some(&index) = author.and_then(|key| self.index.get(key))
            && !self.nodes[index].is_merge()
        {
            let asked = &mut self.nodes[index].seat.asked;
            let was_asked = asked.extract_if(.., |old| old.id == record.id).count() > 0;
            asked.extend((record.is_blocking() || was_asked && !record.is_heard).then(|| record.clone()));
        }
        let is_own_ticket = record.is_ticket && record.run.as_ref() == Some(&self.start.run);
        if is_own_ticket && self.plan.mode == Mode::DarkFactory && self.stopping.is_none() {
            self.error = Some(format!(
                "planning fault: nobody can answer in dark-factory mode, and {} asks {:?}. Put the answer in the plan.",
                record.agent_id, record.summary
            ));
            return self.stop(Status::Failed);
        }
        None
    }

    /// An attempt's prompt holds its inbox.
    pub(super) fn show_inbox(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.attempt == 1 && node.visit == 1 {
            node.seat.asked.retain(|record| record.is_blocking() || record.awaits_landing());
        }
        let Some(member) = self.plan.board.member_at(&node.key) else { return };
        let open = Arc::make_mut(&mut self.agenda.open).values_mut();
        open.filter(|matter| matter.takers.contains(&member.id)).for_each(|matter| matter.shown.push(index));
    }

    /// Like a failed step, each agent gets a new set of tries.
    pub(super) fn renew_agenda(&mut self) {
        Arc::make_mut(&mut self.agenda.open).values_mut().for_each(|matter| matter.shown.clear());
        for seat in self.nodes.iter_mut().map(|node| &mut node.seat) {
            seat.recalls = 0;
            seat.asked.retain(|record| {
                record.dependency.is_none() || record.is_blocking() || record.awaits_landing()
            });
        }
    }

    /// Sets a node aside if it waits for something. A request stops only an agent that failed without it.
    pub(super) fn block(&self, node: &Node, has_failed: bool) -> Option<Event> {
        if node.seat.asked.is_empty() || self.stopping.is_some() {
            return None;
        }
        // An agent that runs later cannot help first.
        let later = self.following(vec![self.index[&self.outwards(node).last()?.key]]);
        let counts = |record: &&Arc<Record>| {
            (has_failed || record.dependency.is_none())
                && (node.attempt > 0 || record.is_blocking())
                && !self.nodes_of(&self.takers(record)).any(|taker| later.contains(&taker))
        };
        let asked: Vec<_> = node.seat.asked.iter().filter(counts).collect();
        let must_wait = asked.iter().any(|record| has_failed || record.kind != Kind::Request);
        must_wait
            .then(|| Event::Blocked { at: node.at(), on: asked.iter().map(|it| it.id.clone()).collect() })
    }

    /// Runs an agent again that can now go on, or that owes something.
    pub(super) fn recall(&self) -> Option<Event> {
        if self.agenda.posts == 0 || self.stopping.is_some() || !self.is_unpublished() {
            return None;
        }
        let is_idle = |index: usize| {
            matches!(self.nodes[index].phase, Phase::Waiting | Phase::Parked(_) | Phase::Ended(_))
        };
        let freed = self.nodes.iter().filter(|node| node.is_blocked() && node.seat.recalls < MAX_RECALLS);
        let freed = freed.filter(|node| node.blockers().all(|record| self.is_delivered(record)));
        let owed = self.agenda.open.values().flat_map(|matter| {
            let owing = self.nodes_of(&matter.takers).filter(|&index| {
                let node = &self.nodes[index];
                (node.is_completed() || node.is_blocked())
                    && self.owes(matter, index)
                    && self.following(vec![index]).into_iter().all(is_idle)
            });
            owing.map(|index| self.recalled(&self.nodes[index], vec![matter.record.id.clone()]))
        });
        freed.map(|node| self.recalled(node, node.seat.blocked_on.clone())).chain(owed).next()
    }

    /// Whether a step that judges or ships work must wait: something blocks that no step from it on will take.
    pub(super) fn is_held_back(&self, node: &Node) -> bool {
        let judges = || {
            node.step.is_gate()
                || node.step.forge.creates.contains(&Resource::Pulls)
                || self.plan.board.member_at(&node.key).is_some_and(|member| member.closes)
        };
        if self.agenda.open.is_empty() || !judges() {
            return false;
        }
        let outermost = self.outwards(node).last().unwrap_or(node);
        let later = self.following(vec![self.index[&outermost.key]]);
        let is_later = |matter: &Matter| self.nodes_of(&matter.takers).any(|taker| later.contains(&taker));
        !self.agenda.open.values().any(is_later)
    }

    /// What happens when nothing else can, if the board is the cause.
    pub(super) fn stall(&self) -> Option<Event> {
        let mut blocked = self.nodes.iter().filter(|node| node.is_blocked()).peekable();
        if self.agenda.open.is_empty() && blocked.peek().is_none() {
            return None;
        }
        // Agents that wait for each other's accepted work: one must go first.
        let can_go_first = |node: &&Node| {
            node.seat.recalls < MAX_RECALLS
                && node.blockers().all(|record| !record.is_blocking() && record.dependency.is_none())
        };
        let first = blocked.find(can_go_first).filter(|_| self.agenda.open.is_empty());
        let status = if self.plan.mode == Mode::DarkFactory { Status::Failed } else { Status::Waiting };
        Some(
            first
                .map_or(Event::RunEnded { status }, |node| self.recalled(node, node.seat.blocked_on.clone())),
        )
    }

    pub(super) fn set_aside(&mut self, index: usize, on: &[String]) {
        let node = &mut self.nodes[index];
        let began = node.input.clone().map(|input| (input, node.earlier_state.clone()));
        let (failure, visit) = (node.failure.take(), node.visit);
        self.start_over(index);
        let node = &mut self.nodes[index];
        // Even if it had not begun, so that what it then builds on is never taken for its own work.
        node.seat.free_visits += u32::from(node.visit == visit);
        (node.visit, node.failure) = (visit + 1, failure);
        (node.seat.blocked_on, node.seat.began) = (on.into(), began);
    }

    pub(super) fn call_back(&mut self, index: usize, about: &[String], onto: &[StepKey]) {
        let node = &self.nodes[index];
        // A person approves a deploy for one exact tree.
        let gate = self.gate_of(node);
        let had = |record: &Record| about.contains(&record.id) && !record.is_blocking();
        let asked = node.seat.asked.iter().filter(|it| !had(it) && !self.is_delivered(it)).cloned().collect();
        let (first, helpers) = (gate.unwrap_or(index), onto.iter().filter_map(|key| self.index.get(key)));
        let helpers: Vec<_> = helpers.copied().collect();
        if gate.is_some() || !node.is_blocked() {
            self.start_over(first);
        }
        let own = self.nodes[index].output.as_ref().map(|_| index);
        self.nodes[first].seat.builds_on = own.into_iter().chain(helpers.clone()).collect();
        let node = &mut self.nodes[index];
        node.before.extend(helpers);
        (node.seat.asked, node.seat.blocked_on) = (asked, Vec::new());
        node.seat.recalls += 1;
    }

    /// Reopens a node and all after it. Each keeps what it has made.
    fn start_over(&mut self, index: usize) {
        let reopened = self.following(vec![index]);
        let visits: Vec<_> = reopened.iter().map(|&index| self.nodes[index].visit).collect();
        let was_called = self.nodes[index].is_called;
        self.reopen_all(&reopened, self.nodes[index].key.path.len());
        self.nodes[index].is_called = was_called;
        for (index, visit) in reopened.into_iter().zip(visits) {
            let node = &mut self.nodes[index];
            node.seat.free_visits += node.visit - visit;
            if node.visit > visit && node.step.is_process() && node.output.is_some() {
                node.seat.builds_on = vec![index];
            }
        }
    }

    fn recalled(&self, node: &Node, about: Vec<String>) -> Event {
        let settled = node.seat.asked.iter().filter(|record| !record.is_blocking());
        let helpers = settled.flat_map(|record| self.helpers(record)).filter(|it| it.is_completed());
        Event::Recalled { at: node.at(), about, onto: helpers.map(|it| it.key.clone()).collect() }
    }

    /// Another lane's work comes only with a new launch.
    fn is_delivered(&self, record: &Record) -> bool {
        let is_accepted = |node: &&Node| node.has_ended() && node.phase != Phase::Ended(Outcome::Failed);
        !record.is_blocking() && record.dependency.is_none() && self.helpers(record).iter().all(is_accepted)
    }

    /// The nodes whose work a record asked for.
    fn helpers(&self, record: &Record) -> Vec<&Node> {
        let takers = if record.is_question() { Vec::new() } else { self.takers(record) };
        self.nodes_of(&takers).map(|index| &self.nodes[index]).collect()
    }

    fn owes(&self, matter: &Matter, index: usize) -> bool {
        matter.shown.iter().filter(|shown| **shown == index).count() < MAX_SHOWINGS
            && self.nodes[index].seat.recalls < MAX_RECALLS
    }

    fn takers(&self, record: &Record) -> Vec<String> {
        self.plan.board.takers(record, self.board()).into_iter().map(|member| member.id.clone()).collect()
    }

    /// For each of these members, the step that is still to run, or else its last.
    fn nodes_of(&self, members: &[String]) -> impl Iterator<Item = usize> {
        members.iter().filter_map(|id| {
            let keys = self.plan.board.member(id)?.steps.iter();
            let steps = keys.filter_map(|step| self.index.get(&StepKey::top(step)));
            steps
                .clone()
                .find(|&&index| !self.nodes[index].is_completed())
                .or(steps.clone().next_back())
                .copied()
        })
    }

    fn is_unpublished(&self) -> bool {
        matches!(self.stage, Stage::Steps | Stage::Gathering(_))
    }
}
