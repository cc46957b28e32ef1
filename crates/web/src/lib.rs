//! The pages of `wave serve`, and the JSON API under them.
