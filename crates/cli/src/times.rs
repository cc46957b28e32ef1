//! Lengths of time and moments, as they are typed.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};

pub(crate) fn minutes(text: &str) -> Result<Duration, &'static str> {
    let duration =
        text.parse::<f64>().ok().and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    duration.ok_or("expected a number of minutes")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = if text == "0" { Some(Span::new()) } else { text.parse().ok() };
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok())
        .ok_or("expected a duration with its unit, such as 30s or 1h30m")
}

/// A moment, or how long ago it was.
pub(crate) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    (text.parse().ok())
        .or_else(|| Timestamp::now().checked_sub(duration(text).ok()?).ok())
        .ok_or("expected a duration such as 10m, or a time such as 2030-01-31T09:00:00Z")
}
