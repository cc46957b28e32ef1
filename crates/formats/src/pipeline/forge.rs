//! The forge as a pipeline sees it: its variables, and each step's rights.

use wavelock_core::forge::{Forge, Rights};

use super::compiler::Compiler;
use super::personas::Persona;
use crate::shape::Shape;
use crate::yaml::Node;

pub(super) const KIND: Shape = Shape::Text;
pub(super) const SCOPES: Shape = Shape::Any;

/// `remote` is the forge that the repository's remote points to.
pub(super) fn of_project(_manifest: &Node, remote: Option<&Forge>) -> Option<Forge> {
    remote.cloned()
}

impl Compiler<'_> {
    /// The value of `forge.KEY`.
    pub(super) fn forge_variable(&self, _key: &str) -> Option<String> {
        None
    }

    pub(super) fn forge_rights(&mut self, _step: &Node, _persona: Option<&Persona<'_>>) -> Rights {
        Rights::default()
    }
}
