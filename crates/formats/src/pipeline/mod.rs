//! The pipeline language: `wave.yaml`, and the YAML files under `.wave/` or `.agents/`.

mod agent;
mod artifacts;
mod compiler;
mod contracts;
mod graph;
mod injections;
mod keys;
mod permissions;
mod personas;
mod project;
mod retry;
mod scenes;
mod templates;
mod variables;
mod workspace;

pub use project::{Options, PersonaSummary, PipelineSummary, Project};
