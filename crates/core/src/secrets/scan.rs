//! Walks through text from one possible start of a secret to the next.

use std::ops::Range;

use super::input::Input;
use super::pem;
use super::shape::{SHAPES, Shape};
use super::spelling::Spelling;

pub(super) enum Needle {
    /// With the position of its name and value among the known ones.
    Known(usize, Spelling),
    Token(&'static Shape),
    PrivateKey,
}

/// Needles by how they start. Unlike an automaton, this costs next to nothing to build, and it lets a
/// match be escaped or wrapped from its second byte on.
pub(super) struct Index {
    needles: Vec<Needle>,
    by_first_byte: Vec<Vec<usize>>,
    /// A bit for each pair of bytes.
    pairs: Box<[u64; 1024]>,
}

impl Index {
    pub(super) fn new(known: impl Iterator<Item = Needle>) -> Self {
        let needles: Vec<_> =
            known.chain(SHAPES.iter().map(Needle::Token)).chain([Needle::PrivateKey]).collect();
        let (mut by_first_byte, mut pairs) = (vec![Vec::new(); 256], Box::new([0; 1024]));
        for (id, needle) in needles.iter().enumerate() {
            let openings = match needle {
                Needle::Known(_, spelling) => spelling.openings(),
                Needle::Token(shape) => {
                    shape.prefixes.iter().map(|it| [it.as_bytes()[0], it.as_bytes()[1]]).collect()
                }
                Needle::PrivateKey => vec![*b"--"],
            };
            for [first, second] in openings.into_iter().map(|pair| pair.map(usize::from)) {
                pairs[first * 4 + second / 64] |= 1 << (second % 64);
                if by_first_byte[first].last() != Some(&id) {
                    by_first_byte[first].push(id);
                }
            }
        }
        // The cursor follows JSON's syntax, so it stops at these too.
        for byte in b"\\\"{\n" {
            pairs[usize::from(*byte) * 4..][..4].fill(u64::MAX);
        }
        Self { needles, by_first_byte, pairs }
    }

    /// The next place that needs a closer look. The last byte always does.
    fn skip(&self, bytes: &[u8], from: usize) -> usize {
        let is_opening = |pair: &[u8]| {
            self.pairs[usize::from(pair[0]) * 4 + usize::from(pair[1] / 64)] >> (pair[1] % 64) & 1 == 1
        };
        bytes[from..].windows(2).position(is_opening).map_or(bytes.len() - 1, |offset| from + offset)
    }

    fn starting_with(&self, byte: u8) -> impl DoubleEndedIterator<Item = &Needle> {
        self.by_first_byte[usize::from(byte)].iter().map(|&id| &self.needles[id])
    }

    /// Where the longest match that starts here ends. A known value wins a tie, since it has a name.
    fn longest(&self, input: &Input, at: usize) -> Option<(usize, &Needle)> {
        let end = |needle: &Needle| match needle {
            Needle::Known(_, spelling) => spelling.end(input, at),
            Needle::Token(shape) => shape.end(input, at),
            Needle::PrivateKey => pem::end(input, at),
        };
        let needles = self.starting_with(input.bytes[at]).rev();
        let (end, needle) = needles.filter_map(|it| Some((end(it)?, it))).max_by_key(|(end, _)| *end)?;
        // A known value that starts inside the match must not leave its tail behind.
        let inside = (at + 1..end).flat_map(|at| {
            self.starting_with(input.bytes[at]).filter_map(move |needle| match needle {
                Needle::Known(_, spelling) => spelling.end(input, at),
                _ => None,
            })
        });
        Some((inside.fold(end, usize::max), needle))
    }
}

pub(super) struct Found<'a> {
    pub(super) span: Range<usize>,
    pub(super) needle: &'a Needle,
    pub(super) is_json_number: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Text,
    Json,
    JsonString,
}

/// Everything before `at` is decided.
#[derive(Default)]
pub(super) struct Cursor {
    pub(super) at: usize,
    place: Place,
}

impl Cursor {
    /// Unless `is_whole`, stops where the answer depends on bytes still to come.
    pub(super) fn find<'a>(&mut self, index: &'a Index, bytes: &[u8], is_whole: bool) -> Option<Found<'a>> {
        let input = Input::new(bytes);
        while self.at < bytes.len() {
            self.at = index.skip(bytes, self.at);
            let start = self.at;
            // A match takes in all of any escape that it touches: half of one is not valid JSON.
            let mut end = input.step(start);
            let found = (start..end).find_map(|at| index.longest(&input, at));
            while found.is_some_and(|(least, _)| end < least) {
                end = input.step(end);
            }
            if input.ran_out.get() && !is_whole {
                return None;
            }
            self.at = end;
            if let Some((_, needle)) = found {
                let is_json_number =
                    self.place == Place::Json && bytes[start..end].iter().all(u8::is_ascii_digit);
                return Some(Found { span: start..end, needle, is_json_number });
            }
            self.place = match (self.place, bytes[start]) {
                (_, b'\n') => Place::Text,
                (Place::Text, b'{') if matches!(input.before(start), [] | [.., b'\n']) => Place::Json,
                (Place::Json, b'"') => Place::JsonString,
                (Place::JsonString, b'"') => Place::Json,
                (place, _) => place,
            };
        }
        None
    }
}
