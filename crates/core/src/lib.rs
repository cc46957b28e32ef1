//! Plans, policies, events and the run state machine. Nothing here does I/O.

pub mod approval;
pub mod board;
pub mod budget;
pub mod claims;
mod destination;
mod digest;
pub mod event;
pub mod evidence;
pub mod forge;
pub mod hook;
mod key;
pub mod kit;
pub mod library;
mod memo;
pub mod meter;
pub mod mode;
pub mod plan;
mod policy;
mod rel_path;
pub mod remote;
mod run;
pub mod secrets;
pub mod service;
pub mod setup;
mod template;
pub mod tuning;
mod work;

pub use destination::{Destination, is_public};
pub use digest::Digest;
pub use key::{AttemptKey, StepKey};
pub use memo::Memo;
pub use policy::{Breach, Pattern, Policy, Reason, Topic, Violation, WriteRules};
pub use rel_path::{BadPath, FLOWING, LAYOUT_DIRS, RelPath, flows};
pub use run::{Effect, Node, Phase, Run};
pub use template::{AnswerPart, Part, Script, Template, Value};
pub use work::{Cause, Commit, Failure, Files, Line, Link, Output, StoredArtifact, Work, put_file};
