//! A machine that takes orders for the project in whose clone it runs.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wavelock_core::plan::{Executor, Runtime};
use wavelock_core::remote;
use wavelock_sandbox::Stop;

use super::bay::Bay;
use super::order::{Receipt, Summons, Task, is_digest};
use super::routing::{platforms, runtime_of};
use super::{Courier, Intent, Label};
use crate::accounts::{Credential, Upstream};
use crate::forge::is_commit_id;
use crate::repo::parcels::Parcels;
use crate::scratch::Scratch;
use crate::threads::locked;
use crate::{Engine, Refusal};

/// Each queue is polled by itself, so a full worker can be handed an order. It gives that back after this long.
const HOLDING: Duration = Duration::from_secs(3);

/// How long a run's workshop is kept for its next order.
const WARMTH: Duration = Duration::from_secs(10 * 60);

pub struct Offer {
    pub name: String,
    /// How many attempts and checks it works on at once.
    pub capacity: usize,
    /// If there are none, all that are installed and have a key or a login.
    pub runtimes: Vec<String>,
    pub environments: Vec<String>,
}

pub struct Worker {
    pub(super) engine: Engine,
    pub(super) courier: Arc<dyn Courier>,
    pub(super) pool: String,
    pub(super) identity: remote::Worker,
    pub queues: Vec<String>,
    capacity: usize,
    floor: Mutex<Floor>,
    has_room: Condvar,
}

#[derive(Default)]
struct Floor {
    busy: usize,
    is_draining: bool,
    /// The longest unused first.
    idle: Vec<(Instant, Bay)>,
}

impl Worker {
    /// Refuses unless the sandbox, the shared remote and Temporal all work.
    pub fn open(engine: Engine, mut offer: Offer) -> Result<Self> {
        let (courier, pool, probe) =
            ((engine.host.connect)(&engine.host)?, engine.repo.pool()?, engine.probe()?);
        probe.try_walls()?;
        let scratch = Scratch::new_in(&engine.cache_dir()?.join("scratch"))?;
        Parcels::open(&engine.repo, &engine.host, scratch.path(), "none")?.find("none")?;
        Bay::remove_abandoned(&engine)?;
        if offer.runtimes.is_empty() {
            let clis = [
                Runtime::Claude,
                Runtime::Codex,
                Runtime::Opencode { program: "opencode".into() },
                Runtime::Gemini,
            ];
            let clis = clis.map(|runtime| Executor {
                runtime,
                model: None,
                account: None,
                tuning: Default::default(),
            });
            let is_paid = |cli: &Executor| {
                let is_missing =
                    |upstream: &Arc<Upstream>| matches!(upstream.credential, Credential::Missing(_));
                engine.seat_for(cli).is_ok_and(|seat| !seat.upstreams.iter().any(is_missing))
            };
            let ready = clis.iter().filter(|cli| probe.find(cli.program()).is_ok() && is_paid(cli));
            offer.runtimes = ready.map(Some).chain([None]).map(|cli| runtime_of(cli).into()).collect();
        }
        let (platforms, mut queues) = (platforms(engine.host.sandbox), Vec::new());
        for environment in [None].into_iter().chain(offer.environments.into_iter().map(Some)) {
            for runtime in &offer.runtimes {
                let label = Label { runtime: runtime.clone(), environment: environment.clone() };
                queues.extend(platforms.iter().map(|platform| label.queue(&pool, platform.as_deref())));
            }
        }
        queues.sort();
        queues.dedup();
        let identity = remote::Worker { name: offer.name, sandbox: engine.host.sandbox.to_string() };
        let (floor, has_room) = Default::default();
        Ok(Self { engine, courier, pool, identity, queues, capacity: offer.capacity, floor, has_room })
    }

    /// Takes orders until it is to drain, and returns once those that it has begun are done.
    pub fn serve(
        self,
        is_draining: &dyn Fn() -> bool,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<()> {
        let worker = Arc::new(self);
        let shared = worker.clone();
        let handler = move |body: &str, stop: &Stop| {
            let receipt = shared
                .take(body, stop, &tell)
                .unwrap_or_else(|error| Receipt::Unbegun(shared.complain(&error, &tell)));
            serde_json::to_string(&receipt).unwrap_or_default()
        };
        let intent = || {
            let mut floor = locked(&worker.floor);
            floor.is_draining = is_draining();
            let is_cold = floor.idle.first().is_some_and(|(since, _)| since.elapsed() > WARMTH);
            let _dropped_once_unlocked =
                (is_cold || floor.idle.len() > 4 * worker.capacity).then(|| floor.idle.remove(0));
            let intent = if floor.is_draining { Intent::Cancel } else { Intent::Wait };
            drop(floor);
            intent
        };
        let served = worker.courier.serve(&worker.queues, worker.capacity, Arc::new(handler), &intent);
        locked(&worker.floor).idle.clear();
        served
    }

    /// An error means that nothing was begun.
    fn take(&self, body: &str, stop: &Stop, tell: &dyn Fn(String)) -> Result<Receipt> {
        let (summons, version): (Summons, _) = (serde_json::from_str(body)?, env!("CARGO_PKG_VERSION"));
        ensure!(
            summons.version == version,
            "it has Wavelock {version}, and the coordinator {}",
            summons.version
        );
        let is_name = summons.run.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        ensure!(
            is_name && is_commit_id(&summons.parcel) && is_digest(summons.ticket.as_str()),
            "that is no order"
        );
        let Some((_place, warm)) = self.make_room(&summons) else {
            ensure!(!stop.is_raised(), "an order was cancelled before it began");
            return Ok(Receipt::Busy);
        };
        let mut bay = warm.map_or_else(|| Bay::open(&self.engine, &summons), Ok)?;
        let (order, uplink) = bay.begin(self, &summons, stop)?;
        let what = if let Task::Check(_) = order.task { "check" } else { "attempt" };
        tell(format!("{} {}: {what}", summons.run, order.task.at().key));
        let report = bay.finish(&summons, &order, &uplink, stop);
        locked(&self.floor).idle.extend(report.is_ok().then(|| (Instant::now(), bay)));
        Ok(report.map_or_else(|error| Receipt::Failed(self.complain(&error, tell)), Receipt::Done))
    }

    /// Says it here, and gives it for the coordinator.
    fn complain(&self, error: &anyhow::Error, tell: &dyn Fn(String)) -> String {
        let hint = error.downcast_ref::<Refusal>().map(|refusal| format!("; there, {}", refusal.hint));
        let reason = format!("on worker {}, {error:#}{}", self.identity.name, hint.unwrap_or_default());
        let reason = self.engine.host.secrets().mask_text(&reason);
        tell(format!("error: {reason}"));
        reason
    }

    /// With a bay that is ready for the order, if one is idle.
    fn make_room(&self, summons: &Summons) -> Option<(Place<'_>, Option<Bay>)> {
        let is_full = |floor: &mut Floor| floor.busy >= self.capacity;
        let waited = self.has_room.wait_timeout_while(locked(&self.floor), HOLDING, is_full);
        let (mut floor, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if floor.is_draining || is_full(&mut floor) {
            return None;
        }
        floor.busy += 1;
        let fitting = floor.idle.iter().rposition(|(_, bay)| bay.fits(summons));
        Some((Place(self), fitting.map(|index| floor.idle.remove(index).1)))
    }
}

/// One unit of a worker's capacity.
struct Place<'a>(&'a Worker);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        locked(&self.0.floor).busy -= 1;
        self.0.has_room.notify_all();
    }
}
