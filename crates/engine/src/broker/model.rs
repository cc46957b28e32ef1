//! Forwards calls to the model: puts the real credential on them, and deals with the server's failures.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use reqwest::Body;
use serde_json::{Value, json};
use wavelock_core::budget::{Unit, Usage};
use wavelock_core::event::Activity;
use wavelock_core::secrets::Secrets;
use wavelock_core::{Cause, Failure};

use super::metered::{Metered, Tab};
use super::request::{self, ModelPath};
use super::trouble::{self, LONGEST_WAIT_IN_PLACE, Trouble, classify};
use super::{Session, plain_response, whole};
use crate::accounts::Upstream;
use crate::text::head;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;

/// The beginnings of the request headers that are passed on.
const HEADERS: [&str; 16] = [
    "content-type",
    "accept",
    "anthropic-",
    "user-agent",
    "x-app",
    "x-claude-",
    "x-stainless-",
    "openai-beta",
    "originator",
    "session-id",
    "x-codex-",
    "x-openai-",
    "thread-id",
    "x-client-request-id",
    "x-session-id",
    "x-goog-api-client",
];

/// The waits, in milliseconds, before each further try at a server that is overloaded or out of reach.
const BACKOFF: [u64; 5] = [250, 1000, 2000, 4000, 8000];

const WAIT_WITHOUT_RESET: Duration = Duration::from_secs(60);

/// An agent may shorten its context after an overflow, but not for ever.
const MAX_OVERFLOWS: usize = 4;

pub(super) async fn serve(session: &Arc<Session>, request: Request<Incoming>) -> Response<Body> {
    let (parts, body) = request.into_parts();
    let refuse = |reason: String| {
        let destination = format!("{} {} at the model's server", parts.method, parts.uri.path());
        session.report(Activity::Network { destination, refusal: Some(reason.clone()) });
        error_response(StatusCode::FORBIDDEN, &format!("Wavelock refused this: {reason}"))
    };
    let mut routes = session.upstreams.iter().filter(|_| parts.method == Method::POST);
    let Some((upstream, path)) = routes.find_map(|upstream| {
        Some((upstream, request::route(upstream, parts.uri.path(), parts.uri.query())?))
    }) else {
        return refuse("only calls to this step's model are passed on".into());
    };
    let Ok(place) = session.model_calls.clone().acquire_owned().await else {
        return refuse("the step is over".into());
    };
    let body = whole(body, MAX_REQUEST_BYTES).await.unwrap_or_default();
    let model = match serde_json::from_slice::<Value>(&body) {
        Ok(content) => {
            match request::overreach(&content, session.gate.as_ref().is_some_and(|gate| gate.may_search())) {
                Some(what) => return refuse(format!("{what} would get round this step's limits")),
                None => {
                    path.model.clone().or(content["model"].as_str().map(String::from)).unwrap_or_default()
                }
            }
        }
        Err(_) => {
            return refuse(format!("a request must be JSON of at most {} MiB", MAX_REQUEST_BYTES >> 20));
        }
    };

    let over_limit =
        || session.purse.as_ref().filter(|_| !path.is_free)?.refusal(&[Unit::Microdollars, Unit::Turns]);
    let call = Call { session, upstream, path: &path, headers: &parts.headers, body, model };
    let outcome = match session.fault().cloned().or_else(over_limit) {
        Some(failure) => Err(failure),
        None => call.make(place).await,
    };
    outcome
        .unwrap_or_else(|failure| error_response(StatusCode::BAD_REQUEST, &session.end_with(failure).message))
}

struct Call<'a> {
    session: &'a Arc<Session>,
    upstream: &'a Arc<Upstream>,
    path: &'a ModelPath,
    headers: &'a HeaderMap,
    body: Bytes,
    model: String,
}

impl Call<'_> {
    /// A failure ends the attempt.
    async fn make(&self, place: tokio::sync::OwnedSemaphorePermit) -> Result<Response<Body>, Failure> {
        let session = self.session;
        let mut waits = BACKOFF.into_iter().map(Duration::from_millis);
        loop {
            session.note_life();
            let upstream = self.upstream.clone();
            let credential = tokio::task::spawn_blocking(move || upstream.headers())
                .await
                .map_err(anyhow::Error::from)
                .flatten();
            let credential = credential
                .map_err(|error| Failure::new(Cause::Setup, format!("{error:#}, then `wave resume`")))?;

            // Open before the request leaves: the server bills a call even if the step hangs up on it.
            let tab = Tab::open(session, &self.model, self.body.len(), self.path.is_free);
            let (trouble, detail, response) = match self.send(&credential).await {
                Ok(response) if response.status().is_success() => {
                    session.overflows.store(0, Ordering::Relaxed);
                    return Ok(response.map(|body| Body::wrap(Metered { body, tab, _place: place })));
                }
                Ok(response) => {
                    tab.cancel();
                    self.read_error(response, &credential).await
                }
                Err(error) => {
                    tab.cancel();
                    (Trouble::Unavailable, format!("{error:#}"), None)
                }
            };
            let status = response.as_ref().map_or(0, |response| response.status().as_u16());
            session.report(Activity::ModelCall {
                model: self.model.clone(),
                status,
                usage: Usage::default(),
            });

            let source = &self.upstream.source;
            let wait = match (trouble, waits.next()) {
                (Trouble::BadCredential, _) => {
                    return Err(Failure::new(
                        Cause::Setup,
                        format!(
                            "the model's server refused {source} ({detail}): {}, then `wave resume`",
                            if self.upstream.is_login() { "log in again" } else { "correct it" }
                        ),
                    ));
                }
                (Trouble::RateLimit(reset), Some(wait))
                    if reset.is_none_or(|reset| reset <= LONGEST_WAIT_IN_PLACE) =>
                {
                    wait.max(reset.unwrap_or_default())
                }
                (Trouble::RateLimit(reset), _) => {
                    return Err(trouble::put_off(reset.or(Some(WAIT_WITHOUT_RESET)), &detail));
                }
                (Trouble::OutOfCredit, _) => return Err(trouble::put_off(None, &detail)),
                (Trouble::Unavailable, Some(wait)) => wait,
                (Trouble::Unavailable, None) => {
                    return Err(Failure::new(
                        Cause::Process,
                        format!("the model's server is overloaded or out of reach: {detail}"),
                    ));
                }
                (Trouble::Overflow, _)
                    if session.overflows.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_OVERFLOWS =>
                {
                    return Err(Failure::new(Cause::Process, detail));
                }
                (Trouble::Overflow | Trouble::Other, _) => {
                    return response.ok_or_else(|| Failure::new(Cause::Process, detail));
                }
            };
            // The wait is ours, so it is not the agent's silence.
            let until = tokio::time::Instant::now() + wait;
            while tokio::time::Instant::now() < until {
                session.note_life();
                tokio::time::sleep_until(until.min(tokio::time::Instant::now() + Duration::from_millis(200)))
                    .await;
            }
        }
    }

    async fn send(&self, credential: &[(&'static str, String)]) -> Result<Response<Body>> {
        let client = self.session.broker.dialler.client(&self.path.url)?;
        let mut outgoing = client.post(self.path.url.clone()).body(self.body.clone());
        // A compressed reply could not be metered.
        let is_passed_on =
            |name: &str| name != "accept-encoding" && HEADERS.iter().any(|start| name.starts_with(start));
        for (name, value) in self.headers.iter().filter(|(name, _)| is_passed_on(name.as_str())) {
            outgoing = outgoing.header(name, value);
        }
        for (name, value) in &self.upstream.extra_headers {
            outgoing = outgoing.header(name, value);
        }
        for (name, value) in credential {
            outgoing = outgoing.header(*name, value);
        }
        // The address may hold a password.
        let mut response = Response::from(outgoing.send().await.map_err(reqwest::Error::without_url)?);
        for name in
            [header::CONNECTION, header::TRANSFER_ENCODING, header::CONTENT_LENGTH, header::SET_COOKIE]
        {
            response.headers_mut().remove(name);
        }
        Ok(response)
    }

    /// Servers quote the key in their errors, so it is masked before the step sees them.
    async fn read_error(
        &self,
        response: Response<Body>,
        credential: &[(&'static str, String)],
    ) -> (Trouble, String, Option<Response<Body>>) {
        let (parts, body) = response.into_parts();
        let body = whole(body, MAX_ERROR_BYTES).await.unwrap_or_default();
        let sent = credential
            .iter()
            .map(|(_, value)| ("credential".into(), value.trim_start_matches("Bearer ").into()));
        let body = Secrets::new(sent).mask(&body).into_owned();
        let content = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let detail = format!(
            "{} {}",
            parts.status.as_u16(),
            head(content["error"]["message"].as_str().unwrap_or_default(), 500)
        );
        (
            classify(parts.status, &parts.headers, &body),
            detail,
            Some(Response::from_parts(parts, body.into())),
        )
    }
}

fn error_response(status: StatusCode, message: &str) -> Response<Body> {
    let body = json!({"type": "error", "error": {"type": "wavelock_error", "message": message}});
    let mut response = plain_response(status, "application/json", body.to_string());
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    response
}
