//! Turns a script's reply into bytes on the wire.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::request::Protocol;
use super::{Gate, Reply, Request, anthropic, errors, gemini, openai, reply};

const EVENT_STREAM: &str = "text/event-stream";

/// What the model says, in no protocol yet.
pub(super) enum Turn {
    Text(String),
    Call(&'static str, Value),
}

pub(super) struct Response {
    status: u16,
    kind: &'static str,
    headers: Vec<(&'static str, String)>,
    /// None of them means a stall.
    frames: Vec<Vec<u8>>,
    gate: Option<Gate>,
}

pub(super) fn to(request: &Request, reply: Reply) -> Response {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let turn = match reply {
        Reply::Text(text) => Turn::Text(text),
        Reply::Tool(name, input) => Turn::Call(name, input),
        Reply::Bash(command) => return to(request, reply::shell_call(request, &command)),
        Reply::Write { path, content } => return to(request, reply::write_call(request, &path, &content)),
        Reply::Error(status) => return errors::error(request.protocol(), status, "scripted failure"),
        Reply::RateLimit { seconds } => return errors::rate_limit(request.protocol(), seconds),
        Reply::Overloaded => return errors::overloaded(request.protocol()),
        Reply::ContextOverflow => return errors::context_overflow(request.protocol()),
        Reply::Raw(status, body) => return Response::body(status, body),
        Reply::Stall => return Response { frames: Vec::new(), ..to(request, Reply::Text(String::new())) },
        Reply::Held(reply, gate) => return Response { gate: Some(gate), ..to(request, *reply) },
    };
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    match request.protocol() {
        Protocol::Messages | Protocol::Bedrock => anthropic::respond(request, turn, id),
        Protocol::Responses => openai::responses(request, turn, id),
        Protocol::Chat => openai::chat(request, turn, id),
        Protocol::Gemini => gemini::respond(request, turn, id),
    }
}

impl Response {
    pub(super) fn frames(kind: &'static str, frames: Vec<Vec<u8>>) -> Self {
        Self { status: 200, kind, headers: Vec::new(), frames, gate: None }
    }

    pub(super) fn body(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        let is_stream = body.starts_with("event:") || body.starts_with("data:");
        let kind = if is_stream { EVENT_STREAM } else { "application/json" };
        // A body has no first frame to send ahead of a gate.
        Self { status, ..Self::frames(kind, vec![Vec::new(), body.into()]) }
    }

    /// Each is named after its `type`, if it has one. A string is sent as it is.
    pub(super) fn events(events: &[Value]) -> Self {
        let frame = |event: &Value| match (event["type"].as_str(), event.as_str()) {
            (Some(name), _) => format!("event: {name}\ndata: {event}\n\n"),
            (_, Some(text)) => format!("data: {text}\n\n"),
            _ => format!("data: {event}\n\n"),
        };
        Self::frames(EVENT_STREAM, events.iter().map(|event| frame(event).into()).collect())
    }

    pub(super) fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(super) fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, kind, headers, frames, gate } = self;
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            format!("HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\nconnection: close\r\n{headers}");
        let Some((first, rest)) = frames.split_first() else {
            stream.write_all(format!("{head}transfer-encoding: chunked\r\n\r\n").as_bytes())?;
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        };
        let length: usize = frames.iter().map(Vec::len).sum();
        stream.write_all(&[format!("{head}content-length: {length}\r\n\r\n").as_bytes(), first].concat())?;
        gate.inspect(Gate::wait);
        stream.write_all(&rest.concat())
    }
}
