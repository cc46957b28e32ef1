//! The sandbox on macOS. What calls no system function is built elsewhere too, for its tests.

pub(crate) mod callers;
#[cfg(target_os = "macos")]
pub mod guard;
#[cfg(target_os = "macos")]
pub(crate) mod lacking;
#[cfg(target_os = "macos")]
mod members;
mod profile;
#[cfg(target_os = "macos")]
pub(crate) mod sys;
