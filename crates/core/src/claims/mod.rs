//! What an agent must state, and what must bear its statements out.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claims {}

impl Claims {
    pub fn name(&self) -> &'static str {
        "claims"
    }
}
