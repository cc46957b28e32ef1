//! `wave draft --agentic`. A proposal is an artifact of its run, and reaches the project only when it is applied.

use anyhow::{Context as _, Result};
use serde_json::json;
use wavelock_core::budget::Amount;
use wavelock_core::event::Status;
use wavelock_engine::{Engine, History, Request, refuse};
use wavelock_formats::Diagnostics;
use wavelock_formats::profile::Profile;
use wavelock_formats::waves::draft::{Brief, Drafts, Spec};
use wavelock_formats::waves::{Lane, Options};

use super::{as_data, conclude, outline};
use crate::context::Context;
use crate::exit::{self, Exit};
use crate::follow::drive_and_conclude;
use crate::lanes::WhichLane;

pub(crate) struct Planner<'a> {
    pub context: &'a Context,
    pub engine: &'a Engine,
    pub lane: Lane,
    pub profile: Profile,
    pub brief: Brief,
}

impl<'a> Planner<'a> {
    /// Each round is a run of its own.
    pub(crate) fn propose(&self, task: &str, options: &Options, budget: &[Amount]) -> Result<Exit> {
        let Self { context, engine, lane, .. } = self;
        Drafts::new(lane, &self.profile, true)?;
        let (mut refused, mut rounds) = (None, lane.replans());
        loop {
            let plan = lane.planner(&self.brief, options, refused.as_ref())?;
            let request = Request { input: task.into(), budget: budget.into(), ..Request::default() };
            let history = drive_and_conclude(context, engine, engine.start(plan, request)?)?;
            if history.run.status() != Some(Status::Completed) {
                return Ok(history.run.status().into());
            }
            let proposal = proposal_of(engine, &history)?;
            match self.brief.specs(&proposal).and_then(|specs| self.draft(specs, true)) {
                Ok(drafts) => return self.offer(history.id(), &drafts, outline(&drafts.waves)),
                Err(errors) if rounds > 0 => {
                    context.tell("The proposal does not validate, so it goes back to the planner.");
                    (refused, rounds) = (Some((proposal, errors)), rounds - 1);
                }
                Err(errors) => {
                    exit::report(&errors.into(), context.json);
                    return Ok(Exit::Failed);
                }
            }
        }
    }

    /// The planner of a finished run, and what it proposed.
    pub(crate) fn of_run(context: &'a Context, engine: &'a Engine, id: &str) -> Result<(Self, Vec<Spec>)> {
        let history = engine.journal()?.load(Some(id))?;
        let (run, id) = (&history.run, history.id());
        let brief =
            Brief::of(run.plan()).filter(|_| run.status() == Some(Status::Completed) && !run.is_cleaned());
        let Some(brief) = brief else {
            return Err(refuse(
                format!("run {id} has no proposal"),
                "`wave draft --agentic --task \"...\"` makes one",
            ));
        };
        let which = WhichLane::of(brief.project.as_deref(), Some(&brief.lane), None);
        let ((lane, profile), specs) =
            (which.open_for_drafts(engine)?, brief.specs(&proposal_of(engine, &history)?)?);
        Ok((Self { context, engine, lane, profile, brief }, specs))
    }

    pub(crate) fn show(&self, id: &str, specs: Vec<Spec>) -> Result<Exit> {
        let drafts = self.draft(specs, true)?;
        self.offer(id, &drafts, drafts.waves.iter().map(|wave| format!("{}\n", wave.request)).collect())
    }

    /// All of the waves, unless some are `chosen`.
    pub(crate) fn apply(&self, mut specs: Vec<Spec>, chosen: &[u32], replaces: bool) -> Result<Exit> {
        let numbers: Vec<_> = specs.iter().map(Spec::number).collect();
        if let Some(unknown) = chosen.iter().find(|number| !numbers.contains(number)) {
            return Err(refuse(
                format!("wave {unknown} was not proposed"),
                format!("choose among {numbers:?}"),
            ));
        }
        specs.retain(|spec| chosen.is_empty() || chosen.contains(&spec.number()));
        conclude(self.context, self.engine.root(), &self.lane, &self.draft(specs, replaces)?)
    }

    /// With the faults of every wave, so that one round can mend them all.
    fn draft(&self, specs: Vec<Spec>, replaces: bool) -> Result<Drafts<'_>, Diagnostics> {
        let (mut drafts, mut errors) =
            (Drafts::new(&self.lane, &self.profile, replaces)?, Diagnostics::default());
        specs.into_iter().filter_map(|spec| drafts.add(spec).err()).for_each(|found| errors.extend(found));
        if errors.is_empty() { Ok(drafts) } else { Err(errors) }
    }

    fn offer(&self, id: &str, drafts: &Drafts, text: String) -> Result<Exit> {
        let data = json!({"type": "proposal", "run_id": id, "lane": self.lane.name(), "waves": as_data(&drafts.waves)});
        let next = format!(
            "`wave draft --show-run {id}` shows all of it, and `wave draft --apply-run {id}` writes it"
        );
        self.context.answer(data, || format!("{text}Nothing was written. {next}."))
    }
}

fn proposal_of(engine: &Engine, history: &History) -> Result<String> {
    let mut outputs = history.run.steps().flat_map(|node| &node.output);
    let stored =
        outputs.find_map(|it| it.artifacts.get(Brief::ARTIFACT)).context("the planner left no proposal")?;
    Ok(String::from_utf8_lossy(&engine.files(history.id()).read(&stored.digest)?).into())
}
