use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use wavelock_core::meter::{Meter, Price};

use super::{Gate, MockModel, Reply, Request};

/// Sends the body in two chunks.
fn post(model: &MockModel, path: &str, body: &Value) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", model.port())).unwrap();
    let rest = &body.to_string()[1..];
    let chunks = format!("1\r\n{{\r\n{:x}\r\n{rest}\r\n0\r\n\r\n", rest.len());
    write!(stream, "POST {path} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}").unwrap();
    stream
}

fn answer(reply: Reply, path: &str, body: &Value) -> (String, Vec<u8>) {
    let mut bytes = Vec::new();
    post(&MockModel::start(move |_| reply.clone()), path, body).read_to_end(&mut bytes).unwrap();
    let body = bytes.split_off(bytes.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(bytes).unwrap(), body)
}

fn text(reply: Reply, path: &str, body: &Value) -> String {
    let (head, body) = answer(reply, path, body);
    head + str::from_utf8(&body).unwrap()
}

/// What arrives before the server falls silent, with the connection still open.
fn until_silent(stream: &mut TcpStream) -> String {
    stream.peek(&mut [0]).unwrap();
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let mut bytes = Vec::new();
    assert_eq!(stream.read_to_end(&mut bytes).unwrap_err().kind(), ErrorKind::WouldBlock);
    stream.set_read_timeout(None).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn the_meter_reads_every_protocol_that_the_mock_speaks() {
    for path in [
        "/v1/messages?beta=true",
        "/v1/responses",
        "/v1/chat/completions",
        "/v1beta/models/m:generateContent",
        "/v1beta/models/m:streamGenerateContent",
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        "/model/m-v1:0/invoke",
        "/model/m-v1:0/invoke-with-response-stream",
    ] {
        for reply in [Reply::Text("long ".repeat(99)), Reply::bash("ls")] {
            for stream in [true, false] {
                let mut meter = Meter::default();
                answer(reply.clone(), path, &json!({"stream": stream}))
                    .1
                    .chunks(7)
                    .for_each(|it| meter.feed(it));
                let usage = meter.usage(0, Price::of("m", &Default::default()));
                assert_eq!((usage.tokens_in, usage.tokens_out), (100, 20), "{path}");
            }
        }
    }
}

#[test]
fn bedrock_frames_carry_their_checksums() {
    let mut body = answer(Reply::bash("ls"), "/model/m/invoke-with-response-stream", &json!({})).1;
    for _ in 0..6 {
        let length = u32::from_be_bytes(*body.first_chunk().unwrap()) as usize;
        for end in [8, length - 4] {
            assert_eq!(body[end..end + 4], crc32fast::hash(&body[..end]).to_be_bytes());
        }
        body.drain(..length);
    }
    assert!(body.is_empty());
}

#[test]
fn each_cli_gets_its_own_tools() {
    for (path, offered, shell, write) in [
        ("/v1/messages", "Bash", "Bash", "Write"),
        ("/v1/messages", "bash", "bash", "write"),
        ("/v1/chat/completions", "bash", "bash", "write"),
        ("/v1/responses", "exec", "exec_command", "apply_patch"),
        ("/v1/responses", "exec_command", "exec_command", "exec_command"),
        ("/v1beta/models/m:generateContent", "write_file", "run_shell_command", "write_file"),
    ] {
        for (reply, name) in [(Reply::bash("ls"), shell), (Reply::write("a", "b"), write)] {
            let ask = || text(reply.clone(), path, &json!({"tools": [{"name": offered}]}));
            assert!(ask().contains(&format!(r#""name":"{name}""#)), "{}", ask());
            assert_ne!(ask(), ask(), "each call has a new id");
        }
    }
}

#[test]
fn tools_and_their_results_are_seen_in_each_protocol() {
    let request =
        |body: Value| Request { path: "/".into(), headers: Default::default(), body: body.to_string() };
    for body in [
        json!({"tools": [{"name": "a"}], "messages": [{"content": [{"type": "tool_result", "content": "ok"}]}]}),
        json!({"tools": [{"function": {"name": "a"}}], "messages": [{"role": "tool", "content": "ok"}]}),
        json!({"input": [{"type": "additional_tools"}, {"type": "custom_tool_call_output", "output": "ok"}]}),
        json!({
            "tools": [{"functionDeclarations": [{"name": "a"}]}],
            "contents": [{"parts": [{"functionResponse": {"response": "ok"}}]}],
        }),
    ] {
        assert!(request(body.clone()).has_tools());
        assert_eq!(request(body).tool_results(), [r#""ok""#]);
    }
    assert!(
        !request(json!({"tools": [], "messages": [{"role": "user", "content": "A title?"}]})).has_tools()
    );
}

#[test]
fn failures_and_token_counts_follow_the_vendor() {
    for (reply, path, status, words) in [
        (Reply::RateLimit { seconds: 3600 }, "/v1/responses", 429, "retry-after: 3600\r\n"),
        (Reply::Overloaded, "/v1/messages", 529, "overloaded_error"),
        (Reply::Overloaded, "/v1beta/models/m:generateContent", 503, "UNAVAILABLE"),
        (Reply::ContextOverflow, "/v1/chat/completions", 400, "context_length_exceeded"),
        (Reply::Raw(418, "tea".into()), "/", 418, "\r\n\r\ntea"),
        (Reply::Stall, "/v1/messages/count_tokens?beta=true", 200, r#"{"input_tokens":100}"#),
    ] {
        let seen = text(reply, path, &json!({}));
        assert!(seen.starts_with(&format!("HTTP/1.1 {status} ")) && seen.contains(words), "{seen}");
    }
}

#[test]
fn a_held_reply_waits_for_its_gate_and_a_stall_for_ever() {
    let gate = Gate::default();
    let held = Reply::Held(Box::new(Reply::Text("late".into())), gate.clone());
    let mut stream = post(&MockModel::start(move |_| held.clone()), "/v1/messages", &json!({}));
    let early = until_silent(&mut stream);
    assert!(early.contains("message_start") && !early.contains("late"), "{early}");
    gate.open();
    assert!(std::io::read_to_string(stream).unwrap().contains("late"));

    let mut stream = post(&MockModel::start(|_| Reply::Stall), "/v1/messages", &json!({}));
    assert!(until_silent(&mut stream).ends_with("chunked\r\n\r\n"));
}
