//! Opens connections to the outside, through the user's own proxy if they have one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A proxy's loopback is not ours.
const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1";

pub(crate) struct Dialler {
    http: String,
    https: String,
    exempt: String,
    /// For `http` and for `https`, each built on first use: loading the trusted certificates takes milliseconds.
    clients: [OnceLock<Result<Client>>; 2],
}

impl Dialler {
    pub(crate) fn new(env: &BTreeMap<String, String>) -> Self {
        let setting = |name: &str| {
            env.get(name).or(env.get(&name.to_lowercase())).cloned().filter(|value| !value.is_empty())
        };
        let proxy = |name| setting(name).or(setting("ALL_PROXY")).unwrap_or_default();
        let exempt = format!("{NEVER_PROXIED},{}", setting("NO_PROXY").unwrap_or_default());
        Self { http: proxy("HTTP_PROXY"), https: proxy("HTTPS_PROXY"), exempt, clients: Default::default() }
    }

    /// For a host that the user chose, which no step can vary. As with `gh`, a name below `localhost` is proxied.
    pub(crate) fn for_host(env: &BTreeMap<String, String>, host: &str) -> Self {
        let mut dialler = Self::new(env);
        if host.ends_with(".localhost") {
            dialler.exempt = dialler.exempt.replacen("localhost,", "", 1);
        }
        dialler
    }

    /// For the engine's own requests. It follows no redirect.
    pub(crate) fn client(&self, url: &Url) -> Result<&Client> {
        let client = &self.clients[usize::from(url.scheme() == "https")];
        client.get_or_init(|| Ok(self.builder(url)?.build()?)).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub(super) fn builder(&self, url: &Url) -> Result<ClientBuilder> {
        // A redirect would take the key to a host that the user never named.
        let builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .no_proxy();
        let (builder, proxy) = match url.scheme() {
            "https" => (builder, &self.https),
            _ => (builder.tls_certs_only([]), &self.http),
        };
        if proxy.is_empty() {
            return Ok(builder);
        }
        let proxy = Proxy::all(proxy).map_err(|_| anyhow!("your proxy setting is not an address"))?;
        Ok(builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.exempt))))
    }

    pub(super) fn proxy_for(&self, scheme: &str, host: &str, port: u16) -> Option<Intercept> {
        let matcher = Matcher::builder()
            .http(self.http.clone())
            .https(self.https.clone())
            .no(self.exempt.clone())
            .build_lossy();
        matcher.intercept(&format!("{scheme}://{host}:{port}/").parse::<Uri>().ok()?)
    }
}

pub(super) async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream> {
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(addresses)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(super) async fn connect_to_proxy(proxy: &Intercept) -> Result<TcpStream> {
    let uri = proxy.uri();
    ensure!(uri.scheme_str() == Some("http"), "only an http:// proxy can carry a step's traffic");
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let addresses: Vec<_> = tokio::net::lookup_host((host, uri.port_u16().unwrap_or(80))).await?.collect();
    connect(&addresses).await.context("cannot reach your proxy")
}

pub(super) async fn tunnel_through(proxy: &Intercept, host: &str, port: u16) -> Result<TcpStream> {
    let mut stream = connect_to_proxy(proxy).await?;
    let login = proxy
        .basic_auth()
        .and_then(|login| login.to_str().ok())
        .map(|login| format!("proxy-authorization: {login}\r\n"));
    let request =
        format!("CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}:{port}\r\n{}\r\n", login.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    // A byte at a time, so that nothing that follows the answer is taken from the tunnel.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < 16 << 10 {
        answer.push(stream.read_u8().await?);
    }
    let answer = String::from_utf8_lossy(&answer);
    ensure!(
        answer.split(' ').nth(1).is_some_and(|code| code.starts_with('2')),
        "your proxy answered {}",
        answer.lines().next().unwrap_or_default()
    );
    Ok(stream)
}
