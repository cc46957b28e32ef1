//! Anthropic's Messages protocol, served directly or by Bedrock.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::request::Protocol;
use super::response::{Response, Turn};
use super::{Request, TOKENS_IN, TOKENS_OUT};

pub(super) fn respond(request: &Request, turn: Turn, id: u64) -> Response {
    let (block, empty, delta, stop) = match turn {
        Turn::Text(text) => {
            let block = |text: &str| json!({"type": "text", "text": text});
            (block(&text), block(""), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Turn::Call(name, input) => {
            let block = |input| json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": input});
            let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
            (block(input), block(json!({})), delta, "tool_use")
        }
    };
    let message = |content: &[Value], stop: Option<&str>, tokens_out: u64| {
        json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request.model(),
            "content": content, "stop_reason": stop,
            "usage": {"input_tokens": TOKENS_IN, "output_tokens": tokens_out},
        })
    };
    if !request.wants_stream() {
        return Response::body(200, message(&[block], Some(stop), TOKENS_OUT));
    }
    let events = [
        json!({"type": "message_start", "message": message(&[], None, 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": empty}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": TOKENS_OUT}}),
        json!({"type": "message_stop"}),
    ];
    if request.protocol() == Protocol::Bedrock {
        return Response::frames(
            "application/vnd.amazon.eventstream",
            events.iter().map(bedrock_frame).collect(),
        );
    }
    Response::events(&events)
}

fn bedrock_frame(event: &Value) -> Vec<u8> {
    const STRING: u8 = 7;
    let headers =
        [(":event-type", "chunk"), (":content-type", "application/json"), (":message-type", "event")]
            .map(|(name, value)| {
                [&[name.len() as u8], name.as_bytes(), &[STRING, 0, value.len() as u8], value.as_bytes()]
                    .concat()
            })
            .concat();
    let payload = json!({"bytes": STANDARD.encode(event.to_string())}).to_string();
    let lengths =
        [headers.len() + payload.len() + 16, headers.len()].map(|length| (length as u32).to_be_bytes());
    let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    checked([checked(lengths.concat()), headers, payload.into()].concat())
}
