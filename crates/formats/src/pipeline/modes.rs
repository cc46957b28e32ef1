//! A pipeline's mode and deploy environments.

use std::sync::Arc;

use wavelock_core::plan::Step;

use super::compiler::Compiler;

impl Compiler<'_> {
    /// Called before any step is compiled. SEAM
    pub(super) fn choose_mode(&mut self) {}

    /// Called on the finished steps of each routine.
    pub(super) fn bind_environments(&mut self, steps: Vec<Arc<Step>>) -> Vec<Arc<Step>> {
        steps
    }

    /// Called once the plan has its steps and final checks.
    pub(super) fn plan_mode(&mut self) {}
}
