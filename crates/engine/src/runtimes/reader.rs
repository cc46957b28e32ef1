//! Turns a process's stdout into what the engine needs.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::secrets::Secrets;
use wavelock_core::tuning::{LogFormat, Tuning};

use super::vocabulary::tool_calls;
use crate::text::head;
use crate::untrusted::MAX_FILE_BYTES;

const SPEECH_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Conclusion {
    pub(crate) message: Vec<u8>,
    /// The last of all its own messages, each on lines of its own.
    pub(crate) speech: Vec<u8>,
    /// The message was over the limit, and was not kept.
    pub(crate) is_too_long: bool,
    /// The stream's final event has come, and nothing since.
    pub(crate) is_final: bool,
    pub(crate) error: Option<String>,
    /// The agent got over an error for which its CLI still exits with 1.
    pub(crate) has_recovered: bool,
    /// By the agent's own report.
    pub(crate) usage: Usage,
    pub(crate) tools_run: usize,
    /// Found since the engine last took them.
    pub(crate) activities: Vec<Activity>,
}

impl Conclusion {
    /// Where a runtime has settings of its own, adds `log` to the streams kept at `start`, in the form that they ask.
    pub(crate) fn write_log(&self, tuning: &Tuning, start: &Path, secrets: &Secrets) -> Result<()> {
        if tuning.claude.is_none() && tuning.codex.is_none() && tuning.opencode.is_none() {
            return Ok(());
        }
        let file = |name: &str| format!("{}{name}", start.display());
        let events = || std::fs::read(file("stdout")).unwrap_or_default();
        let is_result =
            |line: &&[u8]| serde_json::from_slice::<Value>(line).is_ok_and(|it| it["type"] == "result");
        let output = match tuning.log {
            LogFormat::Text => secrets.mask(&self.speech).into_owned(),
            LogFormat::Result => {
                events().split_inclusive(|&byte| byte == b'\n').rfind(is_result).unwrap_or_default().into()
            }
            LogFormat::Events => events(),
        };
        Path::new(&file("log")).parent().map_or(Ok(()), fs_err::create_dir_all)?;
        Ok(fs_err::write(file("log"), output)?)
    }
    pub(super) fn said(&mut self, text: &str) {
        self.message = text.into();
        self.add_speech(text.as_bytes());
        self.activities.push(Activity::Said(text.into()));
    }

    fn add_speech(&mut self, words: &[u8]) {
        self.speech.extend([words, b"\n\n"].concat());
        if self.speech.len() > 2 * SPEECH_BYTES {
            self.speech.drain(..self.speech.len() - SPEECH_BYTES);
        }
    }

    pub(super) fn called(&mut self, name: &str, input: &Value) {
        let calls = tool_calls(name, input).into_iter();
        self.activities.extend(calls.map(|call| Activity::Tool { name: call.tool, target: call.argument }));
    }

    pub(super) fn failed(&mut self, reason: &str) {
        self.error = Some(format!("the agent reported an error: {}", head(reason, 2000)));
    }
}

/// By default, all of stdout is the final message.
#[derive(Default)]
pub(crate) struct Reader {
    /// For a stream of JSON lines: what one event means.
    interpret: Option<fn(&Value, &mut Conclusion)>,
    /// Plain output that is an agent's is reported as its words.
    speaks: bool,
    /// The current line, or all plain output.
    pending: Vec<u8>,
    overflowed: bool,
    pub(crate) conclusion: Conclusion,
}

impl Reader {
    pub(super) fn of_events(interpret: fn(&Value, &mut Conclusion)) -> Self {
        Self { interpret: Some(interpret), ..Self::default() }
    }

    pub(super) fn of_speech() -> Self {
        Self { speaks: true, ..Self::default() }
    }

    pub(crate) fn reads_events(&self) -> bool {
        self.interpret.is_some()
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        let Some(interpret) = self.interpret else { return self.keep(bytes) };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.keep(piece);
            if piece.ends_with(b"\n") {
                if let Some(Ok(event)) =
                    self.pending.starts_with(b"{").then(|| serde_json::from_slice(&self.pending))
                {
                    interpret(&event, &mut self.conclusion);
                }
                self.pending.clear();
                self.overflowed = false;
            }
        }
    }

    pub(crate) fn finish(mut self) -> Conclusion {
        if self.reads_events() {
            self.feed(b"\n");
            if !self.conclusion.is_final {
                self.conclusion.error.get_or_insert("the agent ended without its final event".into());
            }
            return self.conclusion;
        }
        if self.speaks && !self.pending.is_empty() {
            self.conclusion.add_speech(&self.pending);
            self.conclusion
                .activities
                .push(Activity::Said(head(&String::from_utf8_lossy(&self.pending), 2000)));
        }
        Conclusion { message: self.pending, is_too_long: self.overflowed, ..self.conclusion }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.overflowed |= (self.pending.len() + bytes.len()) as u64 > MAX_FILE_BYTES;
        if self.overflowed { self.pending = Vec::new() } else { self.pending.extend_from_slice(bytes) }
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub(super) fn microdollars(dollars: &Value) -> u64 {
    (dollars.as_f64().unwrap_or_default() * 1e6).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_line_ends_and_noise_between_events_make_no_difference() {
        let noise: [&[u8]; 6] = [b"", b"warning: x", b"{\"say\": \"cut", b"\xff\0{", b"[1]", &[b'{'; 500]];
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut stream, mut spoken) = (Vec::new(), String::new());
            for _ in 0..dice.usize(1..6) {
                let words: String = (0..4).filter_map(|_| dice.choice(['é', '\n', '"', '}', '😀'])).collect();
                let event = serde_json::json!({"say": words}).to_string();
                let end: &[u8] = if dice.bool() { b"\r\n" } else { b"\n" };
                stream.extend([end, noise[dice.usize(..noise.len())], end, event.as_bytes()].concat());
                spoken += &format!("{words}\n\n");
            }
            let mut reader = Reader::of_events(|event, so_far| so_far.said(text(&event["say"])));
            stream.chunks(dice.usize(1..40)).for_each(|chunk| reader.feed(chunk));
            assert_eq!(String::from_utf8(reader.finish().speech).unwrap(), spoken);
        }
    }
}
