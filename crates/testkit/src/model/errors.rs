//! Failures, with each vendor's status and wording, since the CLIs tell them apart by both.

use serde_json::json;

use super::request::Protocol;
use super::response::Response;

pub(super) fn rate_limit(protocol: Protocol, seconds: u64) -> Response {
    let message = match protocol {
        Protocol::Messages => "This request would exceed your account's rate limit. Please try again later.",
        Protocol::Bedrock => "Too many requests, please wait before trying again.",
        Protocol::Responses | Protocol::Chat => "Rate limit reached for requests.",
        Protocol::Gemini => "Resource has been exhausted (e.g. check quota).",
    };
    coded(protocol, 429, message, Some("rate_limit_exceeded")).header("retry-after", seconds)
}

pub(super) fn overloaded(protocol: Protocol) -> Response {
    match protocol {
        Protocol::Messages => error(protocol, 529, "Overloaded"),
        _ => error(protocol, 503, "The model is overloaded. Please try again later."),
    }
}

pub(super) fn context_overflow(protocol: Protocol) -> Response {
    let message = match protocol {
        Protocol::Messages => "prompt is too long: 213462 tokens > 200000 maximum",
        Protocol::Bedrock => "Input is too long for requested model.",
        Protocol::Responses => {
            "Your input exceeds the context window of this model. Please adjust your input and try again."
        }
        Protocol::Chat => {
            "This model's maximum context length is 128000 tokens. However, your messages resulted in \
             213462 tokens. Please reduce the length of the messages."
        }
        Protocol::Gemini => {
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048576)."
        }
    };
    coded(protocol, 400, message, Some("context_length_exceeded"))
}

pub(super) fn error(protocol: Protocol, status: u16, message: &str) -> Response {
    coded(protocol, status, message, (status == 401).then_some("invalid_api_key"))
}

/// Only OpenAI sends the `code`.
fn coded(protocol: Protocol, status: u16, message: &str, code: Option<&str>) -> Response {
    let (kind, google, aws) = match status {
        400 => ("invalid_request_error", "INVALID_ARGUMENT", "ValidationException"),
        401 => ("authentication_error", "UNAUTHENTICATED", "UnrecognizedClientException"),
        403 => ("permission_error", "PERMISSION_DENIED", "AccessDeniedException"),
        429 => ("rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"),
        503 | 529 => ("overloaded_error", "UNAVAILABLE", "ServiceUnavailableException"),
        _ => ("api_error", "INTERNAL", "InternalServerException"),
    };
    let body = match protocol {
        Protocol::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
        Protocol::Responses | Protocol::Chat => {
            json!({"error": {"message": message, "type": kind, "code": code}})
        }
        Protocol::Gemini => json!({"error": {"code": status, "message": message, "status": google}}),
        Protocol::Bedrock => {
            return Response::body(status, json!({"message": message})).header("x-amzn-errortype", aws);
        }
    };
    Response::body(status, body)
}
