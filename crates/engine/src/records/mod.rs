//! The signed record that ships with a change, and what is read from it.

mod change;
mod document;
mod notary;
mod own_key;
mod seal;

const RECORDS: &str = ".wave/records";

/// A signature that was made for anything else, such as a commit, is worth nothing here.
const NAMESPACE: &str = "wavelock";
