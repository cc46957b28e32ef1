use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;
use wavelock_core::approval::Question;
use wavelock_core::board::Blockage;
use wavelock_core::budget::{Amount, Scope};
use wavelock_core::event::{Outcome, Payer, Status};
use wavelock_core::{Cause, Link, Node, Phase, Run, Work};
use wavelock_engine::{Dossier, Engine, History, repair_branch};

use super::{is_left_out, name_of};
use crate::amount::typed;
use crate::text::{duration, shorten};

/// A run as it stands.
#[derive(Serialize)]
pub struct RunView {
    pub run_id: String,
    pub pipeline: String,
    pub status: String,
    pub simulated: bool,
    pub input: String,
    pub requester: String,
    pub payers: Vec<Payer>,
    pub started_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Timestamp>,
    pub elapsed: String,
    pub elapsed_ms: i64,
    pub tokens: u64,
    pub cost_usd: f64,
    /// The one that lands.
    pub branch: Option<String>,
    pub branches: Vec<String>,
    pub landed: bool,
    /// A `test_suite` check passed on exactly the commit that lands.
    pub tested: bool,
    /// The commit in that branch's history that holds the user's uncommitted work.
    pub uncommitted: Option<String>,
    pub error: Option<String>,
    /// What on the board keeps it from closing, and what would let it.
    pub blocked: Option<Blockage>,
    /// Why there was nothing to do, if a contract found so.
    pub declined: Option<String>,
    #[serde(skip)]
    pub moved: Option<String>,
    /// From the steps' `outcomes`.
    pub links: Vec<Link>,
    /// The pipeline's named outputs: the content of a field, or the file that holds an artifact.
    pub outputs: BTreeMap<String, String>,
    pub steps: Vec<StepView>,
    /// What waits for a person's approval.
    pub questions: Vec<Dossier>,
    /// Files that changed after the last gate that a person opened.
    pub unapproved: Vec<String>,
    /// What the user can do next.
    pub next: Vec<String>,
}

#[derive(Serialize)]
pub struct StepView {
    pub id: String,
    pub state: String,
    pub attempts: u32,
    pub checks: Vec<CheckView>,
    pub error: Option<String>,
    /// Holds the latest attempt's prompt and output.
    pub transcript: Option<String>,
}

#[derive(Serialize)]
pub struct CheckView {
    pub kind: &'static str,
    pub passed: bool,
    /// `passed`, `failed` or `waived`.
    pub result: &'static str,
}

impl RunView {
    pub fn new(engine: &Engine, history: &History) -> Self {
        let (run, start) = (&history.run, history.run.start());
        let is_live = engine.was_live(history);
        let until = if is_live { Timestamp::now() } else { history.ended.unwrap_or(history.last_event) };
        let elapsed_ms = until.as_millisecond() - history.started.as_millisecond();
        let branches: Vec<_> = run.results().iter().map(|work| work.branch().to_string()).collect();
        let can_go_on =
            !run.is_cleaned() && !matches!(run.status(), Some(Status::Completed | Status::Rejected));
        let blocked = can_go_on.then(|| engine.blockage(run).ok().flatten()).flatten();
        let step = |node: &Node| StepView {
            id: node.key.to_string(),
            state: step_state(run, node, is_live),
            attempts: node.attempt,
            checks: node
                .check_results()
                .map(|(kind, result, _)| CheckView { kind, passed: result == "passed", result })
                .collect(),
            error: node.trouble().map(|failure| failure.message.clone()),
            transcript: Some(engine.files(&start.run).attempt_dir(&node.at()))
                .filter(|dir| dir.exists())
                .map(|dir| dir.display().to_string()),
        };
        Self {
            run_id: start.run.clone(),
            pipeline: start.pipeline.clone(),
            status: match run.status() {
                Some(_) if run.declined().is_some() => "rejected".into(),
                Some(status) => name_of(status),
                None => if is_live { "running" } else { "interrupted" }.into(),
            },
            declined: run
                .declined()
                .map(|node| node.failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default()),
            moved: run
                .continuations()
                .last()
                .map(|more| more.work.branch())
                .filter(|old| run.results().last().is_some_and(|new| new.branch() != *old))
                .map(|old| {
                    format!("{old} stays as it was: it is checked out, or the work had to be rebased.")
                }),
            links: run
                .steps()
                .filter(|node| node.is_completed())
                .flat_map(|node| &node.output)
                .flat_map(|output| output.links.clone())
                .collect(),
            outputs: engine.outputs(run),
            simulated: start.simulated,
            input: start.input.clone(),
            requester: start.requester.clone(),
            payers: start.payers.clone(),
            started_at: history.started,
            completed_at: history.ended,
            elapsed: duration(elapsed_ms),
            elapsed_ms,
            tokens: run.usage().tokens(),
            cost_usd: run.usage().dollars(),
            branch: branches.last().cloned(),
            branches,
            landed: run.landed().is_some(),
            tested: run.results().last().is_some_and(|work| run.was_tested(&work.commit)),
            uncommitted: start
                .uncommitted()
                .filter(|commit| run.results().last().is_some_and(|work| work.line.origin == **commit))
                .cloned(),
            error: run.error().map(String::from),
            steps: in_outline(run).into_iter().map(step).collect(),
            questions: engine
                .dossiers(run)
                .into_iter()
                .flatten()
                .filter(|dossier| dossier.question.takes_approval())
                .collect(),
            unapproved: engine.unapproved(run).into_iter().flatten().collect(),
            next: blocked.iter().map(Blockage::to_string).chain(next_moves(run, is_live)).collect(),
            blocked,
        }
    }
}

pub fn step_state(run: &Run, node: &Node, is_live: bool) -> String {
    let is_asking =
        || run.parked().any(|(parked, _)| run.ancestors(parked).any(|outer| outer.key == node.key));
    match node.phase {
        Phase::Ended(Outcome::Completed) if is_left_out(run, &node.key) => "skipped",
        Phase::Waiting if node.is_expanded() && is_asking() => "waiting",
        Phase::Waiting if node.is_blocked() => "blocked",
        Phase::Waiting if !node.is_expanded() => "pending",
        Phase::Ended(Outcome::Blocked | Outcome::Bypassed) => "skipped",
        Phase::Ended(Outcome::Declined) => "rejected",
        Phase::Ended(outcome) => return name_of(outcome),
        Phase::Parked(_) => "waiting",
        _ if !is_live => "stopped",
        Phase::Pausing if node.setback.is_some() => "rate_limited",
        Phase::Working if node.step.id != node.planned.id => "reworking",
        Phase::Waiting | Phase::Working => "running",
        Phase::Checking { .. } => "checking",
        Phase::Returning(_) | Phase::Ready | Phase::Failing | Phase::Pausing => "retrying",
    }
    .into()
}

/// Each step followed by those that it runs, and each merge once.
pub fn in_outline(run: &Run) -> Vec<&Node> {
    let standing =
        run.steps().filter(|node| run.node(&node.key).is_some_and(|latest| std::ptr::eq(latest, *node)));
    let mut nodes: Vec<_> = standing.collect();
    let places: HashMap<_, _> = nodes.iter().enumerate().map(|(place, node)| (&node.key, place)).collect();
    nodes.sort_by_cached_key(|node| {
        Vec::from_iter(run.outwards(node).map(|outer| places.get(&outer.key)))
            .into_iter()
            .rev()
            .collect::<Vec<_>>()
    });
    nodes
}

fn next_moves(run: &Run, is_live: bool) -> Vec<String> {
    let id = &run.start().run;
    let for_step = |node: &Node| match (&node.phase, node.failure.as_ref().map(|failure| &failure.cause)) {
        (Phase::Parked(Question::Repair(reason)), _) => Some(format!(
            "{}. Fix it in a commit on branch {}, then `wave resume {id}`",
            shorten(reason, 200),
            repair_branch(run, node)
        )),
        (Phase::Parked(Question::Quota(reason)), _) => {
            Some(format!("{}; once that is dealt with, `wave resume {id}`", shorten(reason, 300)))
        }
        (Phase::Parked(Question::Budget(limit)), _) => {
            let spent =
                if limit.scope == Scope::Step { node.usage } else { run.usage() }.of(limit.amount.unit);
            let more = typed(Amount {
                value: limit.amount.value.saturating_add(spent.max(limit.amount.value)),
                ..limit.amount
            });
            Some(format!(
                "the limit of {limit} is reached; `wave resume {id} --budget {more}` raises it and goes on"
            ))
        }
        (Phase::Ended(Outcome::Failed), Some(Cause::Policy(violations))) => {
            Some(format!("{}, and start a new run", violations.first()?.remedy()))
        }
        _ => None,
    };
    let for_run = match run.status() {
        _ if run.is_cleaned() => return Vec::new(),
        None if is_live => Some(format!("`wave logs {id} --follow` to watch, `wave cancel {id}` to stop")),
        Some(Status::Completed) if run.landed().is_some() => None,
        Some(Status::Completed)
            if run.declined().is_some()
                && run
                    .steps()
                    .any(|node| node.is_completed() && node.work().is_some_and(Work::has_changes)) =>
        {
            Some(format!("earlier steps changed files, which are on no branch; `wave diff {id}` shows them"))
        }
        Some(Status::Completed) if !run.results().is_empty() => {
            Some(format!("`wave diff {id}` to read the change, `wave land {id}` to take it"))
        }
        Some(Status::Completed) => {
            let has_artifacts = run
                .steps()
                .any(|node| node.output.as_ref().is_some_and(|output| !output.artifacts.is_empty()));
            has_artifacts.then(|| format!("`wave artifacts {id}` to see what it produced"))
        }
        None | Some(Status::Failed | Status::Cancelled) => {
            Some(format!("`wave logs {id}` to see what happened, `wave resume {id}` to go on"))
        }
        Some(Status::Waiting) if run.parked().next().is_none() => {
            Some(format!("`wave resume {id}` to go on"))
        }
        Some(Status::Waiting | Status::Rejected) => None,
    };
    let is_asking = matches!(run.status(), None | Some(Status::Waiting))
        && run.parked().any(|(_, question)| question.takes_approval());
    let for_gate = is_asking.then(|| format!("`wave diff {id}` to read it; `wave approve {id}`, `wave send-back {id} --note …` or `wave reject {id} --reason …`; then `wave resume {id}`"));
    let mut moves: Vec<_> = run.steps().filter_map(for_step).chain(for_gate).chain(for_run).collect();
    moves.dedup();
    moves
}
