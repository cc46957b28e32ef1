//! The pipeline language: `wave.yaml`, and the YAML files under `.wave/` or `.agents/`.

mod agent;
mod artifacts;
mod claims;
mod compiler;
mod contract_keys;
mod contracts;
mod executors;
mod finishing;
mod forge;
mod gates;
mod graph;
mod hooks;
mod injections;
mod keys;
mod kit;
mod limits;
mod owner;
mod permissions;
mod personas;
mod project;
mod reach;
mod retry;
mod reviews;
mod scenes;
mod services;
mod settings;
mod setup;
mod task;
mod templates;
mod test_rules;
mod variables;
mod verify;
mod workspace;

pub(crate) use keys::{MANIFEST, PIPELINE, SCENES};
pub use project::{Options, PersonaSummary, PipelineSummary, Project};
pub use verify::{VerifyRules, verify_rules};
