//! The project's install, and the ignored files that steps need.

use wavelock_core::setup::Setup;

use super::compiler::Compiler;
use crate::shape::Shape;

pub(super) const SETUP: Shape = Shape::Any;

impl Compiler<'_> {
    pub(super) fn setup(&mut self) -> Setup {
        Setup::default()
    }
}
