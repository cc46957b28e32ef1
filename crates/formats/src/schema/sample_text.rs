//! Makes up a string of a given format, pattern or length.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;

use super::placeholder::count;

const MAX_LENGTH: usize = 100_000;

/// Strings for different `nth` differ where the schema lets them.
pub(super) fn fitting(schema: &Value, nth: usize) -> String {
    let shortest = count(&schema["minLength"]);
    if let Some(pattern) = schema["pattern"].as_str().and_then(|pattern| regex_syntax::parse(pattern).ok()) {
        let sample = |stretch| {
            let mut sampler = Sampler { text: String::new(), stretch, variety: nth };
            sampler.write(&pattern);
            sampler.text
        };
        return sample(shortest.max(1).saturating_sub(sample(0).chars().count()));
    }
    if let Some(text) = schema["format"].as_str().and_then(|format| formatted(format, nth)) {
        return text;
    }
    let text = if nth == 0 { "placeholder".into() } else { format!("{nth} placeholder") };
    let longest = schema.get("maxLength").map_or(usize::MAX, count);
    format!("{text:.<shortest$}").chars().take(longest).collect()
}

fn formatted(format: &str, nth: usize) -> Option<String> {
    let year = 2000 + nth;
    Some(match format {
        "date-time" => format!("{year}-01-01T00:00:00Z"),
        "date" => format!("{year}-01-01"),
        "time" => format!("00:00:{:02}Z", nth % 60),
        "duration" => format!("PT{nth}S"),
        "email" | "idn-email" => format!("placeholder{nth}@example.invalid"),
        "hostname" | "idn-hostname" => format!("host{nth}.example.invalid"),
        "ipv4" => format!("192.0.2.{}", nth % 256),
        "ipv6" => format!("2001:db8::{nth:x}"),
        "uuid" => format!("00000000-0000-4000-8000-{nth:012}"),
        "json-pointer" => format!("/{nth}"),
        "relative-json-pointer" => nth.to_string(),
        "uri" | "iri" | "url" | "uri-reference" | "iri-reference" | "uri-template" => {
            format!("https://example.invalid/{nth}")
        }
        _ => return None,
    })
}

struct Sampler {
    text: String,
    /// How many characters to add to the shortest match.
    stretch: usize,
    /// Spent digit by digit on the choice of characters.
    variety: usize,
}

impl Sampler {
    fn write(&mut self, pattern: &Hir) {
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let mut options: Vec<_> =
                    ('a'..='z').chain('A'..='Z').chain('0'..='9').filter(holds).collect();
                if options.is_empty() {
                    options.extend(class.iter().map(|range| range.end()));
                }
                let chosen = self.pick(&options).copied();
                self.text.extend(chosen);
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(options) => {
                self.pick(options).into_iter().for_each(|option| self.write(option))
            }
            HirKind::Repetition(repeat) => {
                for round in 0..repeat.max.unwrap_or(u32::MAX) {
                    let (before, is_extra) = (self.text.len(), round >= repeat.min);
                    if is_extra && self.stretch == 0 || before > MAX_LENGTH {
                        break;
                    }
                    self.write(&repeat.sub);
                    match self.text[before..].chars().count() {
                        0 => break,
                        added if is_extra => self.stretch = self.stretch.saturating_sub(added),
                        _ => {}
                    }
                }
            }
        }
    }

    fn pick<'a, T>(&mut self, options: &'a [T]) -> Option<&'a T> {
        let chosen = options.get(self.variety.checked_rem(options.len())?);
        self.variety /= options.len();
        chosen
    }
}
