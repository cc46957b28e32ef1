//! Runs a lane's waves in order.

mod description;
mod readiness;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use wavelock_core::event::Status;
use wavelock_engine::{Engine, Request, refuse};
use wavelock_formats::Diagnostics;
use wavelock_formats::waves::{Label, Lane, Options, Wave};

use super::relaunch::{Earlier, look_back};
use super::state::{Progress, State};
use super::{Flags, conclude};
use crate::context::Context;
use crate::exit::{self, Exit};
use crate::follow::drive_and_conclude;

pub(crate) struct Launcher<'a> {
    context: &'a Context,
    flags: &'a Flags,
    engine: Engine,
    lane: Lane,
    state_file: Option<PathBuf>,
    progress: Progress,
    /// Every wave of the lane, as it stands now.
    waves: BTreeMap<u32, Wave>,
}

impl<'a> Launcher<'a> {
    /// Every wave must be valid, whichever are then chosen.
    pub(crate) fn new(context: &'a Context, flags: &'a Flags) -> Result<Self> {
        let engine = context.engine()?;
        let lane = flags.lane.open_with_waves(&engine)?;
        let state_file = flags.state_file.as_ref().map(|file| context.dir.join(file));
        let mut new = Self {
            context,
            flags,
            engine,
            lane,
            state_file,
            progress: Progress::default(),
            waves: BTreeMap::new(),
        };
        new.progress = new.state().progress(new.state_file.as_deref())?;
        new.waves = new.compile_all(new.lane.waves.keys().copied(), false)?;
        Ok(new)
    }

    /// Puts a board's views into the lane's state directory, and returns their paths.
    pub(crate) fn write_board(
        engine: &Engine,
        label: &Label,
        views: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        let state = State::of(engine, label);
        let write = |(name, content): (String, _)| {
            state.view(label, &name, content).map(|()| format!("{}/{name}", label.state_dir))
        };
        views.into_iter().map(write).collect()
    }

    fn state(&self) -> State<'_> {
        State {
            engine: &self.engine,
            root: self.lane.state_root(),
            dir: self.lane.state_dir().as_str().into(),
        }
    }

    fn compile(&self, number: u32, is_chosen: bool) -> Result<Wave, Diagnostics> {
        let flags = self.flags;
        let options = Options {
            executor: flags.executor.as_deref().map(str::to_lowercase),
            codex_sandbox: flags.codex_sandbox.clone(),
            timeout: Duration::from_secs(u64::from(flags.timeout_minutes) * 60),
            retries: flags.max_retries_per_wave.into(),
            stagger: Duration::from_millis(flags.agent_launch_stagger_ms.into()),
            skips_context7: flags.no_context7,
            is_due: is_chosen && !self.progress.completed_waves.contains(&number),
        };
        let mut wave = self.lane.compile(number, &options)?;
        (wave.label.commits, wave.label.state_file) = (flags.commit, self.state_file.clone());
        Ok(wave)
    }

    fn compile_all(
        &self,
        numbers: impl Iterator<Item = u32>,
        are_chosen: bool,
    ) -> Result<BTreeMap<u32, Wave>> {
        let (mut waves, mut faults) = (BTreeMap::new(), Diagnostics::default());
        for number in numbers {
            match self.compile(number, are_chosen) {
                Ok(wave) => drop(waves.insert(number, wave)),
                Err(found) => faults.extend(found),
            }
        }
        if faults.is_empty() { Ok(waves) } else { Err(faults.into()) }
    }

    pub(crate) fn is_simulated(&self, numbers: &[u32]) -> bool {
        self.flags.executor.as_deref() == Some("local")
            || numbers.iter().any(|it| self.waves[it].plan.is_simulated())
    }

    /// Adds the waves that the journal shows to have landed to the list of closed ones.
    pub(crate) fn reconcile(&mut self) -> Result<&BTreeSet<u32>> {
        for (number, wave) in &self.waves {
            let mut runs = self.engine.runs_of(&wave.plan.name)?;
            while let Some(history) = runs.next().filter(|_| !self.progress.has_closed(*number, false)) {
                let run = history?.run;
                if run.landed().is_some() {
                    self.progress.close(*number, run.start().simulated);
                }
            }
        }
        Ok(&self.progress.completed_waves)
    }

    pub(crate) fn save_progress(&self) -> Result<()> {
        self.state().save(&self.progress, self.state_file.as_deref())
    }

    pub(crate) fn choose(&self, first: u32, last: Option<u32>, skips_closed: bool) -> Result<Vec<u32>> {
        let mut chosen = Vec::from_iter(self.waves.keys().copied());
        let all = chosen.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        chosen.retain(|number| (first..=last.unwrap_or(u32::MAX)).contains(number));
        if chosen.is_empty() {
            return Err(refuse(
                "no wave is in that range",
                format!("lane `{}` has waves {all}", self.lane.name()),
            ));
        }
        chosen.retain(|number| {
            !skips_closed || !self.progress.has_closed(*number, self.is_simulated(&[*number]))
        });
        let waves = self.compile_all(chosen.iter().copied(), true)?;
        for notice in
            self.lane.notices.iter().chain(BTreeSet::from_iter(waves.values().flat_map(|it| &it.notices)))
        {
            self.context.tell(format!("warning: {notice}"));
        }
        Ok(chosen)
    }

    /// Stops at the first wave that has not closed after this many launches.
    pub(crate) fn run(&self, numbers: &[u32], launches: u32) -> Result<Exit> {
        if numbers.is_empty() {
            // A crash may have come between the last wave's landing and this.
            self.save_progress()?;
            let text = || format!("Every wave of lane `{}` has closed.", self.lane.name());
            return self.context.answer(json!({"type": "nothing_to_launch"}), text);
        }
        let Some(_lock) = self.state().lock()? else { return Ok(self.locked("another launch")) };
        self.write_manifest(&self.state())?;
        self.save_progress()?;
        for number in numbers {
            for left in (0..launches).rev() {
                match self.launch(*number)? {
                    (Exit::Done, _) => break,
                    (_, Some(Status::Failed)) if left > 0 => {}
                    (exit, _) => return Ok(exit),
                }
            }
        }
        Ok(Exit::Done)
    }

    fn locked(&self, holder: &str) -> Exit {
        let message = format!("lane `{}` is locked by {holder}", self.lane.name());
        exit::report(&refuse(message, "wait for it, or stop it with `wave cancel`"), self.context.json);
        Exit::Locked
    }

    fn launch(&self, number: u32) -> Result<(Exit, Option<Status>)> {
        let (context, engine) = (self.context, &self.engine);
        // The wave before may have changed the matrix, or even this wave's file.
        let Wave { mut plan, label, request, .. } = self.compile(number, true)?;
        let carry = match look_back(engine, &plan, &label)? {
            Earlier::Running(id) => return Ok((self.locked(&format!("run {id}")), None)),
            Earlier::Unfinished(history) => {
                context.tell(format!("Wave {number} is unchanged, so run {} goes on.", history.id()));
                let resumed = engine.resume(history.id(), &self.flags.budget)?;
                let history =
                    resumed.map_or(Ok(*history), |driver| drive_and_conclude(context, engine, driver))?;
                return Ok((conclude(context, engine, history)?, None));
            }
            Earlier::Agents(carry) => Some(carry),
            Earlier::Nothing => None,
        };
        self.refuse_half_commit(&label)?;
        self.drop_unusable(&mut plan, &label)?;
        State::of(engine, &label).describe(&plan, &label)?;
        engine.fetch_docs(&mut plan).iter().for_each(|warning| context.tell(format!("warning: {warning}")));
        plan.label = json!(label);
        let is_kept = |step: &String| carry.as_ref().is_some_and(|carry| carry.steps.contains(step));
        engine.board(&plan.name, plan.board.clone())?.reopen(is_kept)?;
        let request = Request {
            input: request,
            budget: self.flags.budget.clone(),
            carry,
            fleet: self.flags.workers.fleet(),
            ..Request::default()
        };
        let history = drive_and_conclude(context, engine, engine.start(plan, request)?)?;
        let status = history.run.status();
        Ok((conclude(context, engine, history)?, status))
    }
}
