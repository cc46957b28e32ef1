//! Tells the failures of a model's server apart. The CLIs do not: some retry a bad key for minutes.

use std::time::Duration;

use hyper::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use wavelock_core::{Cause, Failure};

use crate::text::head;

const OVERFLOW_WORDS: [&str; 6] = [
    "prompt is too long",
    "context_length_exceeded",
    "context window",
    "maximum context length",
    "input token count",
    "input is too long",
];

/// A rate limit that lasts longer parks the step. A shorter one is waited out, which keeps the agent's context.
pub(super) const LONGEST_WAIT_IN_PLACE: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(8 * 24 * 3600);

#[derive(Debug, PartialEq)]
pub(super) enum Trouble {
    BadCredential,
    /// With the time until the reset, if it is known.
    RateLimit(Option<Duration>),
    /// No reset is coming: someone has to pay.
    OutOfCredit,
    Unavailable,
    Overflow,
    /// A fault in the request, which is the agent's to deal with.
    Other,
}

pub(super) fn classify(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Trouble {
    let text = String::from_utf8_lossy(body).to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_out_of_quota =
        says(&["insufficient_quota", "credit balance is too low", "reached your specified api usage limits"]);
    match status.as_u16() {
        401 => Trouble::BadCredential,
        400 | 403
            if says(&[
                "api key not valid",
                "api_key_invalid",
                "invalid api key",
                "token has been revoked",
                "authentication_error",
            ]) =>
        {
            Trouble::BadCredential
        }
        402 => Trouble::OutOfCredit,
        400 | 429 if is_out_of_quota => {
            reset(headers, body).map_or(Trouble::OutOfCredit, |reset| Trouble::RateLimit(Some(reset)))
        }
        // One request that is larger than the limit for a whole minute never gets through.
        429 if says(&["request too large"]) => Trouble::Overflow,
        429 => Trouble::RateLimit(reset(headers, body)),
        400 | 413 if says(&OVERFLOW_WORDS) => Trouble::Overflow,
        408 | 500.. => Trouble::Unavailable,
        _ => Trouble::Other,
    }
}

/// An error that came as the last event of a stream whose status was 200, with its message.
pub(super) fn in_stream(end_of_stream: &[u8]) -> Option<(Trouble, String)> {
    let mut events =
        end_of_stream.rsplit(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    let last: Value = events.find_map(|data| serde_json::from_slice(data).ok())?;
    let error = [&last["response"]["error"], &last["error"]].into_iter().find(|error| error.is_object())?;
    let kind = format!("{} {}", error["code"], error["type"]);
    let is_limit = ["rate_limit", "quota", "usage_limit"].iter().any(|word| kind.contains(word));
    let status = if is_limit { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::BAD_REQUEST };
    let trouble = classify(status, &HeaderMap::new(), json!({"error": error}).to_string().as_bytes());
    Some((trouble, head(error["message"].as_str().unwrap_or_default(), 500)))
}

/// The step waits for the reset or, without one, for a person.
pub(super) fn put_off(reset: Option<Duration>, detail: &str) -> Failure {
    let wait_ms = reset.map(|reset| reset.max(Duration::from_secs(1)).as_millis() as u64);
    Failure::new(Cause::RateLimited { wait_ms }, format!("the account is at a rate or quota limit: {detail}"))
}

fn reset(headers: &HeaderMap, body: &[u8]) -> Option<Duration> {
    let now = jiff::Timestamp::now().as_second() as f64;
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| header(name)?.trim().parse::<f64>().ok();
    let error =
        serde_json::from_slice::<Value>(body).unwrap_or_default().get("error").cloned().unwrap_or_default();
    let mut details = error["details"].as_array().into_iter().flatten();
    let seconds = number("retry-after")
        .or_else(|| {
            Some(jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?.timestamp().as_second() as f64 - now)
        })
        .or_else(|| Some(number("anthropic-ratelimit-unified-reset")? - now))
        .or(error["resets_in_seconds"].as_f64())
        .or_else(|| {
            error["message"]
                .as_str()?
                .split_once("try again in ")?
                .1
                .split([' ', ','])
                .next()?
                .trim_end_matches('.')
                .parse::<jiff::SignedDuration>()
                .ok()
                .map(|wait| wait.as_secs_f64())
        })
        .or(error["resets_at"].as_f64().map(|time| time - now))
        .or_else(|| {
            details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
        })?;
    Some(Duration::from_secs_f64(seconds.max(0.0).min(LONGEST_WAIT.as_secs_f64())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(status: u16, body: &str) -> Trouble {
        classify(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), body.as_bytes())
    }

    #[test]
    fn a_reset_is_read_from_each_vendors_body() {
        let in_a_minute = Trouble::RateLimit(Some(Duration::from_secs(60)));
        assert_eq!(
            of(429, r#"{"error": {"type": "usage_limit_reached", "resets_in_seconds": 60}}"#),
            in_a_minute
        );
        assert_eq!(of(429, r#"{"error": {"details": [{}, {"retryDelay": "60s"}]}}"#), in_a_minute);
        assert_eq!(of(429, r#"{"error": {"code": "insufficient_quota"}}"#), Trouble::OutOfCredit);
        assert_eq!(of(429, "slow down"), Trouble::RateLimit(None));
    }

    #[test]
    fn a_400_is_told_apart_by_its_words() {
        assert_eq!(of(400, "API key not valid. Please pass a valid API key."), Trouble::BadCredential);
        assert_eq!(of(400, "prompt is too long: 210000 tokens"), Trouble::Overflow);
        assert_eq!(of(400, "max_tokens: too large"), Trouble::Other);
    }
}
