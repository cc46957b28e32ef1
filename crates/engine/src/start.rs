//! Starting, resuming and cancelling runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use wavelock_core::budget::{Amount, Limit, Scope, Usage};
use wavelock_core::event::{Event, Start, Status};
use wavelock_core::plan::{Branch, Plan, Workspace};
use wavelock_core::{Commit, Digest, Line, Pattern, RelPath, Template};

use crate::driver::Driver;
use crate::journal::{History, RunLock};
use crate::refusal::refuse;
use crate::scratch::Scratch;
use crate::text::slug;
use crate::workshop::Workshop;
use crate::{Engine, repair, spending};

pub struct Request {
    pub input: String,
    /// Start from this revision instead of the working tree.
    pub base: Option<String>,
    /// Limits for the run, in place of the plan's.
    pub budget: Vec<Amount>,
    /// Gates that declare a default take it without asking.
    pub auto_approve: bool,
}

impl Engine {
    /// Freezes the plan and the starting commit, and records the start of a run.
    pub fn start(&self, mut plan: Plan, request: Request) -> Result<Driver> {
        let preparation = self.prepare_for(&plan, &[])?;
        let settings = preparation.settings.clone();
        plan.protected.extend(settings.hooks.iter().map(Pattern::literal));
        let programs =
            plan.executors().map(|executor| executor.runtime.name()).filter(|name| name.contains('/'));
        let programs: Vec<_> = programs.filter_map(|name| RelPath::new(name).ok()).collect();
        plan.protected.extend(programs.iter().map(Pattern::literal));
        let stamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let run = format!("{}-{stamp}-{:04x}", slug(&plan.name), fastrand::u16(..));

        let head = self.starting_commit(request.base.as_deref())?;
        let origin = match request.base {
            Some(_) => head.clone(),
            None => self.repo.snapshot(
                &head,
                &settings,
                Scratch::new_in(&self.cache_dir()?.join("scratch"))?.path(),
            )?,
        };
        // Git cannot have a branch `wave` and others below `wave/`.
        let separator = if self.repo.branch_tip("wave")?.is_some() { '-' } else { '/' };
        let plan_json = serde_json::to_string(&plan)?;
        let mut start = Start {
            pipeline: plan.name.clone(),
            plan: Digest::of(&plan_json),
            input: request.input,
            payers: preparation.accounts.payers(),
            requester: settings.person(),
            simulated: plan.is_simulated(),
            auto_approve: request.auto_approve,
            sandbox: "namespaces".into(),
            launch_branch: self.repo.current_branch()?,
            head,
            line: Line::new(format!("wave{separator}{run}"), origin),
            step_lines: BTreeMap::new(),
            run,
        };
        start.step_lines = self.step_lines(&plan, &start)?;

        let workshop = Workshop::new(self, Arc::new(plan.clone()), &start, Usage::default(), preparation)?;
        start.input = workshop.broker.secrets.mask_text(&start.input);
        let mut journal = self.journal()?;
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
        if run.is_cleaned() {
            return Err(refuse(format!("run {id} has been cleaned, so its work is gone"), "start a new run"));
        }
        let preparation = self.prepare_for(run.plan(), &run.start().payers)?;
        let person = preparation.settings.person();
        let workshop = Workshop::new(self, run.plan().clone(), run.start(), run.usage(), preparation)?;
        let mut opening = repair::answers(&self.repo, run, &person)?;
        for amount in budget {
            opening.extend(spending::raise(run, *amount, workshop.wallet.as_deref(), &person)?);
        }
        opening.push(Event::RunResumed);
        Ok(Some(Driver { journal, history, workshop, unshown: Vec::new(), opening, _lock: lock }))
    }

    /// Returns once the run has ended and its processes are gone.
    pub fn cancel(&self, id: Option<&str>) -> Result<History> {
        let mut journal = self.journal()?;
        let mut history = journal.load(id)?;
        let is_over = |history: &History| !matches!(history.run.status(), None | Some(Status::Waiting));
        if is_over(&history) {
            return Err(refuse(format!("run {} has already ended", history.id()), "`wave status` shows how"));
        }
        journal.record(&mut history, Event::CancelRequested)?;
        loop {
            let lock = RunLock::take(self.files(history.id()).dir())?;
            journal.catch_up(&mut history, |_, _| Ok(()))?;
            if is_over(&history) {
                return Ok(history);
            } else if lock.is_some() {
                // Nobody drives it, so nothing is left to stop.
                journal.record(&mut history, Event::RunEnded { status: Status::Cancelled })?;
                return Ok(history);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub(crate) fn lock(&self, id: &str) -> Result<RunLock> {
        RunLock::take(self.files(id).dir())?.ok_or_else(|| {
            refuse(
                format!("run {id} is still running"),
                format!("`wave logs {id} --follow` shows it; `wave cancel {id}` stops it"),
            )
        })
    }

    fn starting_commit(&self, base: Option<&str>) -> Result<Commit> {
        self.repo.git.commit_of(base.unwrap_or("HEAD"))?.ok_or_else(|| match base {
            Some(base) => refuse(
                format!("the base `{base}` names no commit"),
                "give a branch, a tag or a commit of this repository",
            ),
            None => {
                refuse("this repository has no commit yet", "make one: `git add -A && git commit -m Start`")
            }
        })
    }

    /// The first step to name a branch fixes where it starts.
    fn step_lines(&self, plan: &Plan, start: &Start) -> Result<BTreeMap<String, Line>> {
        let render = |template: &Option<Template>| {
            let text = template.as_ref()?.render(|value| start.value(value).ok_or(())).ok()?;
            Some(text.trim().to_string()).filter(|text| !text.is_empty())
        };
        let mut origins: BTreeMap<String, Commit> = BTreeMap::new();
        let mut lines = BTreeMap::new();
        for step in plan.all_steps() {
            let Workspace::Project { branch: Some(Branch { name, base }) } = &step.workspace else {
                continue;
            };
            let base_commit = |origins: &BTreeMap<String, Commit>| match render(base) {
                Some(base) => {
                    origins.get(&base).cloned().map_or_else(|| self.starting_commit(Some(&base)), Ok)
                }
                None => Ok(start.head.clone()),
            };
            let line = match render(name) {
                None => Line::new(&start.line.name, base_commit(&origins)?),
                Some(name) if origins.contains_key(&name) => Line::new(&name, origins[&name].clone()),
                Some(name) if self.repo.is_branch_name(&name)? => {
                    let origin = self.repo.branch_tip(&name)?.map_or_else(|| base_commit(&origins), Ok)?;
                    origins.insert(name.clone(), origin.clone());
                    Line::new(name, origin)
                }
                Some(name) => {
                    let message =
                        format!("step `{}` names the branch {name:?}, which git does not accept", step.id);
                    return Err(refuse(
                        message,
                        "use a name without spaces or punctuation, such as `{{ pipeline_id }}`",
                    ));
                }
            };
            lines.insert(step.id.clone(), line);
        }
        Ok(lines)
    }
}
