//! What the engine needs of Temporal: queues, and word of whether a worker is alive.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use wavelock_sandbox::Stop;

use crate::Host;

pub type Connect = fn(&Host) -> Result<Arc<dyn Courier>>;

/// Answers one delivery's body. The stop is raised if that is cancelled, or has been given up for lost.
pub type Handler = Arc<dyn Fn(&str, &Stop) -> String + Send + Sync>;

pub trait Courier: Send + Sync {
    /// Queues a delivery unless its id has been used, and waits for the outcome of the one with that id.
    fn deliver(&self, delivery: &Delivery, intent: &dyn Fn() -> Intent) -> Result<Fate>;

    /// Takes up to `slots` deliveries at once from each queue. To cancel is to take no more, and finish those.
    fn serve(
        &self,
        queues: &[String],
        slots: usize,
        handler: Handler,
        intent: &dyn Fn() -> Intent,
    ) -> Result<()>;
}

pub struct Delivery {
    pub queue: String,
    pub id: String,
    pub body: String,
    /// Whoever has taken it is lost after this much silence.
    pub patience: Duration,
    /// For how long it is delivered again after such a loss. Never, if absent.
    pub repeats_for: Option<Duration>,
}

/// What the caller of a wait now wants.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Wait,
    Cancel,
    /// Return at once, and leave things as they are.
    Leave,
}

pub enum Fate {
    Done(String),
    /// Before anyone had taken it.
    Cancelled,
    /// With the reason.
    Lost(String),
}
