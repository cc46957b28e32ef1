//! The `hooks` of the manifest and of a pipeline.

use wavelock_core::plan::Step;

use super::compiler::Compiler;
use crate::shape::Shape;

pub(super) const HOOKS: Shape = Shape::Any;

impl Compiler<'_> {
    /// Called for each pipeline, with its finished steps.
    pub(super) fn attach_hooks(&mut self, _steps: &mut [Step]) {}
}
