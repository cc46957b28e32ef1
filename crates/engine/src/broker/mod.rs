//! A step's only way out. It listens on the step's own loopback, so the socket says who is calling.
//!
//! The agent's shell can reach that socket too, so no request is trusted.

mod model;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};

use self::model::Upstream;

pub(crate) const PORT: u16 = 47_913;

/// What a step holds in place of the real key.
pub(crate) const DUMMY_KEY: &str = "wavelock-holds-the-real-key";

/// More open connections than this wait, so that one step cannot use up the engine's descriptors.
const MAX_CONNECTIONS: usize = 64;

pub(crate) struct Broker {
    upstream: Arc<Upstream>,
    runtime: OnceLock<std::io::Result<Runtime>>,
}

/// One step's line to the broker. Dropping it closes every connection.
pub(crate) struct Route {
    fault: Arc<OnceLock<String>>,
    task: JoinHandle<()>,
}

impl Broker {
    pub(crate) fn new(env: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Self { upstream: Arc::new(Upstream::new(env)?), runtime: OnceLock::new() })
    }

    pub(crate) fn serve(&self, listener: std::net::TcpListener) -> Result<Route> {
        let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = self
            .runtime
            .get_or_init(start)
            .as_ref()
            .map_err(|error| anyhow!("cannot start the broker: {error}"))?;
        let _inside = runtime.enter();
        listener.set_nonblocking(true)?;
        let fault = Arc::new(OnceLock::new());
        let task = tokio::spawn(accept(
            tokio::net::TcpListener::from_std(listener)?,
            self.upstream.clone(),
            fault.clone(),
        ));
        Ok(Route { fault, task })
    }
}

async fn accept(listener: tokio::net::TcpListener, upstream: Arc<Upstream>, fault: Arc<OnceLock<String>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        let (upstream, fault) = (upstream.clone(), fault.clone());
        connections.spawn(async move {
            let service =
                service_fn(|request| async { Ok::<_, Infallible>(upstream.forward(request, &fault).await) });
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
        });
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

impl Route {
    /// Why the step can get nothing from its model, however often it tries.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.task.abort();
    }
}
