//! Takes a response's JSON out of whatever it is wrapped in.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::json::{Json, Leaf};

/// A Bedrock frame's total length, length of headers and checksum. Another checksum ends the frame.
const PRELUDE: usize = 12;
const LONGEST_FRAME: usize = 1 << 20;

#[derive(Default)]
pub(super) enum Framing {
    #[default]
    Unknown,
    Body(Json),
    /// Server-sent events, with the first five bytes of the current line.
    Events(Json, Vec<u8>),
    /// The frame so far, and how much of an oversized one is still to be passed over.
    Bedrock(Vec<u8>, usize),
}

impl Framing {
    pub(super) fn feed(&mut self, mut chunk: &[u8], tell: &mut impl FnMut(&str, Leaf)) {
        match self {
            Self::Unknown => {
                chunk = chunk.trim_ascii_start();
                *self = match chunk.first() {
                    None => return,
                    Some(0) => Self::Bedrock(Vec::new(), 0),
                    Some(b'{' | b'[') => Self::Body(Json::default()),
                    Some(_) => Self::Events(Json::default(), Vec::new()),
                };
                self.feed(chunk, tell);
            }
            Self::Body(json) => json.feed(chunk, tell),
            Self::Events(json, field) => {
                for line in chunk.split_inclusive(|&byte| byte == b'\n') {
                    let (start, rest) = line.split_at(line.len().min(5 - field.len()));
                    field.extend(start);
                    match field.as_slice() {
                        b"data:" => json.feed(rest, tell),
                        // A malformed event must not hide the ones after it.
                        b"\n" | b"\r\n" => *json = Json::default(),
                        _ => {}
                    }
                    if line.ends_with(b"\n") {
                        field.clear();
                    }
                }
            }
            Self::Bedrock(frame, to_skip) => {
                for &byte in chunk {
                    if *to_skip > 0 {
                        *to_skip -= 1;
                        continue;
                    }
                    frame.push(byte);
                    match length_at(frame, 0).filter(|_| frame.len() >= PRELUDE) {
                        Some(length) if length > LONGEST_FRAME => {
                            *to_skip = length - frame.len();
                            tell(".delta.text", Leaf::Text(length));
                        }
                        Some(length) if length <= frame.len() => {
                            Json::default().feed(&event_in(frame).unwrap_or_default(), tell);
                        }
                        _ => continue,
                    }
                    frame.clear();
                }
            }
        }
    }
}

fn length_at(frame: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*frame.get(at..)?.first_chunk()?) as usize)
}

fn event_in(frame: &[u8]) -> Option<Vec<u8>> {
    let payload = frame[..frame.len() - 4].get(length_at(frame, 4)?.saturating_add(PRELUDE)..)?;
    STANDARD.decode(serde_json::from_slice::<serde_json::Value>(payload).ok()?["bytes"].as_str()?).ok()
}
