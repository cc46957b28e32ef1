//! Google's `generateContent` protocol.

use serde_json::{Value, json};

use super::response::{Response, Turn};
use super::{Request, TOKENS_IN, TOKENS_OUT};

pub(super) fn respond(request: &Request, turn: Turn, id: u64) -> Response {
    let part = match turn {
        Turn::Text(text) => json!({"text": text}),
        Turn::Call(name, args) => {
            json!({"functionCall": {"id": format!("call_{id}"), "name": name, "args": args}})
        }
    };
    let chunk = |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let last = |part: Value| {
        let mut chunk = chunk(part);
        chunk["candidates"][0]["finishReason"] = json!("STOP");
        chunk["usageMetadata"] = json!({
            "promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT,
            "totalTokenCount": TOKENS_IN + TOKENS_OUT,
        });
        chunk
    };
    if !request.wants_stream() {
        return Response::body(200, last(part));
    }
    let chunks = [chunk(part), last(json!({"text": ""}))];
    if request.path.contains("alt=sse") {
        Response::events(&chunks)
    } else {
        Response::body(200, json!(chunks))
    }
}
