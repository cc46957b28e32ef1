//! An HTTP proxy that reaches a step's allowed destinations and nothing else.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use reqwest::{Body, Url};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use wavelock_core::event::Activity;
use wavelock_core::is_public;

use super::{Depot, Dialler, Session, Tasks, dial, plain_response};

/// How an allowed destination is reached.
pub(super) enum Way {
    /// The very addresses that were judged, so that a second look-up cannot give others.
    Direct(Vec<SocketAddr>),
    Proxy(Box<Intercept>),
}

/// A connection that is to carry raw bytes once its `CONNECT` has been answered.
pub(super) struct Tunnel(OnUpgrade, End);

enum End {
    Outside(TcpStream),
    Registry(Arc<Depot>, Url),
}

impl Tunnel {
    pub(super) async fn run(self, session: &Arc<Session>) {
        let Ok(step) = self.0.await.map(TokioIo::new) else { return };
        match self.1 {
            End::Outside(outside) => join(step, outside, session).await,
            End::Registry(depot, origin) => depot.converse(session, step, &origin).await,
        }
    }
}

/// Carries bytes both ways. Each is a sign of life, so a long quiet download is not a stall.
pub(super) async fn join(step: impl AsyncRead + AsyncWrite, outside: TcpStream, session: &Session) {
    async fn carry(
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        session: &Session,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 32 << 10];
        while let count @ 1.. = from.read(&mut buffer).await? {
            session.note_life();
            to.write_all(&buffer[..count]).await?;
        }
        to.shutdown().await
    }
    let ((from_step, to_step), (from_outside, to_outside)) = (tokio::io::split(step), outside.into_split());
    tokio::try_join!(carry(from_step, to_outside, session), carry(from_outside, to_step, session)).ok();
}

pub(super) async fn serve(
    session: &Arc<Session>,
    request: Request<Incoming>,
    tasks: &Tasks,
    tunnel: &Mutex<Option<Tunnel>>,
) -> Response<Body> {
    let is_tunnel = request.method() == Method::CONNECT;
    let (host, port) = (request.uri().host().unwrap_or_default().to_string(), request.uri().port_u16());
    let (scheme, port) =
        if is_tunnel { ("https", port.unwrap_or(443)) } else { ("http", port.unwrap_or(80)) };
    let text = |status, message: String| plain_response(status, "text/plain", message + "\n");
    if !is_tunnel && request.uri().scheme_str() != Some(scheme) {
        return text(StatusCode::BAD_REQUEST, "Use CONNECT for anything but plain HTTP.".into());
    }
    let accept = |request, end| {
        tunnel.lock().map(|mut tunnel| tunnel.replace(Tunnel(hyper::upgrade::on(request), end))).ok();
        Response::new(Body::default())
    };
    let depot = session.depot();
    if let Some(depot) = &depot {
        // Some clients ask for a tunnel even to speak plain HTTP.
        let claim = |scheme| depot.claims(session, scheme, &host, port);
        match claim(scheme).or_else(|| claim("http")) {
            Some(origin) if is_tunnel => return accept(request, End::Registry(depot.clone(), origin)),
            Some(origin) => return depot.answer(session, &origin, request).await,
            None => {}
        }
    }
    let way = match admit(session, scheme, &host, port).await {
        Ok(way) => way,
        Err(reason) => {
            let registries = depot.map(|_| "its package registries".into());
            let allowed: Vec<_> = session.network.iter().map(ToString::to_string).chain(registries).collect();
            let instead = if allowed.is_empty() {
                "This step has no network".into()
            } else {
                format!("This step may reach {}", allowed.join(", "))
            };
            return text(
                StatusCode::FORBIDDEN,
                format!("Wavelock refused {host}:{port}: {reason}. {instead}."),
            );
        }
    };
    let response = if is_tunnel {
        open(&way, &host, port).await.map(|stream| accept(request, End::Outside(stream)))
    } else {
        let session = session.clone();
        let note = move |frame| {
            session.note_life();
            frame
        };
        relay(&way, request, tasks)
            .await
            .map(|response| response.map(|body| Body::wrap(body.map_frame(note))))
    };
    response.unwrap_or_else(|error| {
        text(StatusCode::BAD_GATEWAY, format!("Cannot reach {host}:{port}: {error:#}"))
    })
}

/// Serves a port of this machine that appears on the step's own loopback.
pub(super) async fn forward_port(session: &Session, step: TcpStream, host: &str, port: u16) {
    if let Ok(way) = admit(session, "https", host, port).await
        && let Ok(outside) = open(&way, host, port).await
    {
        join(step, outside, session).await;
    }
}

async fn admit(session: &Session, scheme: &str, host: &str, port: u16) -> Result<Way, String> {
    let way = judge(session, scheme, host, port).await;
    session.note_life();
    session.report(Activity::Network {
        destination: format!("{host}:{port}"),
        refusal: way.as_ref().err().cloned(),
    });
    way
}

async fn judge(session: &Session, scheme: &str, host: &str, port: u16) -> Result<Way, String> {
    // Before any look-up, because a name can carry data to whoever answers for it.
    if !session.permits(host, port) {
        let entry = if matches!(port, 80 | 443) { host.into() } else { format!("{host}:{port}") };
        return Err(format!("`{entry}` is not in the step's `sandbox.allowed_domains`"));
    }
    find_way(session, &session.broker.dialler, scheme, host, port, false).await
}

pub(super) async fn find_way(
    session: &Session,
    dialler: &Dialler,
    scheme: &str,
    host: &str,
    port: u16,
    may_be_private: bool,
) -> Result<Way, String> {
    let found: Vec<_> =
        tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await.into_iter().flatten().collect();
    let is_allowed = |address: &SocketAddr| {
        may_be_private
            || is_public(address.ip())
            || session.network.iter().any(|named| named.names(address.ip(), port))
    };
    let (allowed, private): (Vec<_>, Vec<_>) = found.into_iter().partition(is_allowed);
    match (dialler.proxy_for(scheme, host, port), private.first()) {
        (None, _) if !allowed.is_empty() => Ok(Way::Direct(allowed)),
        (_, Some(address)) => Err(format!(
            "it leads to the private address `{address}`, which `sandbox.allowed_domains` does not name"
        )),
        // Behind a proxy, outside names often do not resolve here at all.
        (Some(proxy), None) => Ok(Way::Proxy(Box::new(proxy))),
        (None, None) => Err("the name does not resolve".into()),
    }
}

async fn open(way: &Way, host: &str, port: u16) -> Result<TcpStream> {
    match way {
        Way::Direct(addresses) => dial::connect(addresses).await,
        Way::Proxy(proxy) => dial::tunnel_through(proxy, host, port).await,
    }
}

async fn relay(way: &Way, mut request: Request<Incoming>, tasks: &Tasks) -> Result<Response<Incoming>> {
    let uri = request.uri().clone();
    // The server is told the name that was judged, whatever the step put in this header.
    let authority =
        uri.authority().map_or("", |authority| authority.as_str().rsplit('@').next().unwrap_or_default());
    request.headers_mut().insert(header::HOST, HeaderValue::from_str(authority)?);
    for name in ["proxy-authorization", "proxy-connection"] {
        request.headers_mut().remove(name);
    }
    let stream = match way {
        Way::Direct(addresses) => {
            *request.uri_mut() = uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
            dial::connect(addresses).await?
        }
        Way::Proxy(proxy) => {
            request
                .headers_mut()
                .extend(proxy.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
            dial::connect_to_proxy(proxy).await?
        }
    };
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tasks.spawn(connection);
    Ok(sender.send_request(request).await?)
}
