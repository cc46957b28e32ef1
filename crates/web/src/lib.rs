//! The pages of `wave serve`, and the JSON API under them.

mod actions;
mod artifact;
mod attention;
mod board;
mod diff;
mod door;
mod highlight;
mod index;
mod pages;
mod routes;
mod story;
mod timeline;
mod words;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_engine::{Engine, refuse};

use crate::door::Door;
use crate::index::Index;

/// Has another process drive a run on, with a new budget if one is given. It returns once that has begun.
pub type Resume = Box<dyn Fn(&str, Option<&str>) -> Result<()> + Send + Sync>;

struct Site {
    engine: Engine,
    resume: Resume,
    door: Door,
    index: Mutex<Index>,
    /// Held while an answer is recorded, so that of two at once the second is refused.
    answering: Mutex<()>,
}

pub struct Server {
    site: Arc<Site>,
    listeners: Vec<TcpListener>,
    pub port: u16,
}

impl Server {
    /// Port 0 stands for any that is free.
    pub fn bind(engine: Engine, mut port: u16, resume: Resume) -> Result<Self> {
        let mut listeners = Vec::new();
        // A browser may try either address, so neither is left for someone else to listen on.
        for address in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
            match TcpListener::bind((address, port)) {
                Ok(listener) => {
                    port = listener.local_addr()?.port();
                    listeners.push(listener);
                }
                Err(error) if address.is_ipv6() && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => {
                    let message = format!("cannot listen on port {port} of {address}: {error}");
                    return Err(refuse(message, "choose another with `--port`; 0 takes any that is free"));
                }
            }
        }
        let site =
            Site { engine, resume, door: Door::new()?, index: Mutex::default(), answering: Mutex::default() };
        Ok(Self { site: Arc::new(site), listeners, port })
    }

    pub fn token(&self) -> &str {
        &self.site.door.token
    }

    /// The link that lets a browser in.
    pub fn link(&self) -> String {
        format!("http://{}:{}/?token={}", self.site.door.name, self.port, self.token())
    }

    pub fn serve(self) -> Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut servers = tokio::task::JoinSet::new();
            for listener in self.listeners {
                listener.set_nonblocking(true)?;
                let listener = tokio::net::TcpListener::from_std(listener)?;
                servers.spawn(axum::serve(listener, routes::all(&self.site)).into_future());
            }
            Ok(servers.join_next().await.transpose()?.transpose().map(drop)?)
        })
    }
}
