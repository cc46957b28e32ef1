//! The ways in which a known value may be written.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::input::Input;

/// `xxd -p` wraps at 60 columns, `openssl` at 64 and `base64` at 76.
const NARROWEST_WRAP: usize = 60;
const BREAKS: [&[u8]; 5] = [b"\n", b"\r\n", br"\n", br"\r\n", br"\\n"];

#[derive(PartialEq)]
pub(super) enum Spelling {
    Plain(String),
    /// Encoders disagree on what needs escaping, so in these two any character may be.
    Percent(String),
    Json(String),
    /// Base64 or hex, which may be broken into lines.
    Wrapped(String),
}

impl Spelling {
    pub(super) fn all(value: &str) -> Vec<Self> {
        let mut all = vec![Self::Percent(value.into()), Self::Json(value.into())];
        let quoted = serde_json::Value::from(value).to_string();
        if quoted.len() > value.len() + 2 {
            // The second is for a JSON file printed inside a JSON event.
            all.extend([Self::Plain(value.into()), Self::Json(quoted[1..quoted.len() - 1].into())]);
        }
        all.extend([hex::encode(value), hex::encode_upper(value)].map(Self::Wrapped));
        for offset in 0..3 {
            let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
            // The characters at either edge depend on the neighbouring bytes too.
            let own = usize::div_ceil(offset * 8, 6)..shifted.len() * 8 / 6;
            let encoded = [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)];
            all.extend(encoded.map(|text| Self::Wrapped(text[own.clone()].into())));
        }
        all.dedup();
        all
    }

    /// The pairs of bytes that a match can start with.
    pub(super) fn openings(&self) -> Vec<[u8; 2]> {
        let (Self::Plain(text) | Self::Percent(text) | Self::Json(text) | Self::Wrapped(text)) = self;
        let (first, second) = (text.as_bytes()[0], text.as_bytes()[1]);
        let mut pairs = vec![[first, second]];
        match self {
            Self::Plain(_) => {}
            Self::Percent(_) => {
                let digit = b"0123456789abcdef"[usize::from(first >> 4)];
                pairs.extend([
                    [first, b'%'],
                    [first, b'+'],
                    [b'%', digit],
                    [b'%', digit.to_ascii_uppercase()],
                ]);
            }
            Self::Json(_) => pairs.extend([[first, b'\\'], [b'\\', b'u']]),
            Self::Wrapped(_) => pairs.extend([[first, b'\n'], [first, b'\r'], [first, b'\\']]),
        }
        pairs
    }

    /// Where the value ends, if it starts here.
    pub(super) fn end(&self, input: &Input, start: usize) -> Option<usize> {
        match self {
            Self::Plain(text) => input.after(start, text.as_bytes()),
            Self::Percent(text) => text.bytes().try_fold(start, |at, byte| match input.get(at)? {
                b'%' => (input.hex(at + 1, 2)? == u32::from(byte)).then_some(at + 3),
                found => (found == byte || (found, byte) == (b'+', b' ')).then_some(at + 1),
            }),
            Self::Json(text) => text.chars().try_fold(start, |at, wanted| match input.escape(at) {
                Some((found, end)) => (found == wanted).then_some(end),
                None => input.after(at, wanted.encode_utf8(&mut [0; 4]).as_bytes()),
            }),
            Self::Wrapped(text) => text.bytes().try_fold(start, |at, byte| {
                input.after(at, &[byte]).or_else(|| input.after(after_wrap(input, at)?, &[byte]))
            }),
        }
    }
}

/// Only a full line of encoded text can have been wrapped, so other lines need not wait for the next.
fn after_wrap(input: &Input, at: usize) -> Option<usize> {
    let end = BREAKS.iter().find_map(|text| input.after(at, text))?;
    let is_encoded = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    (input.before(at).iter().rev().take_while(is_encoded).count() >= NARROWEST_WRAP).then_some(end)
}
