//! Reads the files that users write and compiles them to plans.
//!
//! `pipeline` is the language of `wave.yaml` and its pipelines. The modules beside it belong to no
//! one language.

mod diagnostics;
mod files;
mod pipeline;
mod protected;
pub mod schema;
mod shape;
mod shell;
mod source;
pub mod starter;
mod suggestion;
mod yaml;

pub use diagnostics::Diagnostics;
pub use pipeline::{Options, PersonaSummary, PipelineSummary, Project};
