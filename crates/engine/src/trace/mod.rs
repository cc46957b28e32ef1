//! Bundles: a run that stands alone, and its replay.

mod board;
mod bundle;
mod export;
mod outcome;
mod replay;

pub(crate) use self::bundle::Stamp;
pub use self::export::Exported;
pub use self::replay::{Replay, replay};
