//! Carries a run's attempts and checks to workers, and their calls back, as standalone Temporal activities.

mod connection;
mod sending;
mod serving;

use anyhow::Result;
use temporalio_client::Client;
use tokio::runtime::Runtime;
use wavelock_engine::remote::{Courier, Delivery, Fate, Handler, Intent};

pub use crate::connection::connect;

/// How often a wait asks what its caller now wants.
const TICK: std::time::Duration = std::time::Duration::from_millis(20);

struct Temporal {
    client: Client,
    runtime: Runtime,
}

impl Courier for Temporal {
    fn deliver(&self, delivery: &Delivery, intent: &dyn Fn() -> Intent) -> Result<Fate> {
        self.runtime.block_on(async {
            tokio::select! {
                fate = sending::deliver(&self.client, delivery, intent) => fate,
                () = until(intent, Intent::Leave) => Ok(Fate::Lost("nobody waits for it".into())),
            }
        })
    }

    fn serve(
        &self,
        queues: &[String],
        slots: usize,
        handler: Handler,
        intent: &dyn Fn() -> Intent,
    ) -> Result<()> {
        tokio::task::LocalSet::new().block_on(&self.runtime, async {
            tokio::select! {
                served = serving::serve(&self.client, queues, slots, handler, intent) => served,
                () = until(intent, Intent::Leave) => Ok(()),
            }
        })
    }
}

async fn until(intent: &dyn Fn() -> Intent, wanted: Intent) {
    while intent() != wanted {
        tokio::time::sleep(TICK).await;
    }
}
