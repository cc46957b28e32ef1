//! A step's only way out. It listens on the step's own loopback, so the socket says who is calling.
//!
//! The agent's shell can reach that socket too, so no request is trusted.

mod authority;
mod depot;
mod dial;
pub(crate) mod gate;
pub mod hook;
mod metered;
mod model;
mod outlets;
mod proxy;
mod request;
mod session;
mod supply;
mod trouble;
mod wire;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, watch};
use wavelock_core::secrets::Secrets;

pub(crate) use self::authority::Authority;
pub(crate) use self::depot::{Depot, UNREACHABLE};
pub(crate) use self::dial::Dialler;
pub(crate) use self::gate::{Gate, Written};
use self::outlets::Outlet;
pub(crate) use self::outlets::Outlets;
pub(crate) use self::session::{Reporter, Session, fit_for_journal};
pub(crate) use self::supply::{Desk, PROGRAMS, Reply, Supply};
pub(crate) use self::wire::{plain_response, post, whole};
use crate::Host;

pub(crate) const PORT: u16 = 27_913;
pub(crate) const URL: &str = "http://127.0.0.1:27913";

/// What a step holds in place of the real key.
pub(crate) const DUMMY_KEY: &str = "wavelock-holds-the-real-key";

/// More open connections than this wait, so that one step cannot use up the engine's descriptors.
const MAX_CONNECTIONS: usize = 128;

/// What all sessions of a run share.
pub(crate) struct Broker {
    pub(crate) secrets: Secrets,
    pub(crate) prices: BTreeMap<String, (f64, f64)>,
    pub(crate) dialler: Dialler,
    /// Its ports are then the machine's, which other accounts can dial too.
    shares_loopback: bool,
}

impl Broker {
    pub(crate) fn new(host: &Host, secrets: Secrets) -> Self {
        Self {
            secrets,
            prices: host.config.prices.clone(),
            dialler: Dialler::new(&host.env),
            shares_loopback: !host.sandbox.has_mounts(),
        }
    }
}

/// The threads on which sessions are served, started when first needed.
#[derive(Default)]
pub(crate) struct Switchboard(OnceLock<std::io::Result<Runtime>>);

/// A session being served. Dropping it closes every connection, and waits until each is accounted for.
pub(crate) struct Line<'a> {
    runtime: &'a Runtime,
    closing: watch::Sender<bool>,
}

impl Switchboard {
    /// The first listener is the broker's own; the others stand for the session's `local_ports`, in order.
    pub(crate) fn serve(
        &self,
        session: &Arc<Session>,
        listeners: Vec<std::net::TcpListener>,
    ) -> Result<Line<'_>> {
        let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = self
            .0
            .get_or_init(start)
            .as_ref()
            .map_err(|error| anyhow!("cannot start the broker: {error}"))?;
        let _inside = runtime.enter();
        let (closing, tasks) = watch::channel(false);
        let targets = [None].into_iter().chain(session.local_ports().into_iter().map(Some));
        for (listener, target) in listeners.into_iter().zip(targets) {
            listener.set_nonblocking(true)?;
            let tasks = Tasks(tasks.clone());
            tasks.spawn(accept(TcpListener::from_std(listener)?, target, session.clone(), tasks.clone()));
        }
        Ok(Line { runtime, closing })
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        self.closing.send_replace(true);
        self.runtime.block_on(self.closing.closed());
    }
}

/// Spawns tasks that end with the line.
#[derive(Clone)]
struct Tasks(watch::Receiver<bool>);

impl Tasks {
    fn spawn(&self, task: impl Future + Send + 'static) {
        let mut closing = self.0.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = task => {}
                _ = closing.wait_for(|closing| *closing) => {}
            }
        });
    }
}

async fn accept(listener: TcpListener, target: Option<(Outlet, u16)>, session: Arc<Session>, tasks: Tasks) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let (Ok(place), Ok((stream, _))) = (room.clone().acquire_owned().await, listener.accept().await) {
        let Ok(stream) = admit(stream, &session) else { continue };
        stream.set_nodelay(true).ok();
        let (session, target, inner) = (session.clone(), target.clone(), tasks.clone());
        tasks.spawn(async move {
            match target {
                Some((outlet, port)) => outlet.serve(session, stream, port).await,
                None => converse(stream, &session, &inner).await,
            }
            drop(place);
        });
    }
}

fn admit(stream: TcpStream, session: &Session) -> Result<TcpStream> {
    if !session.broker.shares_loopback {
        return Ok(stream);
    }
    let stream = stream.into_std()?;
    anyhow::ensure!(wavelock_sandbox::is_own_connection(&stream));
    Ok(TcpStream::from_std(stream)?)
}

async fn converse(stream: TcpStream, session: &Arc<Session>, tasks: &Tasks) {
    let tunnel = std::sync::Mutex::new(None);
    let answer = |request: Request<Incoming>| async {
        Ok::<_, Infallible>(if request.uri().host().is_some() {
            proxy::serve(session, request, tasks, &tunnel).await
        } else if request.uri().path() == hook::PATH {
            gate::serve(session, request).await
        } else if let Some(desk) =
            session.supply.desks.iter().find(|desk| request.uri().path().starts_with(desk.prefix()))
        {
            desk.serve(session, request).await
        } else {
            model::serve(session, request).await
        })
    };
    http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service_fn(answer))
        .with_upgrades()
        .await
        .ok();
    // Run here, a tunnel keeps its connection's place.
    if let Some(tunnel) = tunnel.into_inner().ok().flatten() {
        proxy::Tunnel::run(tunnel, session).await;
    }
}
