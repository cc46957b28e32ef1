//! `run --continuous`: one run for each item of a source, all under one plan.

mod foreman;
mod source;
mod summary;

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use wavelock_core::approval::Question;
use wavelock_core::budget::Scope;
use wavelock_core::event::{BatchItem, Status};
use wavelock_core::plan::{Branch, Plan, Workspace};
use wavelock_core::{Digest, Run};
use wavelock_engine::{Engine, History, Request, refuse};

use self::foreman::{Foreman, Job};
use self::source::Source;
pub(crate) use self::summary::Summary;
use crate::context::Context;
use crate::detach::Worker;
use crate::exit::Exit;

/// How the id of a batch starts.
const PREFIX: &str = "batch-";

#[derive(clap::Args)]
#[group(id = "batch")]
#[command(next_help_heading = "Batches")]
pub(crate) struct Args {
    /// Run the pipeline once for each item of --source
    #[arg(long, requires = "source", conflicts_with_all = ["from_step", "earlier"])]
    continuous: bool,
    /// `file:PATH`, an item a line, or `github:label=LABEL`, the open issues with that label
    #[arg(long, requires = "continuous", value_parser = Source::parse)]
    source: Option<Source>,
    /// How many items work at once
    #[arg(long, requires = "continuous", value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Take up no more than N items; 0 means all
    #[arg(long, requires = "continuous", value_name = "N", default_value_t = 0)]
    max_iterations: usize,
    /// The pause between items, such as 30s
    #[arg(long, requires = "continuous", default_value = "0s", value_parser = crate::times::duration)]
    delay: Duration,
    /// What follows a failed item
    #[arg(long, requires = "continuous", value_enum, default_value_t)]
    on_failure: OnFailure,
    /// Run every item anew, the finished ones too
    #[arg(long, requires = "continuous")]
    redo: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum OnFailure {
    /// The other items go on
    #[default]
    Skip,
    /// No further item starts
    Halt,
}

/// A source that has been read, and the plan for its items.
pub(crate) struct Batch<'a> {
    args: &'a Args,
    id: String,
    source: String,
    items: Vec<String>,
    plan: Plan,
}

impl Args {
    pub(crate) fn is_asked_for(&self) -> bool {
        self.continuous
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs.get()
    }

    pub(crate) fn read(&self, context: &Context, engine: &Engine, plan: &Plan) -> Result<Option<Batch<'_>>> {
        let Some(source) = &self.source else { return Ok(None) };
        refuse_shared_branch(plan)?;
        let source = source.seen_from(&context.dir);
        // A rehearsal must not pass for the real work.
        let identity = Digest::of(format!("{}\n{source}\n{}", plan.name, plan.is_simulated()));
        let id = format!("{PREFIX}{}", &identity.as_str()[..10]);
        let items = source.items(engine, plan)?;
        Ok(Some(Batch { args: self, id, source: source.to_string(), items, plan: plan.clone() }))
    }
}

impl Batch<'_> {
    /// What running it now would take up.
    pub(crate) fn pending(&self, engine: &Engine) -> Result<Vec<String>> {
        Ok(self.jobs(engine, &engine.journal()?.batch(&self.id)?).into_iter().map(|job| job.input).collect())
    }

    pub(crate) fn run(
        mut self,
        context: &Context,
        engine: &Engine,
        request: &dyn Fn() -> Request,
        worker: Option<&Worker>,
    ) -> Result<Exit> {
        let lock = engine.lock_batch(&self.id)?;
        let earlier = engine.journal()?.batch(&self.id)?;
        let queue = self.jobs(engine, &earlier);
        context.tell(format!("Batch {}: {} of {} to do", self.id, queue.len(), self.items.len()));
        let has_crashed =
            |history: &&History| history.run.status().is_none() && !engine.is_live(history.id());
        let crashed =
            earlier.iter().rfind(has_crashed).filter(|_| !self.args.redo).map(|history| &history.run);
        if let Some(run) = crashed {
            context.tell("It was interrupted, so it goes on under the plan and from the commit that it had.");
            self.plan = Plan::clone(run.plan());
        }
        let first = crashed.map(|run| run.start().clone());
        let is_whole = Foreman { batch: &self, context, engine, request }.work(queue, first, worker)?;
        drop(lock);

        let runs = engine.journal()?.batch(&self.id)?;
        if let Some(summary) = Summary::of(engine, &runs) {
            context.tell("");
            context.answer(serde_json::json!({"batch": summary}), || summary.text()).ok();
        }
        let by_item = by_item(&runs);
        let ends = self.items.iter().filter_map(|item| by_item.get(&Digest::of(item)));
        let exits: Vec<Exit> = ends.map(|history| history.run.status().into()).collect();
        let worst =
            [Exit::Failed, Exit::Waiting, Exit::Rejected].into_iter().find(|exit| exits.contains(exit));
        Ok(if is_whole { worst.unwrap_or(Exit::Done) } else { Exit::Failed })
    }

    fn jobs(&self, engine: &Engine, earlier: &[History]) -> VecDeque<Job> {
        let earlier = by_item(earlier);
        let is_new = |input: &&String| !earlier.contains_key(&Digest::of(input));
        let total = earlier.len() + self.items.iter().filter(is_new).count();
        let job = |input: &String| {
            let item = Digest::of(input);
            let resumes = match earlier.get(&item) {
                Some(history) if engine.is_live(history.id()) => return None,
                _ if self.args.redo => None,
                Some(history) if !was_cut_short(&history.run) => return None,
                history => history.filter(|history| !history.run.is_cleaned()),
            };
            Some(Job {
                input: input.clone(),
                place: BatchItem { batch: self.id.clone(), source: self.source.clone(), item, total },
                resumes: resumes.map(|history| history.id().into()),
            })
        };
        let most = NonZeroUsize::new(self.args.max_iterations).map_or(usize::MAX, NonZeroUsize::get);
        self.items.iter().filter_map(job).take(most).collect()
    }
}

pub(crate) fn is_id(id: &str) -> bool {
    id.starts_with(PREFIX)
}

/// The runs of the batch with this id or, given no id, of the batch that the latest run is in.
pub(crate) fn runs_of(engine: &Engine, id: Option<&str>) -> Result<Vec<History>> {
    let journal = engine.journal()?;
    let batch = match id {
        Some(id) => is_id(id).then(|| id.to_string()),
        None if journal.latest()?.is_none() => None,
        None => journal.find(None)?.run.start().batch.as_ref().map(|place| place.batch.clone()),
    };
    batch.map_or(Ok(Vec::new()), |batch| journal.batch(&batch))
}

fn by_item(runs: &[History]) -> HashMap<&Digest, &History> {
    runs.iter().filter_map(|history| Some((&history.run.start().batch.as_ref()?.item, history))).collect()
}

/// Whether it stopped for a reason that has nothing to do with its item.
fn was_cut_short(run: &Run) -> bool {
    match run.status() {
        None | Some(Status::Cancelled) => true,
        Some(Status::Waiting) => shortage(run).is_some() || run.parked().next().is_none(),
        _ => false,
    }
}

/// What the run ran out of, if every other run would too.
fn shortage(run: &Run) -> Option<String> {
    run.parked().find_map(|(_, question)| match question {
        Question::Budget(limit) if matches!(limit.scope, Scope::Day | Scope::UserDay) => {
            Some(format!("the limit of {limit} is reached"))
        }
        Question::Quota(reason) => Some(reason.clone()),
        _ => None,
    })
}

/// On one branch, each item would build on whichever ended before it.
fn refuse_shared_branch(plan: &Plan) -> Result<()> {
    for step in plan.all_steps() {
        if let Workspace::Project { branch: Some(Branch { name: Some(name), .. }) } = &step.workspace
            && let Some(name) = name.as_literal().filter(|name| !name.trim().is_empty())
        {
            return Err(refuse(
                format!("step `{}` names the branch `{name}`, and each item needs one of its own", step.id),
                "put `{{ pipeline_id }}` in its name",
            ));
        }
    }
    Ok(())
}
