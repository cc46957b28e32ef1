//! OpenAI's two protocols.

use serde_json::{Value, json};

use super::response::{Response, Turn};
use super::{Request, TOKENS_IN, TOKENS_OUT};

pub(super) fn responses(request: &Request, turn: Turn, id: u64) -> Response {
    let (item_id, call_id) = (format!("item_{id}"), format!("call_{id}"));
    let mut item = match &turn {
        Turn::Text(text) => {
            let content = json!({"type": "output_text", "text": text, "annotations": []});
            json!({"type": "message", "role": "assistant", "content": [content]})
        }
        Turn::Call(name, Value::String(input)) => {
            json!({"type": "custom_tool_call", "call_id": call_id, "name": name, "input": input})
        }
        Turn::Call(name, input) => {
            let mut call = json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": input.to_string()});
            if let Some((namespace, name)) = name.split_once('.') {
                (call["namespace"], call["name"]) = (namespace.into(), name.into());
            }
            call
        }
    };
    (item["id"], item["status"]) = (json!(item_id), json!("completed"));
    let response = |status: &str, output: &[&Value], usage: Value| {
        json!({
            "id": format!("resp_{id}"), "object": "response", "created_at": 0, "model": request.model(),
            "status": status, "output": output, "usage": usage,
        })
    };
    let usage = json!({"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT});
    let completed = response("completed", &[&item], usage);
    if !request.wants_stream() {
        return Response::body(200, completed);
    }
    let mut events = vec![
        json!({"type": "response.created", "response": response("in_progress", &[], Value::Null)}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
    ];
    if let Turn::Text(text) = turn {
        events[1]["item"]["content"] = json!([]);
        events.push(json!({
            "type": "response.output_text.delta", "item_id": item_id, "output_index": 0, "content_index": 0,
            "delta": text,
        }));
    }
    events.push(json!({"type": "response.output_item.done", "output_index": 0, "item": item}));
    events.push(json!({"type": "response.completed", "response": completed}));
    Response::events(&events)
}

pub(super) fn chat(request: &Request, turn: Turn, id: u64) -> Response {
    let (message, finish) = match turn {
        Turn::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Turn::Call(name, input) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call =
                json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let usage = json!({"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT});
    let completion = |choice: Value, usage: Value| json!({"id": format!("chat_{id}"), "model": request.model(), "choices": [choice], "usage": usage});
    if !request.wants_stream() {
        let choice = json!({"index": 0, "message": message, "finish_reason": finish});
        return Response::body(200, completion(choice, usage));
    }
    Response::events(&[
        completion(json!({"index": 0, "delta": message}), Value::Null),
        completion(json!({"index": 0, "delta": {}, "finish_reason": finish}), usage),
        json!("[DONE]"),
    ])
}
