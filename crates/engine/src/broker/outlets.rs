//! What a process reaches besides its policy's destinations, and the ports that this puts on its loopback.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::net::TcpStream;
use wavelock_core::Destination;

use super::depot::Depot;
use super::{PORT, Session, dial, proxy};
use crate::services::Booking;

#[derive(Clone, Default)]
pub(crate) struct Outlets {
    pub(crate) depot: Option<Arc<Depot>>,
    pub(crate) services: Vec<Arc<Booking>>,
}

/// What stands behind a port on a process's loopback.
#[derive(Clone)]
pub(crate) enum Outlet {
    /// The same port of this machine, by this name.
    Host(String),
    Registry(Arc<Depot>, reqwest::Url),
    /// A service, and which of its ports.
    Service(Arc<Booking>, usize),
}

impl Outlets {
    /// Of two claims to a port, the later stands.
    pub(super) fn by_port(&self, network: &[Destination]) -> BTreeMap<u16, Outlet> {
        let named = network.iter().filter_map(Destination::local_port);
        let mut ports: BTreeMap<_, _> = named.map(|(host, port)| (port, Outlet::Host(host.into()))).collect();
        for depot in self.depot.iter() {
            ports.extend(depot.on_loopback().map(|(port, url)| (port, Outlet::Registry(depot.clone(), url))));
        }
        for booking in &self.services {
            let numbered = booking.service.ports.iter().enumerate();
            ports.extend(numbered.map(|(index, port)| (*port, Outlet::Service(booking.clone(), index))));
        }
        ports.remove(&PORT);
        ports
    }
}

impl Outlet {
    pub(super) async fn serve(self, session: Arc<Session>, step: TcpStream, port: u16) {
        match self {
            Self::Host(host) => proxy::forward_port(&session, step, &host, port).await,
            Self::Registry(depot, origin) => depot.converse(&session, step, &origin).await,
            Self::Service(booking, index) => {
                let caller = session.clone();
                if let Ok(Some(ports)) = tokio::task::spawn_blocking(move || booking.open(&caller)).await
                    && let Ok(outside) = dial::connect(&[(Ipv4Addr::LOCALHOST, ports[index]).into()]).await
                {
                    proxy::join(step, outside, &session).await;
                }
            }
        }
    }
}
