//! Tells the failures of a model's server apart. The CLIs do not: some retry a bad key for minutes.

use std::time::Duration;

use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

const OVERFLOW_WORDS: [&str; 6] = [
    "prompt is too long",
    "context_length_exceeded",
    "context window",
    "maximum context length",
    "input token count",
    "input is too long",
];

/// How long to leave an account whose quota is used up, if the server does not say.
const QUOTA_WAIT: Duration = Duration::from_secs(3600);
const LONGEST_WAIT: Duration = Duration::from_secs(8 * 24 * 3600);

#[derive(Debug, PartialEq)]
pub(super) enum Trouble {
    BadCredential,
    /// With the time until the reset, if it is known.
    RateLimit(Option<Duration>),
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
                "authentication",
            ]) =>
        {
            Trouble::BadCredential
        }
        400 | 402 | 429 if is_out_of_quota => Trouble::RateLimit(reset(headers, body).or(Some(QUOTA_WAIT))),
        429 => Trouble::RateLimit(reset(headers, body)),
        400 | 413 if says(&OVERFLOW_WORDS) => Trouble::Overflow,
        408 | 500.. => Trouble::Unavailable,
        _ => Trouble::Other,
    }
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
        assert_eq!(
            of(429, r#"{"error": {"code": "insufficient_quota"}}"#),
            Trouble::RateLimit(Some(QUOTA_WAIT))
        );
        assert_eq!(of(429, "slow down"), Trouble::RateLimit(None));
    }

    #[test]
    fn a_400_is_told_apart_by_its_words() {
        assert_eq!(of(400, "API key not valid. Please pass a valid API key."), Trouble::BadCredential);
        assert_eq!(of(400, "prompt is too long: 210000 tokens"), Trouble::Overflow);
        assert_eq!(of(400, "max_tokens: too large"), Trouble::Other);
    }
}
