//! YAML as a tree in which every node knows where it was written.

mod parse;

use std::time::Duration;

pub(crate) use parse::parse;

use crate::source::Span;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub span: Span,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Null,
    /// Any scalar. The key that it stands under decides whether it is a number or a flag.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// Already reported. Readers pass over it in silence, so one fault gives one error.
    Invalid,
}

pub(crate) static ABSENT: Node = Node { span: Span::NOWHERE, data: Data::Null };

impl Node {
    pub(crate) const INVALID: Self = Self { span: Span::NOWHERE, data: Data::Invalid };

    /// Null if the key is absent. Whatever lies below a faulty node is faulty too.
    pub(crate) fn get(&self, key: &str) -> &Self {
        let found = self.entries().iter().find(|(name, _)| name.text() == Some(key));
        found.map_or(if self.is_faulty() { self } else { &ABSENT }, |(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Data::Map(entries) = &mut self.data else { return None };
        entries.iter_mut().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    /// Makes it a map if it is null, and leaves it alone if it is faulty.
    pub(crate) fn set(&mut self, key: &str, value: Self) {
        if !self.is_faulty() {
            let mut entries = self.entries().to_vec();
            entries.retain(|(name, _)| name.text() != Some(key));
            entries.push((Self::of_text(Some(key)), value));
            self.data = Data::Map(entries);
        }
    }

    /// For a value from the command line.
    pub(crate) fn of_text(text: Option<&str>) -> Self {
        Self { span: Span::NOWHERE, data: text.map_or(Data::Null, |text| Data::Text(text.into())) }
    }

    /// Follows keys joined by dots.
    pub(crate) fn at(&self, path: &str) -> &Self {
        path.split('.').fold(self, Self::get)
    }

    pub(crate) fn or<'a>(&'a self, fallback: &'a Self) -> &'a Self {
        if self.is_set() { self } else { fallback }
    }

    pub(crate) fn is_set(&self) -> bool {
        match &self.data {
            Data::Null => false,
            Data::Text(_) => self.text().is_some(),
            _ => true,
        }
    }

    pub(crate) fn is_faulty(&self) -> bool {
        matches!(self.data, Data::Invalid)
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().filter_map(|(key, _)| key.text())
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    /// Exactly as written, for prompts and scripts.
    pub(crate) fn verbatim(&self) -> Option<&str> {
        if let Data::Text(text) = &self.data { Some(text) } else { None }
    }

    /// Without the spaces around it, and never empty.
    pub(crate) fn text(&self) -> Option<&str> {
        self.verbatim().map(str::trim).filter(|text| !text.is_empty())
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    /// From 0 to a million, which keeps all arithmetic on times in range.
    pub(crate) fn number(&self) -> Option<f64> {
        self.text()?.parse().ok().filter(|number| (0.0..=1e6).contains(number))
    }

    /// Zero stands for "the default" wherever the language takes a number.
    pub(crate) fn positive(&self) -> Option<f64> {
        self.number().filter(|number| *number > 0.0)
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        match self.text()? {
            "0" => Some(Duration::ZERO),
            text => {
                let duration: Duration = text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()?;
                (duration.as_secs() <= u32::MAX.into()).then_some(duration)
            }
        }
    }
}
