//! A server that speaks HTTP. The engine makes the requests, so its headers never enter the step.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;

use super::link::{FAILED, Link, MAX_MESSAGE_BYTES, Outgoing, error};
use crate::threads::locked;
use crate::workshop::Workshop;

const SESSION: &str = "mcp-session-id";

pub(super) struct Remote {
    client: Client,
    url: Url,
    headers: HeaderMap,
    is_sse: bool,
    /// Where messages are posted. On the older transport, the server's stream says.
    endpoint: SetOnce<Url>,
    session: OnceLock<HeaderValue>,
    version: OnceLock<String>,
    link: Arc<Link>,
    outgoing: Mutex<Option<Outgoing>>,
}

impl Remote {
    pub(super) fn new(
        name: &str,
        url: &str,
        headers: &BTreeMap<String, String>,
        is_sse: bool,
        workshop: &Workshop,
        link: &Arc<Link>,
        outgoing: Outgoing,
    ) -> Result<Arc<Self>> {
        let url =
            Url::parse(url.trim()).with_context(|| format!("the MCP server `{name}` has a bad `url`"))?;
        let headers =
            headers.iter().map(|(name, value)| Some((name.parse().ok()?, value.trim().parse().ok()?)));
        Ok(Arc::new(Self {
            client: workshop.broker.dialler.client(&url)?.clone(),
            headers: headers
                .collect::<Option<_>>()
                .with_context(|| format!("the MCP server `{name}` has a bad header"))?,
            endpoint: SetOnce::new_with((!is_sse).then(|| url.clone())),
            url,
            is_sse,
            session: OnceLock::new(),
            version: OnceLock::new(),
            link: link.clone(),
            outgoing: Mutex::new(Some(outgoing)),
        }))
    }

    /// Carries the link's messages from now until it is closed.
    pub(super) fn connect(self: &Arc<Self>) {
        let Some(mut outgoing) = locked(&self.outgoing).take() else {
            return;
        };
        let (this, mut tasks) = (self.clone(), JoinSet::new());
        if self.is_sse {
            let this = self.clone();
            tasks.spawn(async move {
                let ended = this.exchange(this.client.get(this.url.clone())).await;
                this.link
                    .close(&ended.map_or_else(|why| format!("{why:#}"), |()| "its stream has ended".into()));
            });
        }
        tokio::spawn(async move {
            while let Some(message) = outgoing.recv().await {
                // A notification must arrive before what follows it.
                let is_request = message.get("id").is_some();
                let post = this.clone().post(message);
                if is_request { drop(tasks.spawn(post)) } else { post.await }
            }
            if this.session.get().is_some() {
                this.exchange(this.client.delete(this.url.clone())).await.ok();
            }
        });
    }

    async fn post(self: Arc<Self>, message: Value) {
        let endpoint = self.endpoint.wait().await.clone();
        let request =
            self.client.post(endpoint).header(CONTENT_TYPE, "application/json").body(message.to_string());
        let why = match self.exchange(request).await {
            Ok(()) if self.is_sse => return,
            Ok(()) => "it gave no answer".into(),
            Err(why) => format!("{why:#}"),
        };
        if message.get("method").is_some() {
            self.link.settle(&message["id"], error(FAILED, &why));
        }
    }

    async fn exchange(&self, mut request: RequestBuilder) -> Result<()> {
        request =
            request.header("accept", "application/json, text/event-stream").headers(self.headers.clone());
        if let Some(session) = self.session.get() {
            request = request.header(SESSION, session);
        }
        if let Some(version) = self.version.get() {
            request = request.header("mcp-protocol-version", version);
        }
        // The address may hold a credential.
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        ensure!(!matches!(status.as_u16(), 401 | 403), "it answered {status}; give it a token in `headers`");
        ensure!(status.is_success(), "it answered {status}");
        if let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        self.read(response).await
    }

    async fn read(&self, mut response: Response) -> Result<()> {
        let kind = response.headers().get(CONTENT_TYPE);
        let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let (mut line, mut data, mut is_endpoint) = (Vec::new(), Vec::new(), false);
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                ensure!(line.len() + data.len() <= MAX_MESSAGE_BYTES, "its answer is too large");
                if !is_stream || !line.ends_with(b"\n") {
                    continue;
                } else if let Some(more) = line.strip_prefix(b"data:") {
                    data.extend_from_slice(more);
                } else if let Some(event) = line.strip_prefix(b"event:") {
                    is_endpoint = event.trim_ascii() == b"endpoint";
                } else if line.trim_ascii().is_empty() {
                    let data = std::mem::take(&mut data);
                    if std::mem::take(&mut is_endpoint) {
                        self.take_endpoint(&data)?
                    } else {
                        self.take(&data)
                    }
                }
                line.clear();
            }
        }
        self.take(if is_stream { &data } else { &line });
        Ok(())
    }

    fn take(&self, message: &[u8]) {
        if self.version.get().is_none()
            && let Ok(greeting) = serde_json::from_slice::<Value>(message)
            && let Some(version) = greeting["result"]["protocolVersion"].as_str()
        {
            self.version.get_or_init(|| version.into());
        }
        self.link.receive(message);
    }

    fn take_endpoint(&self, data: &[u8]) -> Result<()> {
        let endpoint = self.url.join(String::from_utf8_lossy(data).trim())?;
        ensure!(endpoint.origin() == self.url.origin(), "it asks for its messages at another host");
        self.endpoint.set(endpoint).ok();
        Ok(())
    }
}
