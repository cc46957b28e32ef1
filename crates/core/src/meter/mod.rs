//! Counts one model call from its response, whatever the protocol, in bounded memory.

mod framing;
mod json;
mod price;
mod tally;
#[cfg(test)]
mod tests;

use framing::Framing;
pub use price::Price;
use tally::Tally;

use crate::budget::Usage;

#[derive(Default)]
pub struct Meter {
    framing: Framing,
    tally: Tally,
}

impl Meter {
    /// Takes the next part of the response's body, which must not be compressed.
    pub fn feed(&mut self, chunk: &[u8]) {
        self.framing.feed(chunk, &mut |path, leaf| self.tally.note(path, leaf));
    }

    /// Estimates whatever the response did not get to report, so that hanging up early is never free.
    /// Tokens read from the cache are priced, but left out of `tokens_in`.
    pub fn usage(self, request_bytes: usize, price: Price) -> Usage {
        let tokens = self.tally.tokens(request_bytes);
        Usage {
            tokens_in: tokens.input.saturating_add(tokens.cache_write),
            tokens_out: tokens.output,
            microdollars: price.cost(&tokens),
            turns: 1,
            millis: 0,
        }
    }
}
