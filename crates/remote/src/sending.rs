//! Starts an activity, or finds it again, and waits for it.

use std::time::Duration;

use anyhow::{Context, Result};
use temporalio_client::errors::{ActivityResultError, StartActivityError};
use temporalio_client::tonic::Code;
use temporalio_client::{ActivityIdReusePolicy, ActivityStartOptions, Client};
use temporalio_common::RetryPolicy;
use wavelock_engine::remote::{Delivery, Fate, Intent};

use crate::serving::Desk;
use crate::until;

/// Temporal wants a limit. The worker holds a step to its own.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 60 * 60);

const PAUSE: Duration = Duration::from_millis(500);

pub(crate) async fn deliver(
    client: &Client,
    delivery: &Delivery,
    intent: &dyn Fn() -> Intent,
) -> Result<Fate> {
    loop {
        match client.start_activity(Desk::answer, delivery.body.clone(), options(delivery)).await {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => break,
            Err(StartActivityError::Rpc(status))
                if matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled) => {}
            Err(error) => return Err(error).context("Temporal did not take the activity"),
        }
    }
    let activity = client.get_activity_handle(Desk::answer, &delivery.id, None);
    let cancel = async {
        until(intent, Intent::Cancel).await;
        while activity.cancel(Default::default()).await.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
        std::future::pending().await
    };
    let outcome = async {
        loop {
            match activity.result().await {
                Ok(answer) => return Fate::Done(answer),
                Err(ActivityResultError::Cancelled { .. }) => return Fate::Cancelled,
                // The activity may well be running, so only the server can say that it is not.
                Err(ActivityResultError::Rpc(_)) => tokio::time::sleep(PAUSE).await,
                Err(error) => return Fate::Lost(error.to_string()),
            }
        }
    };
    Ok(tokio::select! { fate = outcome => fate, never = cancel => never })
}

fn options(Delivery { queue, id, patience, repeats_for, .. }: &Delivery) -> ActivityStartOptions {
    let (options, most_attempts) = match repeats_for {
        Some(limit) => (ActivityStartOptions::with_schedule_to_close_timeout(queue, id, *limit), 0),
        None => (ActivityStartOptions::with_start_to_close_timeout(queue, id, LONGEST), 1),
    };
    let retries = RetryPolicy::builder().maximum_attempts(most_attempts).initial_interval(PAUSE);
    options
        .heartbeat_timeout(*patience)
        .retry_policy(retries.maximum_interval(PAUSE).build())
        .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate)
        .build()
}
