//! The manifest's `services`.

use wavelock_core::service::Service;

use super::compiler::Compiler;
use crate::shape::Shape;

pub(super) const SERVICES: Shape = Shape::Any;

impl Compiler<'_> {
    pub(super) fn services(&mut self) -> Vec<Service> {
        Vec::new()
    }
}
