//! The sandbox on macOS. Only the profile is built elsewhere too, for its tests.

#[cfg(target_os = "macos")]
pub mod guard;
#[cfg(target_os = "macos")]
pub(crate) mod lacking;
#[cfg(target_os = "macos")]
mod members;
mod profile;
#[cfg(target_os = "macos")]
pub(crate) mod sys;
