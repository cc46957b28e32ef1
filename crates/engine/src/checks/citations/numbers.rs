//! Numbers as people write them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// A date, a time or a range is one number. A word that holds digits, such as `Q3`, is none.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        (?<minus>\B[-−–]|\b(?i:minus)\x20)?
        (?<before>(?:\b[A-Z]{1,2})?\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD))?(?-x: ?)(?<sign>[-−])?
        (?<digits>(?:\B\.)?(?:\d{1,3}(?:[\x20\u{a0}\u{202f}\u{2009}]\d{3})+\b|\d+)(?:[-–.,:/'’]\d+)*[½¼¾⅓⅔]?)
        (?:\s?(?<scale>[%‰]|(?i:per\s?cent|thousand|lakhs?|crores?|(?:m|b|tr)illion|bn|mn|mio|mrd)\b|MM\b)
          |(?<short>[kKmMBT])\b)?
        (?:[\x20\u{a0}]?(?<after>\p{Sc}\B|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD)\b))?
        (?<joined>[\p{Latin}²³][\p{Latin}\d²³]*)?
        | [\p{Latin}]+\d[\p{Latin}\d]*",
    )
});

/// Thousands, with a point for the decimals, and then with a comma. `1.200` alone is neither.
static GROUPED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"^(?<whole>[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:[\s'’]\d{3})*)|\d+)(?:\.(?<part>\d+))?$",
        r"^(?<whole>[1-9]\d{0,2}(?:[.\s'’]\d{3})+|\d+)(?:,(?<part>\d+))?$",
    ]
    .map(pattern)
});

/// The spellings of each, in the singular. Where both sides give a unit, it must be the same.
const UNITS: &[&[&str]] = &[
    &["$", "dollar"],
    &["€", "euro"],
    &["percentage", "pp"],
    &["basis", "bp"],
    &["am"],
    &["pm"],
    &["second", "sec"],
    &["minute", "min"],
    &["hour", "hr", "h"],
    &["day"],
    &["week"],
    &["month"],
    &["year", "yr"],
    &["mg"],
    &["g", "gram"],
    &["kg", "kilo", "kilogram"],
    &["t", "ton", "tonne"],
    &["lb"],
    &["mm"],
    &["cm"],
    &["metre", "meter"],
    &["km", "kilometre", "kilometer"],
    &["mile"],
    &["kb"],
    &["mb"],
    &["gb"],
    &["tb"],
];

pub(super) struct Number {
    pub at: Range<usize>,
    /// With its sign and its scale, and without separators.
    value: String,
    /// Or its currency.
    unit: Option<String>,
}

impl Number {
    /// A table may give the unit once, in its heading.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.value == other.value && self.unit.as_ref().zip(other.unit.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

pub(super) fn numbers(text: &str) -> impl Iterator<Item = Number> {
    NUMBER.captures_iter(text).filter_map(|found| {
        let (digits, whole) = (found.name("digits")?, found.get_match());
        let part = |name| found.name(name).map(|part| part.as_str());
        // With a space after it, a dash is punctuation.
        let is_negative = part("sign").is_some()
            || part("minus").is_some_and(|dash| !whole.as_str()[dash.len()..].starts_with(' '));
        let currency = part("before").or(part("after"));
        let scale = match part("scale").or(part("short")).unwrap_or_default().to_lowercase().as_str() {
            word if word.starts_with("per") => "%".into(),
            "k" => "thousand".into(),
            // Without a currency, these may be metres or bytes.
            "m" if currency.is_some() => "million".into(),
            "b" if currency.is_some() => "billion".into(),
            "t" if currency.is_some() => "trillion".into(),
            "mn" | "mm" | "mio" => "million".into(),
            "bn" | "mrd" => "billion".into(),
            word => word.to_owned(),
        };
        let currency = currency.map(|name| match name {
            "USD" | "US$" => "$".into(),
            "EUR" => "€".into(),
            "GBP" => "£".into(),
            name => name.to_owned(),
        });
        let after = text[whole.end()..].strip_prefix([' ', '\u{a0}', '\n', '-']).unwrap_or_default();
        let unit = part("joined").or(after.split(|c: char| !c.is_alphabetic()).next()).and_then(unit);
        // Any other letters that touch it are part of it, as in `40x`.
        let rest = part("joined").filter(|word| unit.is_none() && !["st", "nd", "rd", "th"].contains(word));
        let sign = if is_negative { "-" } else { "" };
        let value = format!("{sign}{} {scale}{}", plain(digits.as_str()), rest.unwrap_or_default());
        Some(Number { at: digits.start()..whole.end(), value, unit: currency.or(unit) })
    })
}

fn unit(word: &str) -> Option<String> {
    let word = word.to_lowercase();
    let word = word.strip_suffix('s').unwrap_or(&word);
    UNITS.iter().find(|names| names.contains(&word)).map(|names| names[0].into())
}

fn plain(digits: &str) -> String {
    let Some(found) = GROUPED.iter().find_map(|form| form.captures(digits)) else {
        return digits.replace('–', "-");
    };
    let whole: String = found["whole"].chars().filter(|c| c.is_numeric()).collect();
    match found.name("part").map(|part| part.as_str()) {
        None | Some("00") => whole,
        Some(part) => format!("{whole}.{part}"),
    }
}
