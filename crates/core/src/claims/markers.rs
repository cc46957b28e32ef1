//! Lines such as `[wave-proof] state=met`, by which an agent makes its claims.

use std::fmt;

use super::Objection;
use crate::Fence;

pub struct Markers(Vec<Marker>);

pub struct Marker {
    kind: String,
    /// In lower case. Words before the first key are under the empty key.
    fields: Vec<(String, String)>,
    line: String,
}

impl Markers {
    /// A fenced block that holds anything but markers is a quotation.
    pub fn read(speech: &str) -> Self {
        let mut markers = Vec::new();
        let mut lines = speech.lines().map(str::trim).filter(|line| !line.is_empty());
        while let Some(line) = lines.next() {
            let Some(fence) = Fence::of(line) else {
                markers.extend(Marker::parse(line));
                continue;
            };
            let is_closed = lines.clone().any(|line| fence.ends_at(line));
            let block =
                Vec::from_iter(lines.by_ref().take_while(|line| !fence.ends_at(line)).map(Marker::parse));
            if !is_closed || block.iter().all(Option::is_some) {
                markers.extend(block.into_iter().flatten());
            }
        }
        Self(markers)
    }

    pub fn all(&self, kind: &str) -> impl DoubleEndedIterator<Item = &Marker> {
        self.0.iter().filter(move |marker| marker.kind == kind)
    }

    /// The last of its kind. It counts even if it is malformed, so that a slip cannot revive an earlier claim.
    pub(super) fn last<'a>(&'a self, kind: &'a str, code: &'a str) -> Result<Claim<'a>, Objection> {
        let missing = || Objection::new(code, format!("no message of the agent has a `[{kind}]` line"));
        Ok(Claim { marker: self.all(kind).next_back().ok_or_else(missing)?, code })
    }
}

impl Marker {
    fn parse(line: &str) -> Option<Self> {
        let is_bullet = |word: &str| {
            matches!(word, "-" | "*" | "+")
                || word.strip_suffix('.').is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let line = line.split_once(' ').filter(|(first, _)| is_bullet(first)).map_or(line, |(_, rest)| rest);
        let line = line.trim_matches([' ', '`', '*']).trim_end_matches('.');
        let (kind, rest) = line.strip_prefix('[')?.split_once(']')?;
        let kind = kind.to_lowercase();
        if !kind.starts_with("wave-") && !matches!(&*kind, "infra-status" | "deploy-status") {
            return None;
        }
        let mut fields = vec![(String::new(), String::new())];
        for word in rest.to_lowercase().split_whitespace() {
            match word.split_once('=') {
                // Free text, in which `state=met` is only a word.
                Some(("detail", _)) => break,
                Some((key, value)) => fields.push((key.into(), value.into())),
                None => fields.last_mut()?.1.push_str(&format!(" {word}")),
            }
        }
        // The syntax as a prompt gives it.
        let is_template = fields.iter().any(|(_, value)| value.contains(['<', '|']));
        (!is_template).then(|| Self { kind, fields, line: line.into() })
    }

    pub fn get(&self, key: &str) -> &str {
        let found = self.fields.iter().rfind(|(name, _)| name == key);
        found.map_or("", |(_, value)| value.trim().trim_matches(['"', '\'']))
    }

    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line[..self.line.floor_char_boundary(1000)])
    }
}

/// A marker that a gate needs, and the code for one that cannot be read.
pub(super) struct Claim<'a> {
    pub(super) marker: &'a Marker,
    pub(super) code: &'a str,
}

impl Claim<'_> {
    /// The place of a field's value among `choices`.
    pub(super) fn rank(&self, key: &str, choices: &[&str]) -> Result<usize, Objection> {
        let rank = choices.iter().position(|choice| *choice == self.marker.get(key));
        rank.ok_or_else(|| self.malformed(key, &format!("one of {}", choices.join(", "))))
    }

    pub(super) fn choice<'c>(&self, key: &str, choices: &[&'c str]) -> Result<&'c str, Objection> {
        Ok(choices[self.rank(key, choices)?])
    }

    pub(super) fn count(&self, key: &str) -> Result<usize, Objection> {
        self.marker.get(key).parse().map_err(|_| self.malformed(key, "a number"))
    }

    pub(super) fn is_met(&self) -> Result<bool, Objection> {
        Ok(self.choice("state", &["met", "complete", "gap"])? != "gap")
    }

    fn malformed(&self, key: &str, expected: &str) -> Objection {
        Objection::new(self.code, format!("`{key}=` must be {expected} in: {self}"))
    }
}

impl fmt::Display for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.marker.fmt(f)
    }
}
