//! Runs on three worker processes, through a real Temporal server. Only the model and the forge are mocks.

mod connections;
mod faults;
mod fleet;
mod runs;
#[allow(dead_code, reason = "most of it is for the other tests")]
#[path = "../wave/support.rs"]
mod support;
mod trust;
