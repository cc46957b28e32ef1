//! Connects as Temporal's own tools do: by `TEMPORAL_*` variables, or a profile in `temporal.toml`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, RetryOptions};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use wavelock_engine::remote::Courier;
use wavelock_engine::{Host, refuse};

use crate::Temporal;

const CONNECTING: Duration = Duration::from_secs(20);

pub fn connect(host: &Host) -> Result<Arc<dyn Courier>> {
    let hint = "set TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and any TEMPORAL_TLS_* or TEMPORAL_API_KEY as for `temporal`";
    let misconfigured = |error| refuse(format!("Temporal's settings cannot be used: {error}"), hint);
    let env = host.env.clone().into_iter().collect();
    let profile = load_client_config_profile(Default::default(), Some(&env)).map_err(misconfigured)?;
    let namespace = profile.namespace.clone().unwrap_or("default".into());
    let mut options = ConnectionOptions::try_from(profile).map_err(misconfigured)?;
    let address = options.target.authority().to_string();
    // A server that restarts must cost nobody their work.
    options.retry_options = RetryOptions::builder()
        .max_interval(Duration::from_secs(1))
        .max_elapsed_time(None)
        .max_retries(0)
        .build();

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let connecting = async {
        let mut connection = Connection::connect(options).await?;
        let question = DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        let described = connection.describe_namespace(question.into_request()).await;
        let info = described.map_err(|status| anyhow!("{}", status.message()))?.into_inner().namespace_info;
        anyhow::ensure!(
            info.and_then(|info| info.capabilities).is_some_and(|can| can.standalone_activities),
            "the namespace `{namespace}` has no standalone activities, which take server 1.31 or later"
        );
        Ok(Client::new(connection, ClientOptions::new(namespace).build())?)
    };
    let client = runtime
        .block_on(async {
            tokio::time::timeout(CONNECTING, connecting).await.map_err(|_| anyhow!("no answer"))?
        })
        .map_err(|error| refuse(format!("cannot use Temporal at {address}: {}", error.root_cause()), hint))?;
    Ok(Arc::new(Temporal { client, runtime }))
}
