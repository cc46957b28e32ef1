//! A scripted server for Anthropic's Messages protocol, on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    /// What the agent's tools have returned so far in this conversation.
    pub fn tool_results(&self) -> Vec<String> {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let blocks = body["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|message| message["content"].as_array());
        blocks
            .flatten()
            .filter(|block| block["type"] == "tool_result")
            .map(|block| block["content"].to_string())
            .collect()
    }

    /// The reply whose turn it is.
    pub fn next_of(&self, replies: &[Reply]) -> Reply {
        replies.get(self.tool_results().len()).cloned().unwrap_or(Reply::Text("Done.".into()))
    }
}

#[derive(Clone, Debug)]
pub enum Reply {
    Text(String),
    Tool(&'static str, Value),
    Error(u16),
}

impl Reply {
    pub fn bash(command: &str) -> Self {
        Self::Tool("Bash", json!({"command": command}))
    }
}

pub struct MockModel {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl MockModel {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, script) = (model.requests.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, script) = (requests.clone(), script.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    stream.write_all(response(&request, script(&request)).as_bytes()).ok()
                });
            }
        });
        model
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.into();
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_string()))
    };
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
    Some(Request { path, headers, body: std::io::read_to_string(reader.take(length)).ok()? })
}

fn response(request: &Request, reply: Reply) -> String {
    let turn = request.tool_results().len();
    let (block, delta, stop) = match reply {
        Reply::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Reply::Tool(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Reply::Error(status) => {
            let error =
                json!({"type": "error", "error": {"type": "api_error", "message": "scripted failure"}});
            return http(status, "application/json", &error.to_string());
        }
    };
    let model = serde_json::from_str::<Value>(&request.body).unwrap_or_default()["model"].take();
    let usage = json!({"input_tokens": 100, "output_tokens": 1});
    let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}),
        json!({"type": "message_stop"}),
    ];
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    http(200, "text/event-stream", &events.iter().map(frame).collect::<String>())
}

fn http(status: u16, kind: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
