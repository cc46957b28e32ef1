//! Any program as an agent: the prompt is its stdin, and its stdout the final message.

use super::{Invocation, KIT, Reader, mcp_config};
use crate::accounts::{Protocol, Seat};
use crate::broker::{DUMMY_KEY, URL};
use crate::kit::Outfit;

pub(super) fn invocation(program: &str, args: &[String], outfit: &Outfit, seat: &Seat) -> Invocation {
    let mut invocation = Invocation::new(&[program], Reader::of_speech());
    invocation.command.extend_from_slice(args);
    invocation.env.extend(seat.model.clone().map(|model| ("WAVE_MODEL".into(), model)));
    invocation.stdin = format!("{}\n", outfit.system);
    if !outfit.servers.is_empty() {
        let file = format!("{KIT}/mcp.json");
        invocation = invocation.file(&file, mcp_config(outfit)).env(&[("WAVE_MCP_CONFIG", &file)]);
    }
    seat.upstreams.iter().fold(invocation, |invocation, upstream| match upstream.protocol {
        Protocol::OpenAi => {
            invocation.env(&[("OPENAI_BASE_URL", &format!("{URL}/v1")), ("OPENAI_API_KEY", DUMMY_KEY)])
        }
        Protocol::Gemini => invocation.env(&[("GOOGLE_GEMINI_BASE_URL", URL), ("GEMINI_API_KEY", DUMMY_KEY)]),
        Protocol::Anthropic | Protocol::Bedrock { .. } => {
            invocation.env(&[("ANTHROPIC_BASE_URL", URL), ("ANTHROPIC_API_KEY", DUMMY_KEY)])
        }
    })
}
