//! The state machine, driven without processes.

mod crashes;
mod flow;
mod gates;
mod nesting;
mod unattended;
mod world;
