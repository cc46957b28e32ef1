//! Posts an event through the broker's proxy, so that a hook reaches only what a step could.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Client, Proxy, Url};
use serde_json::Value;
use wavelock_core::Destination;
use wavelock_core::hook::VARIABLE;

use crate::attempt::Setting;
use crate::broker::Session;
use crate::checks::{Bench, Stopped};
use crate::text::head;
use crate::threads::block_on;

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Returns the answer. No error holds the address, which may hold a secret.
pub(super) fn post(bench: &Bench, url: &str, setting: &Setting, event: &Value) -> Result<String> {
    let workshop = bench.workshop;
    let value = |name: &str| {
        workshop.passable_env.get(name).filter(|_| setting.passed_env.iter().any(|passed| passed == name))
    };
    let variable = regex::Regex::new(VARIABLE)?;
    for (_, [name]) in variable.captures_iter(url).map(|found| found.extract()) {
        ensure!(value(name).is_some(), "the variable `{name}` is not set");
    }
    let url = variable.replace_all(url, |found: &regex::Captures| {
        value(found.extract::<1>().1[0]).cloned().unwrap_or_default()
    });
    let url = Url::parse(&url).context("its `url` is not an address")?;
    let place = url.host_str().zip(url.port_or_known_default()).context("its `url` names no host")?;
    // A private address takes consent, which was asked only for those that the plan names.
    let public =
        Destination::new(&format!("{}:{}", place.0, place.1)).ok().filter(|place| !place.is_private());
    let network = setting.network.iter().cloned().chain(public).collect();

    let session = Arc::new(Session::new(workshop.broker.clone(), network, bench.reporter.clone()));
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let proxy = Proxy::all(format!("http://{}", listener.local_addr()?))?;
    let _line = workshop.switchboard.serve(&session, vec![listener])?;
    let client =
        Client::builder().proxy(proxy).redirect(reqwest::redirect::Policy::none()).timeout(setting.timeout);
    let client = if url.scheme() == "https" { client } else { client.tls_certs_only([]) }.build()?;
    let plain = |error: reqwest::Error| anyhow!(error.without_url());
    let exchange = async {
        let request = client.post(url).header("content-type", "application/json").body(event.to_string());
        let (mut response, mut body) = (request.send().await.map_err(plain)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(plain)? {
            body.extend(chunk);
            ensure!(body.len() <= MAX_ANSWER_BYTES, "the answer is over {} MiB", MAX_ANSWER_BYTES >> 20);
        }
        let (status, body) = (response.status(), String::from_utf8_lossy(&body).into_owned());
        ensure!(
            status.is_success(),
            "the answer was {status}: {}",
            head(workshop.broker.secrets.mask_text(&body).trim(), 500)
        );
        Ok(body)
    };
    let stopped = async {
        while !bench.stop.is_raised() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    block_on(async {
        tokio::select! {
            answer = exchange => answer,
            () = stopped => Err(Stopped.into()),
        }
    })?
}
