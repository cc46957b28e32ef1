//! The blackboard. SEAM

use serde::{Deserialize, Serialize};

/// What a plan says about its board.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Charter {}
