//! Finds and masks secrets: known values in their common encodings, and well-known token shapes.

mod environment;
mod input;
mod pem;
mod scan;
mod shape;
mod spelling;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use scan::{Cursor, Found, Index, Needle};
use spelling::Spelling;

/// Anything shorter turns up in ordinary text by chance.
const SHORTEST: usize = 8;

pub struct Secrets {
    known: Vec<(String, String)>,
    index: Index,
}

impl Secrets {
    /// Takes names and values. Values under 8 bytes are dropped.
    pub fn new(known: impl IntoIterator<Item = (String, String)>) -> Self {
        let is_unsafe_in_json = |c: char| c.is_control() || matches!(c, '"' | '\\');
        let known: Vec<_> = known
            .into_iter()
            .map(|(name, value)| (name.replace(is_unsafe_in_json, "_"), value.trim().to_string()))
            .filter(|(_, value)| value.len() >= SHORTEST)
            .collect();
        let needles = known.iter().enumerate().flat_map(|(id, (_, value))| {
            Spelling::all(value).into_iter().map(move |spelling| Needle::Known(id, spelling))
        });
        Self { index: Index::new(needles), known }
    }

    pub fn and(self, more: Vec<(String, String)>) -> Self {
        if more.is_empty() { self } else { Self::new(self.known.into_iter().chain(more)) }
    }

    /// The variables whose names say that they hold secrets, unless the value is plainly none, and the
    /// passwords inside URLs.
    pub fn in_environment(env: &BTreeMap<String, String>) -> Vec<(String, String)> {
        environment::secrets(env)
    }

    /// Replaces each secret with `[masked NAME]`. Lines stay lines, and a JSON line stays valid.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask_from(&mut Cursor::default(), bytes, true)
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    pub fn masker(&self) -> Masker<'_> {
        Masker { secrets: self, buffer: Vec::new(), cursor: Cursor::default() }
    }

    /// Whether `after` holds a secret that `before` does not.
    pub fn is_added(&self, before: &[u8], after: &[u8]) -> bool {
        let held = self.held_in(after);
        !held.is_empty() && !held.is_subset(&self.held_in(before))
    }

    fn held_in(&self, bytes: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut cursor = Cursor::default();
        let identity = |found: Found| match found.needle {
            Needle::Known(id, _) => self.known[*id].1.clone().into_bytes(),
            // Indenting a key does not make it a new one.
            _ => bytes[found.span].iter().copied().filter(u8::is_ascii_alphanumeric).collect(),
        };
        iter::from_fn(|| cursor.find(&self.index, bytes, true)).map(identity).collect()
    }

    /// Masks as far as the cursor can advance.
    fn mask_from<'a>(&self, cursor: &mut Cursor, bytes: &'a [u8], is_whole: bool) -> Cow<'a, [u8]> {
        let (mut masked, mut copied) = (Vec::new(), cursor.at);
        while let Some(Found { span, needle, is_json_number }) = cursor.find(&self.index, bytes, is_whole) {
            masked.extend_from_slice(&bytes[copied..span.start]);
            copied = span.end;
            let name = match needle {
                Needle::Known(id, _) => &self.known[*id].0,
                Needle::Token(shape) => shape.name,
                Needle::PrivateKey => "private key",
            };
            if is_json_number {
                // Only digits can stand inside a number.
                masked.extend(iter::repeat_n(b'9', span.len()));
            } else {
                masked.extend(format!("[masked {name}]").bytes());
                masked.extend(bytes[span].iter().filter(|&&byte| byte == b'\n'));
            }
        }
        let rest = &bytes[copied..cursor.at];
        if masked.is_empty() {
            return Cow::Borrowed(rest);
        }
        masked.extend_from_slice(rest);
        Cow::Owned(masked)
    }
}

/// Masks a stream exactly as [`Secrets::mask`] would the whole, holding back only what may yet prove
/// to be a secret.
pub struct Masker<'a> {
    secrets: &'a Secrets,
    /// A little of what has been passed on, then what is held back.
    buffer: Vec<u8>,
    cursor: Cursor,
}

impl Masker<'_> {
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.buffer.extend_from_slice(chunk);
        let masked = self.secrets.mask_from(&mut self.cursor, &self.buffer, false).into_owned();
        let spent = self.cursor.at.saturating_sub(input::CONTEXT);
        self.buffer.drain(..spent);
        self.cursor.at -= spent;
        masked
    }

    /// Returns what was held back, and is then ready for another stream.
    pub fn finish(&mut self) -> Vec<u8> {
        let masked = self.secrets.mask_from(&mut self.cursor, &self.buffer, true).into_owned();
        *self = self.secrets.masker();
        masked
    }
}
