//! The steps that the engine carries out itself, without a process, and the values that pass between steps.

mod derive;
mod expansion;
mod items;
mod links;
mod values;
mod wait;

pub(crate) use self::derive::derive;
pub(crate) use self::expansion::{Unfolded, unfold};
pub(crate) use self::links::Links;
pub(crate) use self::values::Values;
pub(crate) use self::wait::Wait;
