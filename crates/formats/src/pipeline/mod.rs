//! The pipeline language: `wave.yaml`, and the YAML files under `.wave/` or `.agents/`.

mod agent;
mod artifacts;
mod claims;
mod compiler;
mod contracts;
mod executors;
mod gates;
mod graph;
mod injections;
mod keys;
mod limits;
mod owner;
mod permissions;
mod personas;
mod project;
mod reach;
mod retry;
mod reviews;
mod scenes;
mod templates;
mod test_rules;
mod variables;
mod verify;
mod workspace;

pub use project::{Options, PersonaSummary, PipelineSummary, Project};
pub use verify::{VerifyRules, verify_rules};
