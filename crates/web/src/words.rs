//! Figures that are numbers in JSON and words on a page.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use wavelock_core::budget::Usage;
use wavelock_views::{count, duration, escape, shorten, tone};

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Millis(pub(crate) i64);

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Dollars(pub(crate) f64);

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Moment(pub(crate) Timestamp);

/// A run's, a step's or a check's state, shown as a badge.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct State(pub(crate) String);

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration(self.0))
    }
}

impl From<Usage> for Dollars {
    fn from(usage: Usage) -> Self {
        Self(usage.dollars())
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.2}", self.0)
    }
}

impl Moment {
    pub(crate) fn local(&self, form: &str) -> String {
        self.0.to_zoned(TimeZone::system()).strftime(form).to_string()
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match (Timestamp::now().as_second() - self.0.as_second()).max(0) as usize / 60 {
            0 => "just now".into(),
            minutes @ ..60 => count(minutes, "minute") + " ago",
            minutes @ ..1440 => count(minutes / 60, "hour") + " ago",
            _ => self.local("%-d %b %Y"),
        };
        write!(f, r#"<time datetime="{:.0}" title="{}">{words}</time>"#, self.0, self.local("%F %T"))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"<span class="state {}">{}</span>"#, tone(&self.0), escape(&self.0.replace('_', " ")))
    }
}

impl askama::filters::HtmlSafe for Moment {}

impl askama::filters::HtmlSafe for State {}

/// A request's first line. A wave's is a Markdown heading, but `#12` is an issue.
pub(crate) fn headline(request: &str) -> String {
    shorten(request.strip_prefix("# ").unwrap_or(request), 200)
}

/// The address of a step's `step` or `gate` page.
pub(crate) fn step_link(run: &str, page: &str, step: &str) -> String {
    let step = askama::filters::urlencode_strict(step).map(|step| step.to_string()).unwrap_or_default();
    format!("/runs/{run}/{page}?step={step}")
}

/// A message in which `code` is set off, as markup.
pub(crate) fn with_code(text: &str) -> String {
    let parts = text.split('`').map(escape).enumerate();
    parts.map(|(place, part)| if place % 2 == 1 { format!("<code>{part}</code>") } else { part }).collect()
}
