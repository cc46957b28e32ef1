//! The crate's tests, in one binary.

mod errors;
mod executors;
mod files;
mod limits;
mod plans;
mod policy;
mod schemas;
mod scratch;
mod shell;
mod starter;
mod tools;
mod user_config;
