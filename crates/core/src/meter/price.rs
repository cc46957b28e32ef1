//! What tokens cost.

use std::collections::BTreeMap;

use super::tally::Tokens;

/// US dollars for a million tokens, which is microdollars for one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

const fn rates(input: f64, output: f64, cache_read: f64) -> Price {
    Price { input, output, cache_read, cache_write: input * 1.25 }
}

/// As much as the dearest mainstream models.
const UNKNOWN: Price = rates(10.0, 50.0, 1.0);

/// List prices that differ from their family's.
const MODELS: &[(&[&str], Price)] = &[
    (&["claude-opus-4", "claude-opus-4-0", "claude-opus-4-1"], rates(15.0, 75.0, 1.5)),
    (&["claude-opus-5-5"], rates(4.0, 20.0, 0.2)),
    (&["claude-sonnet-5"], rates(2.0, 10.0, 0.2)),
    (&["claude-sonnet-5-5"], rates(2.0, 10.0, 0.1)),
    (&["claude-fable-5-1", "claude-mythos-5-1"], rates(10.0, 50.0, 0.25)),
    (&["claude-fable-5-2", "claude-mythos-5-2"], rates(8.0, 40.0, 0.2)),
    (&["gpt-4"], rates(30.0, 60.0, 30.0)),
    (&["gpt-4o"], rates(2.5, 10.0, 1.25)),
    (&["gpt-4o-mini"], rates(0.15, 0.6, 0.075)),
    (&["gpt-4.1", "o3"], rates(2.0, 8.0, 0.5)),
    (&["gpt-4.1-mini"], rates(0.4, 1.6, 0.1)),
    (&["gpt-5", "gpt-5-codex", "gpt-5.1", "gpt-5.1-codex", "gpt-5.1-codex-max"], rates(1.25, 10.0, 0.125)),
    (&["gpt-5-mini", "gpt-5.1-codex-mini"], rates(0.25, 2.0, 0.025)),
    (&["gpt-5.2", "gpt-5.2-codex", "gpt-5.3-codex"], rates(1.75, 14.0, 0.175)),
    (&["gpt-5.4"], rates(2.5, 15.0, 0.25)),
    (&["gpt-5.5", "gpt-5.6"], rates(5.0, 30.0, 0.5)),
    (&["gpt-6-sol"], rates(2.0, 10.0, 0.2)),
    (&["gpt-6.1-sol", "gpt-6.2-sol"], rates(2.0, 10.0, 0.1)),
    (&["gpt-6.1-terra"], rates(1.0, 5.0, 0.05)),
    (&["gpt-6.2-astra"], rates(8.0, 40.0, 0.4)),
    (&["o1"], rates(15.0, 60.0, 7.5)),
    (&["o1-pro"], rates(150.0, 600.0, 150.0)),
    (&["o3-pro"], rates(20.0, 80.0, 20.0)),
    (&["o3-mini", "o4-mini"], rates(1.1, 4.4, 0.55)),
    (&["gemini-2.5-pro"], rates(1.25, 10.0, 0.125)),
    (&["gemini-2.5-flash"], rates(0.3, 2.5, 0.03)),
    (&["gemini-3-flash"], rates(0.5, 3.0, 0.05)),
    (&["gemini-3.6-flash", "gemini-3.7-flash", "gemini-3.8-flash"], rates(0.75, 3.75, 0.075)),
];

/// A vendor's prefix, a word of the name, and the dearest current rate for it. The first match wins.
const FAMILIES: &[(&str, &str, Price)] = &[
    ("claude-", "opus", rates(5.0, 25.0, 0.5)),
    ("claude-", "sonnet", rates(3.0, 15.0, 0.3)),
    ("claude-", "haiku", rates(1.0, 5.0, 0.1)),
    ("gpt-", "pro", rates(30.0, 180.0, 30.0)),
    ("gpt-", "cyber", rates(20.0, 100.0, 2.0)),
    ("gpt-", "astra", rates(10.0, 50.0, 1.0)),
    ("gpt-", "sol", rates(5.0, 30.0, 0.5)),
    ("gpt-", "terra", rates(2.0, 12.0, 0.2)),
    ("gpt-", "luna", rates(0.2, 1.2, 0.02)),
    ("gpt-", "mini", rates(0.75, 4.5, 0.1)),
    ("gpt-", "nano", rates(0.2, 1.25, 0.025)),
    ("gemini-", "pro", rates(2.0, 12.0, 0.2)),
    ("gemini-", "lite", rates(0.3, 2.5, 0.03)),
    ("gemini-", "flash", rates(1.5, 9.0, 0.15)),
];

/// What may follow a model's name without making it another model: dates, revisions and tags.
const SUFFIXES: [&str; 6] = ["-20", "-v1", "-latest", "-preview", "@", "["];

impl Price {
    /// Looks in `own`, which gives input and output rates by prefix, and then in the built-in tables.
    pub fn of(model: &str, own: &BTreeMap<String, (f64, f64)>) -> Self {
        let full = model.to_lowercase();
        let name = full.rsplit('/').next().unwrap_or_default();
        let name = name.split_once("anthropic.").map_or(name, |(_, name)| name);
        let applies = |prefix: &str| [&full, name].iter().any(|it| it.starts_with(&prefix.to_lowercase()));
        match own.iter().filter(|(prefix, _)| applies(prefix)).max_by_key(|(prefix, _)| prefix.len()) {
            Some((_, &(input, output))) => rates(input, output, input / 10.0),
            None => Self::built_in(name).or_else(|| Self::for_alias(name)).unwrap_or(UNKNOWN),
        }
    }

    /// Whether the user has given this model's price, which then beats any CLI's guess.
    pub fn is_users(model: &str, own: &BTreeMap<String, (f64, f64)>) -> bool {
        let unpriced = own.keys().map(|prefix| (prefix.clone(), (0.0, 0.0))).collect();
        Self::of(model, &unpriced).microdollars(1_000_000, 0) == 0
    }

    fn built_in(name: &str) -> Option<Self> {
        let end = SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len());
        // Gateways write `claude-opus-4.1`.
        let name =
            if name.starts_with("claude-") { name[..end].replace('.', "-") } else { name[..end].into() };
        let listed = MODELS.iter().find(|(names, _)| names.contains(&name.as_str()));
        let has = |word: &str| name.split('-').any(|it| it == word);
        let family = FAMILIES.iter().find(|(vendor, word, _)| name.starts_with(vendor) && has(word));
        listed.map(|model| model.1).or(family.map(|family| family.2))
    }

    fn for_alias(name: &str) -> Option<Self> {
        let alias = name.split('[').next().filter(|alias| ["haiku", "sonnet", "opus"].contains(alias))?;
        Self::built_in(&format!("claude-{alias}"))
    }

    pub fn microdollars(&self, tokens_in: u64, tokens_out: u64) -> u64 {
        self.cost(&Tokens {
            input: tokens_in,
            output: tokens_out,
            cache_read: 0,
            cache_write: 0,
            hour_write: 0,
        })
    }

    pub(super) fn cost(&self, tokens: &Tokens) -> u64 {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read),
            (tokens.cache_write - tokens.hour_write, self.cache_write),
            (tokens.hour_write, self.input * 2.0),
        ];
        // Rounds up, but not for the error in a binary fraction.
        (parts.iter().map(|&(count, rate)| count as f64 * rate).sum::<f64>() - 1e-6).ceil() as u64
    }
}
