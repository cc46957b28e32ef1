use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use wavelock_core::event::Activity;
use wavelock_core::secrets::Secrets;
use wavelock_core::{Destination, Failure};

use wavelock_sandbox::Places;

use super::{Broker, Depot, Gate, Outlet, Outlets, Supply};
use crate::accounts::Upstream;
use crate::spending::Purse;
use crate::text::head;
use crate::threads::locked;

/// A limit is checked before each call, so this many calls are the most by which a step can pass it.
const MAX_MODEL_CALLS_AT_ONCE: usize = 8;

/// How much of one text goes into an event.
const MAX_TEXT_BYTES: usize = 2000;

/// Puts an attempt's activity into the journal.
pub(crate) type Reporter = Arc<dyn Fn(Activity) + Send + Sync>;

/// What one confined process may ask of the broker, and what it has asked.
pub(crate) struct Session {
    pub(crate) broker: Arc<Broker>,
    pub(super) network: Vec<Destination>,
    pub(crate) upstreams: Vec<Arc<Upstream>>,
    pub(crate) gate: Option<Gate>,
    pub(crate) purse: Option<Purse>,
    pub(crate) supply: Supply,
    /// Services wait for its first connection.
    pub(crate) may_need_no_service: bool,
    outlets: Mutex<Outlets>,
    places: Mutex<Places>,
    reporter: Reporter,
    /// Why the process must be ended.
    fault: OnceLock<Failure>,
    last_sign_of_life: Mutex<Instant>,
    pub(super) model_calls: Arc<Semaphore>,
    pub(super) decisions: AtomicUsize,
    /// It called a model whose price the user has given.
    pub(crate) priced_by_user: AtomicBool,
    /// How many of the latest model calls in a row were too long for the model.
    pub(super) overflows: AtomicUsize,
}

impl Session {
    /// One with no model and no tools.
    pub(crate) fn new(broker: Arc<Broker>, network: Vec<Destination>, reporter: Reporter) -> Self {
        Self {
            broker,
            network,
            upstreams: Vec::new(),
            gate: None,
            purse: None,
            supply: Supply::default(),
            may_need_no_service: false,
            outlets: Mutex::default(),
            places: Mutex::default(),
            reporter,
            fault: OnceLock::new(),
            last_sign_of_life: Mutex::new(Instant::now()),
            model_calls: Arc::new(Semaphore::new(MAX_MODEL_CALLS_AT_ONCE)),
            decisions: AtomicUsize::new(0),
            priced_by_user: AtomicBool::new(false),
            overflows: AtomicUsize::new(0),
        }
    }

    pub(crate) fn connect(&self, outlets: Outlets) {
        *locked(&self.outlets) = outlets;
    }

    pub(crate) fn set_places(&self, places: Places) {
        *locked(&self.places) = places;
    }

    pub(super) fn places(&self) -> Places {
        locked(&self.places).clone()
    }

    /// The ports that appear on the step's loopback, besides the broker's.
    pub(crate) fn local_ports(&self) -> Vec<(Outlet, u16)> {
        let outlets = locked(&self.outlets).by_port(&self.network);
        outlets.into_iter().map(|(port, outlet)| (outlet, port)).collect()
    }

    pub(super) fn depot(&self) -> Option<Arc<Depot>> {
        locked(&self.outlets).depot.clone()
    }

    pub(super) fn permits(&self, host: &str, port: u16) -> bool {
        self.network.iter().any(|allowed| allowed.permits(host, port))
    }

    pub(crate) fn report(&self, mut activity: Activity) {
        fit_for_journal(&mut activity, &self.broker.secrets);
        (self.reporter)(activity);
    }

    /// The first reason given is the one that stands.
    pub(crate) fn end_with(&self, failure: Failure) -> &Failure {
        self.fault.get_or_init(|| failure)
    }

    pub(crate) fn fault(&self) -> Option<&Failure> {
        self.fault.get()
    }

    pub(crate) fn note_life(&self) {
        *locked(&self.last_sign_of_life) = Instant::now();
    }

    pub(crate) fn silence(&self) -> Duration {
        locked(&self.last_sign_of_life).elapsed()
    }

    pub(crate) fn is_calling_model(&self) -> bool {
        self.model_calls.available_permits() < MAX_MODEL_CALLS_AT_ONCE
    }

    pub(crate) fn decisions(&self) -> usize {
        self.decisions.load(Ordering::Relaxed)
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.overflows.load(Ordering::Relaxed) > 0
    }
}

/// Texts are masked before they are cut, so that no part of a secret is left.
pub(crate) fn fit_for_journal(activity: &mut Activity, secrets: &Secrets) {
    let texts = match activity {
        Activity::Said(text) | Activity::Notice(text) | Activity::ModelCall { model: text, .. } => {
            vec![text]
        }
        Activity::Spent(_) | Activity::Forge(_) | Activity::Remote(_) => Vec::new(),
        Activity::Tool { name, target } => vec![name, target],
        Activity::Permission { tool, target, refusal } => [tool, target].into_iter().chain(refusal).collect(),
        Activity::Network { destination, refusal } => [destination].into_iter().chain(refusal).collect(),
    };
    for text in texts {
        *text = head(&secrets.mask_text(text), MAX_TEXT_BYTES);
    }
}
