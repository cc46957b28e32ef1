//! Stands in for package registries at their own addresses, so that it sees each request and adds the user's login.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Client, Url};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;
use wavelock_core::event::Activity;

use super::proxy::{self, Way};
use super::{DUMMY_KEY, Session, plain_response, whole};
use crate::registries::{Catalog, place_of};

/// How the notice begins that a registry did not answer.
pub(crate) const UNREACHABLE: &str = "Cannot reach";

/// With any other header, such as one that overrides the method, a download could become something else.
const DOWNLOAD_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "user-agent", "range", "if-range", "if-none-match", "if-modified-since"];
const HOP_HEADERS: [&str; 6] =
    ["host", "connection", "keep-alive", "transfer-encoding", "proxy-authorization", "proxy-connection"];
const MAX_LISTING_BYTES: usize = 256 << 20;

/// One process's way to the registries.
pub(crate) struct Depot {
    catalog: Arc<Catalog>,
    /// By origin, each bound to the addresses that were judged.
    clients: Mutex<HashMap<String, Client>>,
}

impl Depot {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, clients: Mutex::default() }
    }

    pub(super) fn on_loopback(&self) -> impl Iterator<Item = (u16, Url)> {
        self.catalog
            .registries
            .iter()
            .filter_map(|registry| Some((place_of(&registry.url)?.local_port()?.1, registry.url.clone())))
    }

    /// The origin, if it is a registry's, or a download host that the step may not reach anyway.
    pub(super) fn claims(&self, session: &Session, scheme: &str, host: &str, port: u16) -> Option<Url> {
        let origin = Url::parse(&format!("{scheme}://{host}:{port}")).ok()?;
        let is_ours = self.catalog.at(&origin).next().is_some()
            || self.catalog.is_download_host(&origin) && !session.permits(host, port);
        is_ours.then_some(origin)
    }

    /// Answers a connection that the step takes for one to `origin`.
    pub(super) async fn converse(
        &self,
        session: &Arc<Session>,
        step: impl AsyncRead + AsyncWrite + Unpin,
        origin: &Url,
    ) {
        if origin.scheme() == "http" {
            self.answer_all(session, step, origin).await;
        } else if let Ok(acceptor) = self.catalog.authority.acceptor(origin.host_str().unwrap_or_default())
            && let Ok(step) = acceptor.accept(step).await
        {
            self.answer_all(session, step, origin).await;
        }
    }

    async fn answer_all(
        &self,
        session: &Arc<Session>,
        step: impl AsyncRead + AsyncWrite + Unpin,
        origin: &Url,
    ) {
        let answer = |request| async { Ok::<_, Infallible>(self.answer(session, origin, request).await) };
        http1::Builder::new().serve_connection(TokioIo::new(step), service_fn(answer)).await.ok();
    }

    pub(super) async fn answer(
        &self,
        session: &Arc<Session>,
        origin: &Url,
        request: Request<Incoming>,
    ) -> Response<Body> {
        session.note_life();
        let mut url = origin.clone();
        url.set_path(request.uri().path());
        url.set_query(request.uri().query());
        let (host, port) = host_and_port(&url);
        // A step that may read the whole web is not thereby one that may publish.
        let is_named = session.network.iter().any(|named| !named.is_pattern() && named.permits(host, port));
        let client = match self.fault_of(request.method(), &url).filter(|_| !is_named) {
            Some(reason) => Err(reason),
            None => self.client(session, &url).await,
        };
        let text = |status, message: String| plain_response(status, "text/plain", message + "\n");
        match client {
            Ok(client) => self.forward(session, &client, &url, request).await.unwrap_or_else(|error| {
                let message =
                    session.broker.secrets.mask_text(&format!("{UNREACHABLE} {host}:{port}: {error:#}"));
                session.report(Activity::Notice(message.clone()));
                text(StatusCode::BAD_GATEWAY, message)
            }),
            Err(reason) => {
                let destination = format!("{host}:{port}");
                let message =
                    format!("Wavelock refused {destination}: {reason}. This step may download packages.");
                session.report(Activity::Network { destination, refusal: Some(reason) });
                text(StatusCode::FORBIDDEN, message)
            }
        }
    }

    fn fault_of(&self, method: &Method, url: &Url) -> Option<String> {
        let is_git_fetch = method == Method::POST && url.path().ends_with("/git-upload-pack");
        let is_download = is_git_fetch || is_read(method) && !self.catalog.is_about_account(url);
        let place = place_of(url).map(|place| place.to_string()).unwrap_or_default();
        (!is_download).then(|| {
            format!(
                "`{method} {}` is no download, and `{place}` is not in the step's `sandbox.allowed_domains`",
                url.path()
            )
        })
    }

    async fn client(&self, session: &Session, url: &Url) -> Result<Client, String> {
        let origin = url.origin().ascii_serialization();
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&origin) {
            return Ok(client.clone());
        }
        let ((host, port), Catalog { dialler, trusted, .. }) = (host_and_port(url), &*self.catalog);
        let is_trusted = self.catalog.at(url).any(|registry| registry.is_trusted);
        let way = proxy::find_way(session, dialler, url.scheme(), host, port, is_trusted).await;
        let way = way.map_err(|reason| match self.catalog.at(url).find_map(|registry| registry.wish()) {
            Some(wish) if !is_trusted => format!("{reason}; `wave allow {}` allows it", wish.name),
            _ => reason,
        })?;
        let build = || -> Result<Client> {
            let mut builder = dialler.builder(url)?.tls_certs_merge(trusted.iter().cloned());
            if let Way::Direct(addresses) = &way {
                builder = builder.no_proxy().resolve_to_addrs(host, addresses);
            }
            Ok(builder.build()?)
        };
        let client = build().map_err(|error| format!("{error:#}"))?;
        session.report(Activity::Network { destination: format!("{host}:{port}"), refusal: None });
        Ok(clients.entry(origin).or_insert(client).clone())
    }

    /// A redirect goes back to the step, so that the next request is judged like any other.
    async fn forward(
        &self,
        session: &Arc<Session>,
        client: &Client,
        url: &Url,
        request: Request<Incoming>,
    ) -> Result<Response<Body>> {
        let (parts, body) = request.into_parts();
        let is_read = is_read(&parts.method);
        let login = self.catalog.login_for(url).filter(|_| is_read);
        let is_kept = |name: &str, value: &HeaderValue| match login {
            Some(_) => DOWNLOAD_HEADERS.contains(&name),
            None => !HOP_HEADERS.contains(&name) && !value.as_bytes().ends_with(DUMMY_KEY.as_bytes()),
        };
        let kept = parts.headers.iter().filter(|(name, value)| is_kept(name.as_str(), value));
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.extend(
            login.map(HeaderValue::from_str).transpose()?.map(|login| (header::AUTHORIZATION, login)),
        );
        let listing = self.catalog.listing_at(url).filter(|_| parts.method == Method::GET);
        if listing.is_some() {
            headers.remove(header::ACCEPT_ENCODING);
        }
        let mut call = client.request(parts.method, url.clone());
        if is_read {
            headers.remove(header::CONTENT_LENGTH);
        } else {
            call = call.body(Body::wrap(body));
        }
        let response = call.headers(headers).send().await.map_err(reqwest::Error::without_url)?;
        let (mut parts, body) = Response::from(response).into_parts();
        parts.version = hyper::Version::HTTP_11;
        for name in HOP_HEADERS.into_iter().chain(login.map(|_| "set-cookie")) {
            parts.headers.remove(name);
        }
        if let Some(target) =
            parts.headers.get(header::LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok())
            && is_read
        {
            self.catalog.note_redirect(&target);
        }
        let session = session.clone();
        let body = body.map_frame(move |frame| {
            session.note_life();
            frame
        });
        let Some(registry) = listing.filter(|_| parts.status.is_success()) else {
            return Ok(Response::from_parts(parts, Body::wrap(body)));
        };
        let page = whole(body, MAX_LISTING_BYTES).await?;
        self.catalog.note_listing(registry, &String::from_utf8_lossy(&page));
        Ok(Response::from_parts(parts, page.into()))
    }
}

fn is_read(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
}

fn host_and_port(url: &Url) -> (&str, u16) {
    (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}
