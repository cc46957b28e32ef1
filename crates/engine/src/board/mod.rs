//! The blackboard. SEAM

use anyhow::Result;

use crate::attempt::Attempt;
use crate::broker::Session;
use crate::contact::Contact;
use crate::workshop::Workshop;

/// Gives an attempt its place at the board. Returns what its prompt gains.
pub(crate) fn seat(_: &Workshop, _: &Attempt, _: Option<&Contact>, _: &mut Session) -> Result<String> {
    Ok(String::new())
}
