//! Who may come in, and what a browser may do with what it is given.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use wavelock_engine::refuse_as;

use crate::Site;
use crate::routes::{is_api, trouble};

const COOKIE: &str = "wave=";

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Both parts are made anew at each start, and are kept in memory alone.
pub(crate) struct Door {
    pub(crate) token: String,
    /// A cookie goes to every port of its host. With a host name of our own, no other local server is sent ours.
    pub(crate) name: String,
}

impl Door {
    pub(crate) fn new() -> Result<Self> {
        let mut random = [0; 30];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("cannot make a token"))?;
        Ok(Self {
            token: hex::encode(&random[6..]),
            name: format!("wave-{}.localhost", hex::encode(&random[..6])),
        })
    }

    fn fits(&self, token: &str) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(token.as_bytes(), self.token.as_bytes()).is_ok()
    }

    /// Gives the response itself to a request that goes no further.
    fn judge(&self, request: &Request) -> Result<Option<Response>> {
        let get =
            |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let hint = "open the link that `wave serve` printed; it is new each time that the server starts";
        let host = get(header::HOST).unwrap_or_default();
        // The port is free, since a tunnel may change it.
        let name =
            host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |it| it.0);
        if ![&self.name, "localhost", "127.0.0.1", "[::1]"].contains(&name) {
            return Err(refuse_as("forbidden", "this server does not go by that name", hint));
        }
        let (origin, only_reads) =
            (get(header::ORIGIN), [Method::GET, Method::HEAD].contains(request.method()));
        let bearer = get(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        if origin.map_or(!only_reads && bearer.is_none(), |origin| origin != format!("http://{host}")) {
            return Err(refuse_as("forbidden", "that request did not come from one of these pages", hint));
        }
        let offered = request.uri().query().and_then(|query| query.strip_prefix("token="));
        if only_reads && request.uri().path() == "/" && offered.is_some_and(|token| self.fits(token)) {
            let Self { token, name: ours } = self;
            let cookie = format!("{COOKIE}{token}; Path=/; HttpOnly; SameSite=Lax");
            return Ok(Some(match name == ours {
                true => ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response(),
                false => Redirect::to(&format!("http://{ours}{}/?token={token}", &host[name.len()..]))
                    .into_response(),
            }));
        }
        let cookies = get(header::COOKIE).unwrap_or_default().split(';');
        let mut tokens = cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)).chain(bearer);
        if tokens.any(|token| self.fits(token)) || request.uri().path().starts_with("/assets/") {
            return Ok(None);
        }
        Err(refuse_as("unauthorized", "this needs the token", hint))
    }
}

pub(crate) async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match site.door.judge(&request) {
        Ok(None) => next.run(request).await,
        Ok(Some(response)) => response,
        Err(error) => trouble(&error, is_api(request.uri()), None),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
