//! Knows where each protocol puts its figures and the model's text.

use super::json::Leaf;

const BYTES_PER_TOKEN: u64 = 4;
const USAGE: [&str; 4] = [".usage.", ".message.usage.", ".response.usage.", ".usageMetadata."];
/// Responses repeats its deltas as whole items, so the two are counted apart.
const DELTAS: [&str; 4] = [".delta", ".content_block.", ".choices[].delta.", ".candidates[].content."];
const WHOLES: [&str; 4] = [".item.", ".content[].", ".output[].", ".choices[].message."];
const TEXT_KEYS: [&str; 9] = [
    "text",
    "thinking",
    "partial_json",
    "delta",
    "content",
    "arguments",
    "input",
    "reasoning",
    "reasoning_content",
];

pub(super) struct Tokens {
    /// Neither read from the cache nor written to it.
    pub(super) input: u64,
    pub(super) output: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub(super) hour_write: u64,
}

/// Figures are cumulative, so the largest of each is kept.
#[derive(Default)]
pub(super) struct Tally {
    input: u64,
    tool_input: u64,
    output: u64,
    thoughts: u64,
    cache_read: u64,
    cache_write: u64,
    hour_write: u64,
    /// OpenAI and Gemini count cached tokens within the input; Anthropic, beside it.
    read_in_input: u64,
    written_in_input: u64,
    delta_bytes: u64,
    whole_bytes: u64,
    /// Whether the current event ends the reply's count, and whether one has with no text since.
    is_closing: bool,
    is_closed: bool,
}

impl Tally {
    pub(super) fn note(&mut self, path: &str, leaf: Leaf) {
        match leaf {
            Leaf::Number(number) => self.figure(path, number),
            Leaf::Text(length) => self.text(path, length as u64),
            Leaf::End => self.is_closed |= std::mem::take(&mut self.is_closing),
        }
    }

    fn figure(&mut self, path: &str, number: u64) {
        let Some(name) = USAGE.iter().find_map(|place| path.strip_prefix(place)) else { return };
        let figure = match name {
            "input_tokens" | "prompt_tokens" | "promptTokenCount" => &mut self.input,
            "toolUsePromptTokenCount" => &mut self.tool_input,
            "output_tokens" | "completion_tokens" => {
                self.is_closing |= !path.starts_with(".message.");
                &mut self.output
            }
            "candidatesTokenCount" => &mut self.output,
            "thoughtsTokenCount" => &mut self.thoughts,
            "cache_read_input_tokens" => &mut self.cache_read,
            "cache_creation_input_tokens" => &mut self.cache_write,
            "cache_creation.ephemeral_1h_input_tokens" => &mut self.hour_write,
            "input_tokens_details.cached_tokens"
            | "prompt_tokens_details.cached_tokens"
            | "cachedContentTokenCount" => &mut self.read_in_input,
            "input_tokens_details.cache_write_tokens" | "prompt_tokens_details.cache_write_tokens" => {
                &mut self.written_in_input
            }
            _ => return,
        };
        *figure = number.max(*figure);
    }

    fn text(&mut self, path: &str, length: u64) {
        self.is_closing |= path == ".candidates[].finishReason";
        let is_text = path.rsplit('.').next().is_some_and(|key| TEXT_KEYS.contains(&key));
        if !(is_text || path.contains(".input.") || path.contains(".args.")) {
            return;
        }
        if DELTAS.iter().any(|place| path.starts_with(place)) {
            self.delta_bytes += length;
            self.is_closed = false;
        } else if WHOLES.iter().any(|place| path.starts_with(place)) {
            self.whole_bytes += length;
        }
    }

    pub(super) fn tokens(&self, request_bytes: usize) -> Tokens {
        // A gateway may give both protocols' names for the same tokens.
        let cache_read = self.cache_read.max(self.read_in_input);
        let cache_write = self.cache_write.max(self.written_in_input);
        let input = match (self.input, cache_read, cache_write) {
            (0, 0, 0) => (request_bytes as u64).div_ceil(BYTES_PER_TOKEN),
            _ => self.input.saturating_sub(self.read_in_input).saturating_sub(self.written_in_input),
        };
        let output = match self.output {
            1.. if self.is_closed => self.output,
            _ => self.output.max(self.delta_bytes.max(self.whole_bytes).div_ceil(BYTES_PER_TOKEN)),
        };
        Tokens {
            input: input.saturating_add(self.tool_input),
            output: output.saturating_add(self.thoughts),
            cache_read,
            cache_write,
            hour_write: self.hour_write.min(cache_write),
        }
    }
}
