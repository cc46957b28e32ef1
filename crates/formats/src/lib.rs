//! Reads the files that users write and compiles them to plans.
//!
//! `pipeline` is the language of `wave.yaml` and its pipelines. The modules beside it belong to no
//! one language.

mod budget;
mod diagnostics;
mod files;
pub mod library;
mod path_glob;
mod pipeline;
pub mod profile;
mod protected;
pub mod reference;
pub mod scenario;
pub mod schema;
mod shape;
mod shell;
mod skills;
mod source;
pub mod starter;
mod suggestion;
pub mod tools;
mod user_config;
pub mod waves;
mod yaml;

pub use diagnostics::Diagnostics;
pub use pipeline::{Options, PersonaSummary, PipelineSummary, Project, VerifyRules, verify_rules};
pub use shell::{argument, executed_files, quoted};
pub use source::decode_text;
pub use user_config::{Server, UserConfig, user_config};
