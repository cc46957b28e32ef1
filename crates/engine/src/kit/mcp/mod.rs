//! MCP servers, which stay outside the step with their credentials and are called at a desk.

mod definition;
mod link;
mod program;
mod remote;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use reqwest::Body;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use wavelock_core::event::Activity;
use wavelock_core::kit::McpServer;
use wavelock_core::secrets::Secrets;
use wavelock_core::{Cause, Failure, Policy};
use wavelock_formats::tools;

pub(super) use self::definition::{Definition, named_by, of_user, require_no_secret, wish};
use self::link::{Link, MAX_MESSAGE_BYTES, NO_SUCH_METHOD, error};
use self::program::{Copy, Program};
use self::remote::Remote;
use crate::broker::{Desk, Reply, Session, URL, plain_response, whole};
use crate::workshop::Workshop;

const PREFIX: &str = "/wave/mcp/";

/// Long enough for a package manager to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// They only describe what a server has.
const LISTINGS: [&str; 6] =
    ["ping", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "logging/setLevel"];

pub(crate) fn url_of(server: &str) -> String {
    format!("{URL}{PREFIX}{server}")
}

/// One attempt's servers. They end when it is dropped.
pub(super) struct Exchange {
    servers: BTreeMap<String, Server>,
    policy: Policy,
    _copy: Option<Copy>,
}

struct Server {
    link: Arc<Link>,
    transport: Transport,
    secrets: Secrets,
    /// Its answer to `initialize`, which it is sent once however many clients there are.
    greeting: OnceCell<Value>,
}

enum Transport {
    Program { _running: Program },
    Remote(Arc<Remote>),
}

impl Exchange {
    pub(super) fn open(workshop: &Workshop, named: &[(&str, &McpServer)], policy: Policy) -> Result<Self> {
        let has_program = named.iter().any(|(_, server)| matches!(server, McpServer::Program { .. }));
        let copy = has_program.then(|| Copy::of_start(workshop)).transpose()?;
        let dir = copy.as_ref().map_or(&*workshop.repo.root, Copy::root);
        let mut servers = BTreeMap::new();
        for (name, server) in named {
            let Definition { server, secrets } = Definition::expand(name, server, &workshop.host, dir)?;
            let (link, outgoing) = Link::new();
            let transport = match server {
                McpServer::Program { command, env, files } => {
                    program::require_unchanged(name, dir, &files)?;
                    let env = workshop.passable_env.clone().into_iter().chain(env).collect();
                    Transport::Program {
                        _running: Program::start(name, &command, &env, dir, &link, outgoing)?,
                    }
                }
                McpServer::Remote { url, headers, is_sse } => {
                    Transport::Remote(Remote::new(name, &url, &headers, is_sse, workshop, &link, outgoing)?)
                }
            };
            servers.insert(name.to_string(), Server { link, transport, secrets, greeting: OnceCell::new() });
        }
        Ok(Self { servers, policy, _copy: copy })
    }

    async fn answer(&self, session: &Session, name: &str, server: &Server, request: &Value) -> Value {
        let (method, params) = (request["method"].as_str().unwrap_or_default(), &request["params"]);
        let text = |key: &str| params[key].as_str().unwrap_or_default().to_string();
        let deed = match method {
            "tools/call" => {
                Some((text("name"), params.get("arguments").map(Value::to_string).unwrap_or_default()))
            }
            "resources/read" => Some((method.into(), text("uri"))),
            "prompts/get" => Some((method.into(), text("name"))),
            _ if method == "initialize" || LISTINGS.contains(&method) => None,
            _ => return error(NO_SUCH_METHOD, "Method not found"),
        };
        if let Some((tool, target)) = deed {
            let tool = format!("mcp__{name}__{tool}");
            let denial = tools::decide(&self.policy, &tool, &target).err();
            let refusal = denial.as_ref().map(|denial| denial.remedy.clone());
            session.report(Activity::Permission { tool, target, refusal });
            if let Some(reason) = denial.map(|denial| format!("Wavelock refused this: {}", denial.reason)) {
                return match method {
                    "tools/call" => {
                        json!({"result": {"isError": true, "content": [{"type": "text", "text": reason}]}})
                    }
                    _ => error(link::FAILED, &reason),
                };
            }
        }
        let greeting = server.greeting.get_or_init(|| server.greet(params["protocolVersion"].as_str())).await;
        if let Some(fault) = greeting.get("error") {
            let reason = server.mask(session, fault["message"].as_str().unwrap_or_default());
            session.end_with(Failure::new(
                Cause::Setup,
                format!("the MCP server `{name}` did not start: {reason}"),
            ));
        } else if method != "initialize" {
            return server.link.ask(method, params).await;
        }
        greeting.clone()
    }

    async fn respond(&self, session: &Session, request: Request<Incoming>) -> Response<Body> {
        let bare = |status| plain_response(status, "text/plain", "");
        let named =
            request.uri().path().strip_prefix(PREFIX).and_then(|name| self.servers.get_key_value(name));
        let Some((name, server)) = named else { return bare(StatusCode::NOT_FOUND) };
        if request.method() != Method::POST {
            return bare(StatusCode::METHOD_NOT_ALLOWED);
        }
        let body = whole(request.into_body(), MAX_MESSAGE_BYTES).await;
        // Only what is parsed here is passed on, so a server cannot read another call than was judged.
        let message = body.ok().and_then(|body| serde_json::from_slice::<Value>(&body).ok());
        let Some(message) = message.filter(Value::is_object) else { return bare(StatusCode::BAD_REQUEST) };
        let Some(id) = message.get("id") else { return bare(StatusCode::ACCEPTED) };
        session.note_life();
        let mut answer = self.answer(session, name, server, &message).await;
        session.note_life();
        (answer["jsonrpc"], answer["id"]) = ("2.0".into(), id.clone());
        plain_response(StatusCode::OK, "application/json", server.mask(session, &answer.to_string()))
    }
}

impl Server {
    async fn greet(&self, version: Option<&str>) -> Value {
        if let Transport::Remote(remote) = &self.transport {
            remote.connect();
        }
        // With no capabilities, a server asks nothing of the agent or its model.
        let hello = json!({
            "protocolVersion": version.unwrap_or("2025-06-18"),
            "capabilities": {},
            "clientInfo": {"name": "wavelock", "version": env!("CARGO_PKG_VERSION")},
        });
        let greeting = tokio::time::timeout(START_TIMEOUT, self.link.ask("initialize", &hello)).await;
        self.link.send(json!({"method": "notifications/initialized"}));
        greeting.unwrap_or_else(|_| error(link::FAILED, &format!("no answer in {START_TIMEOUT:?}")))
    }

    fn mask(&self, session: &Session, text: &str) -> String {
        session.broker.secrets.mask_text(&self.secrets.mask_text(text))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.link.close("the step has ended");
    }
}

impl Desk for Exchange {
    fn prefix(&self) -> &str {
        PREFIX
    }

    fn serve<'a>(&'a self, session: &'a Arc<Session>, request: Request<Incoming>) -> Reply<'a> {
        Box::pin(self.respond(session, request))
    }
}
