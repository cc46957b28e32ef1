//! Plans, policies, events and the run state machine. Nothing here does I/O.

mod digest;
pub mod plan;
mod policy;
mod rel_path;
mod template;

pub use digest::Digest;
pub use policy::{Breach, Pattern, Policy, Violation, WriteRules};
pub use rel_path::{BadPath, FLOWING, LAYOUT_DIRS, RelPath, flows};
pub use template::{Part, Script, Template, Value};
