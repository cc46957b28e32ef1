//! Skills, MCP servers and tool hooks, and a pipeline's `requires`.

use wavelock_core::kit::Kit;

use super::compiler::Compiler;
use super::personas::Persona;
use super::templates::Scope;
use crate::shape::Shape;
use crate::yaml::Node;

pub(super) const SERVERS: Shape = Shape::Any;
pub(super) const TOOL_HOOKS: Shape = Shape::Any;
pub(super) const REQUIRES: Shape = Shape::Any;

impl Compiler<'_> {
    /// `owner` is a step, or a review.
    pub(super) fn kit(&mut self, _owner: &Node, _persona: &Persona<'_>, _scope: &Scope) -> Kit {
        Kit::default()
    }

    /// Adds this pipeline's to the plan's.
    pub(super) fn note_requirements(&mut self, _scope: &Scope) {}
}
