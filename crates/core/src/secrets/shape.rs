//! Tokens that give themselves away by their form.

use std::ops::RangeInclusive;

use super::input::Input;

pub(super) struct Shape {
    pub(super) name: &'static str,
    pub(super) prefixes: &'static [&'static str],
    /// What may follow the prefix besides letters and digits, and how much.
    punctuation: &'static str,
    length: RangeInclusive<usize>,
}

const fn shape(
    name: &'static str,
    prefixes: &'static [&'static str],
    punctuation: &'static str,
    length: RangeInclusive<usize>,
) -> Shape {
    Shape { name, prefixes, punctuation, length }
}

pub(super) static SHAPES: [Shape; 13] = [
    shape("anthropic key", &["sk-ant-"], "-_", 32..=1024),
    shape("openai key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], "-_", 32..=1024),
    shape("openai key", &["sk-"], "", 48..=48),
    shape("google api key", &["AIza"], "-_", 35..=35),
    shape("github token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], "", 36..=255),
    shape("github token", &["github_pat_"], "_", 60..=255),
    shape("gitlab token", &["glpat-", "gldt-", "glrt-", "glptt-"], "-_", 20..=1024),
    shape("slack token", &["xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"], "-", 24..=1024),
    shape("stripe key", &["sk_live_", "rk_live_"], "", 24..=255),
    shape("npm token", &["npm_"], "", 36..=36),
    shape("pypi token", &["pypi-AgE"], "-_", 50..=1024),
    shape("hugging face token", &["hf_"], "", 34..=40),
    shape("aws access key id", &["AKIA", "ASIA"], "", 16..=16),
];

impl Shape {
    /// Where the token ends, if one starts here.
    pub(super) fn end(&self, input: &Input, start: usize) -> Option<usize> {
        if !starts_word(input.before(start)) {
            return None;
        }
        let from = self.prefixes.iter().find_map(|prefix| input.after(start, prefix.as_bytes()))?;
        let belongs = |byte: u8| byte.is_ascii_alphanumeric() || self.punctuation.as_bytes().contains(&byte);
        let end = input.run(from, self.length.end() + 1, belongs);
        (self.length.contains(&(end - from)) && looks_random(&input.bytes[from..end])).then_some(end)
    }
}

/// Escapes and colour codes end in a letter or digit, yet part words.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f'] | [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [code @ .., b'm' | b'K'] => {
            code.iter().rfind(|byte| !matches!(byte, b'0'..=b'9' | b';')) == Some(&b'[')
        }
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// False for the placeholders that documentation uses.
fn looks_random(body: &[u8]) -> bool {
    let is_filler =
        |part: &[u8]| [b"xxxxxxx", b"0000000", b"example"].iter().any(|it| part.eq_ignore_ascii_case(*it));
    let is_no_word = |part: &[u8]| {
        part.len() >= 16
            || part.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    !body.windows(7).any(is_filler) && body.split(|byte| b"-_".contains(byte)).any(is_no_word)
}
