//! The crate's tests, in one binary.

mod contracts;
mod course;
mod errors;
mod executors;
mod files;
mod flow;
mod gates;
mod library;
mod limits;
mod modes;
mod mutations;
mod plans;
mod policy;
mod reviews;
mod saved;
mod schemas;
mod scratch;
mod shell;
mod skills;
mod starter;
mod test_rules;
mod tools;
mod user_config;
mod verify;
mod waves;
