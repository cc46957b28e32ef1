//! Starting, resuming and cancelling runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use wavelock_core::budget::{Amount, Limit, Scope, Usage};
use wavelock_core::event::{BatchItem, Event, Start, Status};
use wavelock_core::plan::{Executor, Plan};
use wavelock_core::remote::Fleet;
use wavelock_core::{Commit, Digest, Line, Pattern, RelPath, Run};

use crate::driver::Driver;
use crate::journal::{History, RunLock};
use crate::refusal::refuse;
use crate::remote::share_here;
use crate::repo::Settings;
use crate::scratch::Scratch;
use crate::text::slug;
use crate::threads::together;
use crate::uncommitted::refuse_secrets;
use crate::workshop::{Occasion, Workshop};
use crate::{Carry, Engine, continuation, lines, repair, spending};

/// How long to wait for a process that has ended a run, and still holds its lock.
const CLEARING_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Request {
    pub input: String,
    /// Start from this revision instead of the working tree.
    pub base: Option<String>,
    /// Limits for the run, in place of the plan's.
    pub budget: Vec<Amount>,
    /// Gates that declare a default take it without asking.
    pub auto_approve: bool,
    pub batch: Option<BatchItem>,
    /// Start from the same commit and uncommitted work as this earlier run.
    pub like: Option<Start>,
    pub carry: Option<Carry>,
    /// It is a test, whose people are scripted too.
    pub is_test: bool,
    /// Run the attempts and checks on these workers.
    pub fleet: Option<Fleet>,
}

impl Engine {
    /// Freezes the plan and the starting commit, and records the start of a run.
    pub fn start(&self, mut plan: Plan, request: Request) -> Result<Driver> {
        let starting_point = |settings: &Settings| match &request.like {
            Some(earlier) => Ok((earlier.head.clone(), earlier.line.origin.clone())),
            None => self.starting_point(request.base.as_deref(), settings),
        };
        let branches = || {
            let current = self.repo.current_branch()?;
            anyhow::Ok((self.repo.refs_for_steps(current.as_deref())?, current))
        };
        let (prepared, branches) = together(
            || self.prepare_beside(&share_here(&plan, request.fleet.as_ref()), &[], starting_point),
            branches,
        );
        let ((preparation, (head, origin)), (refs, launch_branch)) = (prepared?, branches?);
        let settings = preparation.settings.clone();
        self.fetch_docs(&mut plan);
        plan.protected.extend(settings.hooks.iter().map(Pattern::literal));
        settings.plan_commit_hook(&mut plan)?;
        let programs = plan.executors().map(Executor::program).filter(|name| name.contains('/'));
        let programs: Vec<_> = programs.filter_map(|name| RelPath::new(name).ok()).collect();
        plan.protected.extend(programs.iter().map(Pattern::literal));
        let stamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let new_id = || format!("{}-{stamp}-{:04x}", slug(&plan.name), fastrand::u16(..));
        let run =
            std::iter::repeat_with(new_id).find(|id| !self.files(id).dir().exists()).unwrap_or_default();

        // Git cannot have a branch `wave` and others below `wave/`.
        let separator = if self.repo.branch_tip("wave")?.is_some() { '-' } else { '/' };
        let plan_json = serde_json::to_string(&plan)?;
        let mut start = Start {
            pipeline: plan.name.clone(),
            plan: Digest::of(&plan_json),
            input: request.input,
            payers: preparation.accounts.payers(),
            requester: settings.person(),
            simulated: plan.is_simulated() || request.is_test,
            auto_approve: request.auto_approve,
            sandbox: self.host.sandbox.to_string(),
            launch_branch,
            base: request.like.map_or(request.base, |earlier| earlier.base),
            head,
            line: Line::new(format!("wave{separator}{run}"), origin),
            step_lines: BTreeMap::new(),
            carried: BTreeMap::new(),
            batch: request.batch,
            fleet: request.fleet,
            worktree: self.repo.worktree(),
            notes: Vec::new(),
            run,
        };
        start.step_lines = lines::at_start(&self.repo, &plan, &start)?;
        if let Some(carry) = &request.carry {
            self.carry(carry, &plan, &mut start)?;
        }

        let open_workshop = || {
            let (plan, spent) = (Arc::new(plan.clone()), Usage::default());
            Workshop::with_refs(self, plan, Occasion::of(&start), spent, preparation, refs)
        };
        let (workshop, journal) = together(open_workshop, || {
            self.repo.await_pins();
            self.journal()
        });
        let (workshop, mut journal) = (workshop?, journal?);
        refuse_secrets(&workshop, &start)?;
        let workshop = workshop.dispatching(self, &start, Usage::default(), Vec::new())?;
        start.input = workshop.broker.secrets.mask_text(&start.input);
        let lock = self.lock(&start.run)?;
        let origins = start.step_lines.values().chain([&start.line]).map(|line| &line.origin);
        for origin in origins.collect::<std::collections::BTreeSet<_>>() {
            self.repo.pin(&start.run, origin)?;
        }
        let (history, first) = journal.create(plan, &plan_json, start)?;
        let limit = |amount| Event::LimitSet {
            limit: Limit { scope: Scope::Run, amount },
            step: None,
            by: settings.person(),
        };
        let opening = request.budget.into_iter().map(limit).collect();
        Ok(Driver { journal, history, workshop, unshown: vec![first], opening, _lock: lock })
    }

    /// Takes a run up where it stopped, under its frozen plan. Nothing if it has no work left.
    pub fn resume(&self, id: &str, budget: &[Amount]) -> Result<Option<Driver>> {
        let journal = self.journal()?;
        let lock = self.lock(journal.find(Some(id))?.id())?;
        let history = journal.load(Some(id))?;
        let run = &history.run;
        if matches!(run.status(), Some(Status::Completed | Status::Rejected)) {
            return Ok(None);
        }
        let (workshop, person) = self.reopen(run)?;
        let mut opening = repair::answers(&self.repo, run, &person)?;
        for amount in budget {
            opening.extend(spending::raise(run, *amount, workshop.wallet.as_deref(), &person)?);
        }
        opening.push(Event::RunResumed);
        Ok(Some(Driver { journal, history, workshop, unshown: Vec::new(), opening, _lock: lock }))
    }

    /// Gives a finished run's last maker, or the step `to`, a note to work on.
    pub fn take_further(&self, id: Option<&str>, note: &str, to: Option<&str>) -> Result<Driver> {
        let journal = self.journal()?;
        let id = journal.find(id)?.id().to_string();
        let (lock, history) = (self.lock(&id)?, journal.load(Some(&id))?);
        let to = continuation::addressee(&history.run, to)?;
        let (workshop, person) = self.reopen(&history.run)?;
        let opening =
            vec![Event::Continued(continuation::prepare(&workshop, &history.run, person, note, to)?)];
        Ok(Driver { journal, history, workshop, unshown: Vec::new(), opening, _lock: lock })
    }

    /// Also says who the user is.
    fn reopen(&self, run: &Run) -> Result<(Workshop, String)> {
        if run.is_cleaned() {
            return Err(refuse(
                format!("run {} has been cleaned, so its work is gone", run.start().run),
                "start a new run",
            ));
        }
        self.require_level(&run.start().sandbox)?;
        let preparation =
            self.prepare_for(&share_here(run.plan(), run.start().fleet.as_ref()), &run.start().payers)?;
        let person = preparation.settings.person();
        let workshop = Workshop::new(self, run.plan().clone(), run.start(), run.usage(), preparation)?;
        let errands = run.steps().filter_map(|node| Some(node.errand.as_ref()?.ticket.clone()));
        Ok((workshop.dispatching(self, run.start(), run.usage(), errands.collect())?, person))
    }

    /// Returns once the run has ended and its processes are gone.
    pub fn cancel(&self, id: Option<&str>) -> Result<History> {
        let mut journal = self.journal()?;
        let mut history = journal.load(id)?;
        let is_over = |history: &History| !matches!(history.run.status(), None | Some(Status::Waiting));
        if is_over(&history) {
            return Err(refuse(format!("run {} has already ended", history.id()), "`wave status` shows how"));
        }
        let mut must_ask = true;
        loop {
            // Taken before asking, so that a waiting prompt does not mistake the request for an answer.
            let dir = self.files(history.id());
            let lock = if RunLock::is_held(dir.dir()) { None } else { RunLock::take(dir.dir())? };
            // A resume that was already on its way wipes out the request.
            journal.catch_up(&mut history, |_, entry| {
                must_ask |= matches!(entry.event, Event::RunResumed);
                Ok(())
            })?;
            if !is_over(&history) && std::mem::take(&mut must_ask) {
                journal.record(&mut history, Event::CancelRequested)?;
            }
            let has_errands = history.run.steps().any(|node| node.errand.is_some());
            if lock.is_some() && !is_over(&history) && (history.run.is_deploying() || has_errands) {
                // A crash cut it off. Before the run ends, workers are stopped and a deploy is validated.
                drop(lock);
                let Some(mut driver) = self.resume(history.id(), &[])? else { continue };
                driver.opening.push(Event::CancelRequested);
                return driver.drive(&Default::default(), &mut |_, _| {});
            } else if lock.is_some() {
                // Nobody drives it, so nothing is left to stop.
                if !is_over(&history) {
                    journal.record(&mut history, Event::RunEnded { status: Status::Cancelled })?;
                }
                return Ok(history);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The commit, and the one on top of it that holds the working tree unless a base is named.
    fn starting_point(&self, base: Option<&str>, settings: &Settings) -> Result<(Commit, Commit)> {
        let head = lines::starting_commit(&self.repo, base)?;
        if base.is_some() {
            return Ok((head.clone(), head));
        }
        let scratch = Scratch::new_in(&self.cache_dir()?.join("scratch"))?;
        let origin = self.repo.snapshot(&head, settings, scratch.path())?;
        Ok((head, origin))
    }

    /// Whether some process drove the run when `history` was read. It may have ended it and gone since.
    pub fn was_live(&self, history: &History) -> bool {
        let latest = || self.journal()?.mark(Some(history.id()));
        history.run.status().is_none()
            && (self.is_live(history.id()) || latest().is_ok_and(|mark| mark > history.head().0))
    }

    pub(crate) fn lock(&self, id: &str) -> Result<RunLock> {
        let asked = Instant::now();
        loop {
            if let Some(lock) = RunLock::take(self.files(id).dir())? {
                return Ok(lock);
            }
            if asked.elapsed() > CLEARING_UP || self.journal()?.load(Some(id))?.run.status().is_none() {
                return Err(refuse(
                    format!("run {id} is still running"),
                    format!("`wave logs {id} --follow` shows it; `wave cancel {id}` stops it"),
                ));
            }
        }
    }
}
