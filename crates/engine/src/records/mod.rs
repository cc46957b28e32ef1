//! The signed record that ships with a change, and what is read from it.

mod binding;
mod change;
mod compose;
mod document;
mod folding;
mod notary;
mod own_key;
mod publish;
mod record;
mod seal;
mod signing;
mod trust;
mod verify;
mod why;

pub(crate) use self::change::tree_hash;
pub(crate) use self::notary::Notary;
pub use self::trust::Enrolment;
pub use self::verify::{JournalCheck, Verification};
pub use self::why::Reason;

pub(crate) const RECORDS: &str = ".wave/records";

const TRUSTED_SIGNERS: &str = ".wave/trusted-signers";

/// A signature that was made for anything else, such as a commit, is worth nothing here.
const NAMESPACE: &str = "wavelock";
