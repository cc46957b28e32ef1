//! What a pipeline says about its board. SEAM

use super::compiler::Compiler;

impl Compiler<'_> {
    /// Called once the plan has its steps.
    pub(super) fn plan_board(&mut self) {}
}
