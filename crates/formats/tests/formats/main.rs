//! The crate's tests, in one binary.

mod errors;
mod files;
mod plans;
mod policy;
mod schemas;
mod scratch;
mod shell;
mod starter;
