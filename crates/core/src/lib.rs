//! Plans, policies, events and the run state machine. Nothing here does I/O.

pub mod approval;
pub mod budget;
mod destination;
mod digest;
pub mod event;
pub mod evidence;
mod key;
pub mod meter;
pub mod plan;
mod policy;
mod rel_path;
mod run;
pub mod secrets;
mod template;
mod work;

pub use destination::{Destination, is_public};
pub use digest::Digest;
pub use key::{AttemptKey, StepKey};
pub use policy::{Breach, Pattern, Policy, Reason, Topic, Violation, WriteRules};
pub use rel_path::{BadPath, FLOWING, LAYOUT_DIRS, RelPath, flows};
pub use run::{Effect, Node, Phase, Run};
pub use template::{Part, Script, Template, Value};
pub use work::{Cause, Commit, Failure, Files, Line, Output, StoredArtifact, Work, put_file};
