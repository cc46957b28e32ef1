//! A pipeline's mode and deploy environments. SEAM

use super::compiler::Compiler;

impl Compiler<'_> {
    /// Called once the plan has its steps and final checks.
    pub(super) fn plan_mode(&mut self) {}
}
