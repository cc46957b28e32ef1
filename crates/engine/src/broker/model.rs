//! Forwards the model's own paths, and puts the real key on them.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use reqwest::{Body, Client, Url};

use crate::refusal::refuse;

const DEFAULT_UPSTREAM: &str = "https://api.anthropic.com";
const PATHS: [&str; 2] = ["/v1/messages", "/v1/messages/count_tokens"];

/// The beginnings of the request headers that are passed on.
const HEADERS: [&str; 7] =
    ["content-", "accept", "anthropic-", "user-agent", "x-app", "x-claude-", "x-stainless-"];

pub(super) struct Upstream {
    base: Url,
    key: Option<HeaderValue>,
    /// Built on first use: loading the trusted certificates takes milliseconds.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Upstream {
    pub(super) fn new(env: &BTreeMap<String, String>) -> Result<Self> {
        let setting = |name: &str| env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let base = Url::parse(setting("ANTHROPIC_BASE_URL").unwrap_or(DEFAULT_UPSTREAM)).ok();
        let base = base.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            refuse(
                "ANTHROPIC_BASE_URL is not an http or https address",
                "correct it, or unset it to use Anthropic's",
            )
        })?;
        let key = setting("ANTHROPIC_API_KEY").map(HeaderValue::from_str).transpose();
        let mut key = key.context("ANTHROPIC_API_KEY holds characters that no key has")?;
        key.iter_mut().for_each(|key| key.set_sensitive(true));
        Ok(Self { base, key, client: OnceLock::new() })
    }

    pub(super) async fn forward(
        &self,
        request: Request<Incoming>,
        fault: &OnceLock<String>,
    ) -> Response<Body> {
        if request.method() != Method::POST
            || !PATHS.contains(&request.uri().path())
            || request.uri().host().is_some()
        {
            return refusal(
                StatusCode::FORBIDDEN,
                "Wavelock lets this step reach its model and nothing else",
            );
        }
        let Some(key) = &self.key else {
            let reason =
                fault.get_or_init(|| "no model key: set ANTHROPIC_API_KEY, then `wave resume`".into());
            return refusal(StatusCode::UNAUTHORIZED, reason);
        };
        let mut response = match self.send(request, key).await {
            Ok(response) => Response::from(response),
            Err(error) => {
                return refusal(StatusCode::BAD_GATEWAY, &format!("cannot reach the model: {error:#}"));
            }
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            fault.get_or_init(|| {
                "the model's server refused ANTHROPIC_API_KEY: correct it, then `wave resume`".into()
            });
        }
        for name in [header::CONNECTION, header::TRANSFER_ENCODING, header::SET_COOKIE] {
            response.headers_mut().remove(name);
        }
        response
    }

    async fn send(&self, request: Request<Incoming>, key: &HeaderValue) -> Result<reqwest::Response> {
        let (parts, body) = request.into_parts();
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path().trim_end_matches('/'), parts.uri.path()));
        url.set_query(parts.uri.query());
        let client = self
            .client
            .get_or_init(|| self.build_client())
            .as_ref()
            .map_err(|error| anyhow::anyhow!("{error:?}"))?;
        let mut outgoing = client.post(url).header("x-api-key", key).body(Body::wrap(body));
        for (name, value) in &parts.headers {
            if HEADERS.iter().any(|start| name.as_str().starts_with(start)) {
                outgoing = outgoing.header(name, value);
            }
        }
        // The address may hold a password.
        Ok(outgoing.send().await.map_err(reqwest::Error::without_url)?)
    }

    fn build_client(&self) -> reqwest::Result<Client> {
        // A redirect would take the key to a host that the user never named.
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(15));
        if self.base.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()
    }
}

fn refusal(status: StatusCode, message: &str) -> Response<Body> {
    let body = serde_json::json!({"type": "error", "error": {"type": "wavelock_error", "message": message}});
    let mut response = Response::new(Body::from(body.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
