//! What a wave says about its board. SEAM

use super::plan::Compiler;

impl Compiler<'_> {
    /// Called once every step has been added.
    pub(super) fn plan_board(&mut self) {}
}
