//! The crate's tests, in one binary.

mod errors;
mod executors;
mod files;
mod gates;
mod limits;
mod plans;
mod policy;
mod reviews;
mod schemas;
mod scratch;
mod shell;
mod starter;
mod test_rules;
mod tools;
mod user_config;
mod verify;
