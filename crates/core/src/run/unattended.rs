//! What a run does where it would wait for a person, and there is none. SEAM

use super::Run;
use crate::event::Event;

impl Run {
    pub(super) fn unattended(&self, next: Event) -> Event {
        next
    }
}
