//! The checks that are made once, on work that is about to ship.

use super::compiler::Compiler;

impl Compiler<'_> {
    /// Called once, when the plan has all of its steps.
    pub(super) fn plan_final_checks(&mut self) {}
}
