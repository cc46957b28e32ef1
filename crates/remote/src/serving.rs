//! Polls task queues, and has each activity answered on a thread of its own.
#![allow(unreachable_pub, reason = "the SDK's macro makes its items public")]

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use temporalio_client::Client;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::task::JoinSet;
use wavelock_engine::remote::{Handler, Intent};
use wavelock_sandbox::Stop;

use crate::until;

/// A worker hears of a cancel in the answer to a heartbeat.
const HEARTBEAT: Duration = Duration::from_secs(1);

const MAX_POLLERS: usize = 4;

pub struct Desk(Handler);

#[activities]
impl Desk {
    #[activity(name = "wave")]
    pub async fn answer(
        self: Arc<Self>,
        context: ActivityContext,
        body: String,
    ) -> Result<String, ActivityError> {
        let (stop, (sender, mut answer)) = (Stop::new()?, tokio::sync::oneshot::channel());
        let signal = stop.clone();
        std::thread::spawn(move || sender.send((self.0)(&body, &signal)));
        loop {
            tokio::select! {
                answer = &mut answer => return Ok(answer?),
                () = context.cancelled(), if !stop.is_raised() => stop.raise(),
                () = tokio::time::sleep(HEARTBEAT / 2) => context.record_heartbeat(()).await?,
            }
        }
    }
}

pub(crate) async fn serve(
    client: &Client,
    queues: &[String],
    slots: usize,
    handler: Handler,
    intent: &dyn Fn() -> Intent,
) -> Result<()> {
    let quiet = RuntimeOptions::builder().heartbeat_interval(None).disable_environment_info(true);
    let runtime = Runtime::from_current_tokio(quiet.build().map_err(anyhow::Error::msg)?)?;
    let (mut running, mut shutdowns) = (JoinSet::new(), Vec::new());
    for queue in queues {
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(queue)
            .register_activities(Desk(handler.clone()))
            // The default is a hash of the whole program.
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").into()))
            .tuner(tuner.build())
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(slots.min(MAX_POLLERS)))
            .max_heartbeat_throttle_interval(HEARTBEAT);
        let mut worker = Worker::new(&runtime, client.clone(), options.build())?;
        shutdowns.push(worker.shutdown_handle());
        running.spawn_local(async move { worker.run().await });
    }
    let failed = tokio::select! {
        () = until(intent, Intent::Cancel) => None,
        ended = running.join_next() => ended,
    };
    shutdowns.iter().for_each(|shut_down| shut_down());
    let mut ended = running.join_all().await;
    ended.extend(failed.transpose()?);
    Ok(ended.into_iter().collect::<Result<(), _>>()?)
}
