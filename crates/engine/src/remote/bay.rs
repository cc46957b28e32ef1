//! Where a worker carries out one order at a time, with a workshop that stays ready for the run's next.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use wavelock_core::budget::Usage;

use wavelock_core::{Cause, Commit, Digest, Failure};
use wavelock_sandbox::Stop;
use wavelock_sandbox::workspace::remove_all;

use super::calls::queue_of;
use super::order::{self, LOGS, ORDER, Order, Outcome, REPORT, Report, Scenes, Summons, Task, Terms};
use super::uplink::Caller;
use super::{Label, Uplink, Worker};
use crate::board::{views_dir, write_views};
use crate::crew::{failure_texts, verdict_texts};
use crate::journal::{RunFiles, RunLock};
use crate::repo::Repo;
use crate::repo::parcels::{Parcels, Persistence};
use crate::scratch::Scratch;
use crate::spending::Wallet;
use crate::untrusted::Untrusted;
use crate::workshop::{Occasion, Workshop};
use crate::{Engine, attempt};

/// A bay passes for a run in the worker's clone. No pipeline's name gives a run's id this start.
const PREFIX: &str = "+bay-";

/// Names the pin that keeps the latest starting commit here, so that the next run fetches only what is new.
const WARM: (&str, &str) = ("+worker", "latest");

pub(super) struct Bay {
    name: String,
    serves: (Digest, Label),
    repo: Repo,
    files: RunFiles,
    parcels: Arc<Parcels>,
    last_parcel: Option<Commit>,
    workshop: Option<Workshop>,
    _dir: Scratch,
    _lock: RunLock,
}

impl Bay {
    pub(super) fn open(engine: &Engine, summons: &Summons) -> Result<Self> {
        let name = format!("{PREFIX}{:016x}", fastrand::u64(..));
        engine.journal()?;
        let files = engine.files(&name);
        let lock = RunLock::take(files.dir())?.context("the bay is taken")?;
        let dir = Scratch::at(files.dir().join("parcels"))?;
        Ok(Self {
            parcels: Arc::new(Parcels::open(&engine.repo, &engine.host, dir.path(), &summons.run)?),
            serves: (summons.terms.clone(), summons.label.clone()),
            repo: engine.repo.clone(),
            last_parcel: None,
            workshop: None,
            name,
            files,
            _dir: dir,
            _lock: lock,
        })
    }

    /// Those of a worker that was killed.
    pub(super) fn remove_abandoned(engine: &Engine) -> Result<()> {
        let runs = std::fs::read_dir(engine.files("").dir()).into_iter().flatten().flatten();
        for name in
            runs.flat_map(|entry| entry.file_name().into_string()).filter(|name| name.starts_with(PREFIX))
        {
            if let Some(_lock) = RunLock::take(engine.files(&name).dir())? {
                engine.repo.unpin_all(&name)?;
                remove_all(&engine.scratch_dir(&name)?)?;
                remove_all(engine.files(&name).dir())?;
            }
        }
        Ok(())
    }

    pub(super) fn fits(&self, summons: &Summons) -> bool {
        (&self.serves.0, &self.serves.1) == (&summons.terms, &summons.label)
    }

    /// Fetches an order, gets ready for it, and has the coordinator's leave to carry it out.
    pub(super) fn begin(
        &mut self,
        worker: &Worker,
        summons: &Summons,
        stop: &Stop,
    ) -> Result<(Order, Arc<Uplink>)> {
        let Summons { ticket, parcel, .. } = summons;
        let fetch = || self.parcels.fetch(std::slice::from_ref(parcel), self.last_parcel.as_deref());
        Persistence::brief(stop).insist(fetch)?;
        self.last_parcel = Some(parcel.clone());
        let order = self.parcels.read(parcel, ORDER)?;
        ensure!(Digest::of(&order) == *ticket, "the parcel holds another order");
        let order: Order = serde_json::from_slice(&order)?;
        ensure!(
            (&order.terms, &order.label) == (&self.serves.0, &self.serves.1),
            "the order is for another queue"
        );
        order::take_blobs(&self.parcels, parcel, &order::names_in(&order)?, &self.files)?;
        order.scenes.add_to(&self.files)?;
        self.get_ready(worker, &order)?.stop = stop.clone();
        let uplink = Arc::new(Uplink::open(self.caller(worker, summons, &order)?));
        let is_attempt = matches!(order.task, Task::Attempt(_));
        uplink.begin(worker.identity.clone(), is_attempt).inspect_err(|_| drop(uplink.close()))?;
        Ok((order, uplink))
    }

    /// Returns the parcel with the report, which has been sent.
    pub(super) fn finish(
        &mut self,
        summons: &Summons,
        order: &Order,
        uplink: &Arc<Uplink>,
        stop: &Stop,
    ) -> Result<Commit> {
        let (Summons { ticket, parcel, .. }, given) = (summons, order::names_in(order)?);
        let (outcome, batches) = (self.carry_out(order, uplink), uplink.close());
        let commit = match &outcome {
            Ok(Outcome::Attempt(ended)) => ended.output.as_ref().map(|output| output.work.commit.clone()),
            _ => None,
        };
        let made = order::names_in(&outcome)?;
        let report = Report { ticket: ticket.clone(), outcome, batches, scenes: Scenes::read(&self.files)? };
        let dir = self.files.attempt_dir(order.task.at());
        let logs = Untrusted::new(&dir).files_under("".as_ref())?.into_iter();
        let logs = logs.map(|(path, _)| Ok((PathBuf::from(LOGS).join(&path), fs_err::read(dir.join(path))?)));
        let files = logs.chain(order::blobs(&self.files, made.difference(&given)));
        let files = files.chain([Ok((REPORT.into(), serde_json::to_vec(&report)?))]);
        let result = self.parcels.wrap(Some(parcel), files, commit.as_slice())?;
        Persistence::long(stop).insist(|| self.parcels.send([(ticket.as_str(), &*result)]))?;
        remove_all(&dir)?;
        Ok(result)
    }

    fn get_ready(&mut self, worker: &Worker, order: &Order) -> Result<&mut Workshop> {
        let known = self.workshop.as_ref().map(|workshop| workshop.origin.clone());
        self.parcels.import(&order.commits, &known.unwrap_or(format!("refs/wave/{}/{}", WARM.0, WARM.1)))?;
        let workshop = match self.workshop.take().filter(|workshop| workshop.tripwires.are_whole()) {
            Some(workshop) => workshop,
            None => self.furnish(&worker.engine, serde_json::from_slice(&self.files.read(&order.terms)?)?)?,
        };
        write_views(&views_dir(&workshop), &order.views)?;
        Ok(self.workshop.insert(workshop))
    }

    fn furnish(&self, engine: &Engine, terms: Terms) -> Result<Workshop> {
        let Terms { plan, origin, refs, name, email, excludes, attributes, submodules, .. } = terms;
        self.repo.pin(&self.name, &origin)?;
        self.repo.pin_as(WARM.0, WARM.1, &origin)?;
        let mut preparation = engine.prepare_for(&self.serves.1.share_of(&plan), &[])?;
        let settings = &mut preparation.settings;
        (settings.name, settings.email, settings.excludes, settings.attributes) =
            (name, email, excludes, attributes);
        let occasion = Occasion { run: &self.name, input: "", origin: &origin, launch_branch: None };
        let workshop = Workshop::with_refs(engine, plan, occasion, Usage::default(), preparation, refs)?;
        let filled = workshop.plumbing.filled_paths(&origin)?;
        let lacking = submodules.iter().find(|path| !filled.contains(&path.as_path()));
        ensure!(lacking.is_none(), "its clone lacks the submodule {lacking:?} at the run's commit");
        Ok(workshop)
    }

    fn caller(&self, worker: &Worker, summons: &Summons, order: &Order) -> Result<Caller> {
        let workshop = self.workshop.as_ref().context("the bay has no workshop")?;
        Ok(Caller {
            courier: worker.courier.clone(),
            queue: queue_of(&worker.pool, &summons.run),
            parcels: self.parcels.clone(),
            origin: workshop.origin.clone(),
            ticket: summons.ticket.clone(),
            key: order.key.clone(),
            views: views_dir(workshop),
            has_views: !order.views.is_empty(),
            stop: workshop.stop.clone(),
        })
    }

    fn carry_out(&mut self, order: &Order, uplink: &Arc<Uplink>) -> Result<Outcome, String> {
        let workshop = self.workshop.as_mut().ok_or("the bay has no workshop")?;
        workshop.wallet = Some(Arc::new(Wallet::Coordinators(uplink.clone())));
        workshop.uplink = Some(uplink.clone());
        let told = uplink.clone();
        let reporter = Arc::new(move |activity| told.report(activity));
        let outcome = match &order.task {
            Task::Attempt(attempt) => {
                attempt::run(workshop, attempt, reporter, None).map(|ended| Outcome::Attempt(ended.into()))
            }
            Task::Check(check) => check.run(workshop, reporter).map(Outcome::Check),
        };
        let outcome =
            crate::mishap::lost_cache(workshop).map_or(outcome, |reason| Err(anyhow::anyhow!(reason)));
        // The coordinator does not know this machine's secrets.
        let mask = |text: &str| workshop.broker.secrets.mask_text(text);
        let mut outcome = outcome.map_err(|error| mask(&format!("{error:#}")))?;
        let texts = match &mut outcome {
            Outcome::Attempt(ended) => {
                // The time went on waiting, which is not the step's fault.
                let is_excused =
                    |failure: &&mut Failure| failure.cause == Cause::Timeout && uplink.is_kept_waiting();
                ended
                    .failure
                    .iter_mut()
                    .filter(is_excused)
                    .for_each(|failure| failure.cause = Cause::Stopped);
                ended.failure.iter_mut().flat_map(failure_texts).collect()
            }
            Outcome::Check(judged) => verdict_texts(&mut judged.verdict),
        };
        texts.into_iter().for_each(|text| *text = mask(text));
        Ok(outcome)
    }
}

impl Drop for Bay {
    fn drop(&mut self) {
        self.workshop = None;
        self.repo.unpin_all(&self.name).ok();
        remove_all(self.files.dir()).ok();
    }
}
