//! What a client asked of the mock model.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Reply, TOKENS_IN};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Messages,
    Bedrock,
    Responses,
    Chat,
    Gemini,
}

impl Request {
    /// What the agent's tools have returned so far in this conversation, each as JSON.
    pub fn tool_results(&self) -> Vec<String> {
        let body = self.json();
        let blocks = items(&body["messages"]).flat_map(|message| items(&message["content"]));
        let anthropic = blocks.filter(|block| block["type"] == "tool_result").map(|block| &block["content"]);
        let chat = items(&body["messages"]).filter(|it| it["role"] == "tool").map(|it| &it["content"]);
        let is_output = |item: &&Value| item["type"].as_str().is_some_and(|it| it.ends_with("_call_output"));
        let responses = items(&body["input"]).filter(is_output).map(|item| &item["output"]);
        let parts = items(&body["contents"]).flat_map(|content| items(&content["parts"]));
        let gemini = parts.filter_map(|part| part.pointer("/functionResponse/response"));
        anthropic.chain(chat).chain(responses).chain(gemini).map(Value::to_string).collect()
    }

    /// The reply whose turn it is.
    pub fn next_of(&self, replies: &[Reply]) -> Reply {
        replies.get(self.tool_results().len()).cloned().unwrap_or(Reply::Text("Done.".into()))
    }

    /// False for the calls that a CLI makes to get a title or a summary.
    pub fn has_tools(&self) -> bool {
        let body = self.json();
        !self.tool_names().is_empty() || items(&body["input"]).any(|item| item["type"] == "additional_tools")
    }

    pub fn tool_names(&self) -> Vec<String> {
        let body = self.json();
        let additional = items(&body["input"]).filter(|item| item["type"] == "additional_tools");
        let tools = items(&body["tools"]).chain(additional.flat_map(|item| items(&item["tools"])));
        let nested = tools.flat_map(|tool| {
            items(&tool["functionDeclarations"]).chain(items(&tool["tools"])).chain([tool, &tool["function"]])
        });
        nested.filter_map(|tool| tool["name"].as_str().map(String::from)).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The last part of the path, which names the operation.
    fn operation(&self) -> &str {
        self.path.split('?').next().and_then(|path| path.rsplit(['/', ':']).next()).unwrap_or_default()
    }

    pub(super) fn protocol(&self) -> Protocol {
        match self.operation() {
            "invoke" | "invoke-with-response-stream" => Protocol::Bedrock,
            "responses" => Protocol::Responses,
            "completions" => Protocol::Chat,
            "generateContent" | "streamGenerateContent" => Protocol::Gemini,
            _ => Protocol::Messages,
        }
    }

    /// A hand-written request that holds no conversation gets a stream without asking.
    pub(super) fn wants_stream(&self) -> bool {
        let body = self.json();
        match self.protocol() {
            Protocol::Bedrock | Protocol::Gemini => self.operation().contains("stream"),
            _ => body["stream"].as_bool().unwrap_or(body["messages"].is_null() && body["input"].is_null()),
        }
    }

    pub(super) fn model(&self) -> String {
        let in_path = || self.path.split("/model/").nth(1)?.split('/').next();
        self.json()["model"].as_str().or_else(in_path).unwrap_or("mock").into()
    }

    pub(super) fn token_count(&self) -> Option<Reply> {
        let count = match self.operation() {
            "count_tokens" => json!({"input_tokens": TOKENS_IN}),
            "countTokens" => json!({"totalTokens": TOKENS_IN}),
            _ => return None,
        };
        Some(Reply::Raw(200, count.to_string()))
    }

    pub fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let path = line(&mut reader)?.split(' ').nth(1)?.into();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = line(&mut reader)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_string());
        }
        let mut body = Vec::new();
        if headers.contains_key("transfer-encoding") {
            loop {
                let length = u64::from_str_radix(line(&mut reader)?.split(';').next()?, 16).ok()?;
                reader.by_ref().take(length).read_to_end(&mut body).ok()?;
                line(&mut reader)?;
                if length == 0 {
                    break;
                }
            }
        } else if let Some(length) = headers.get("content-length") {
            reader.take(length.parse().ok()?).read_to_end(&mut body).ok()?;
        }
        Some(Self { path, headers, body: String::from_utf8_lossy(&body).into() })
    }
}

fn line(reader: &mut impl BufRead) -> Option<String> {
    reader.lines().next()?.ok()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
