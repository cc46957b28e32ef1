//! Frees the space that finished runs take. The journal and the result branches stay.

use anyhow::Result;
use wavelock_core::event::Event;
use wavelock_sandbox::workspace::{Pool, remove_all};

use crate::Engine;
use crate::journal::History;
use crate::refusal::refuse;

impl Engine {
    /// Removes a run's transcripts, artifacts and unpublished commits. It cannot be resumed afterwards.
    pub fn clean(&self, history: &mut History) -> Result<()> {
        let id = history.id().to_string();
        let _lock = self.lock(&id)?;
        if history.run.steps().any(|node| node.errand.is_some()) {
            return Err(refuse(
                format!("workers still have a part of run {id}"),
                format!("`wave cancel {id}` stops them"),
            ));
        }
        self.journal()?.record(history, Event::Cleaned)?;
        self.repo.unpin_all(&id)?;
        remove_all(&self.scratch_dir(&id)?)?;
        Ok(remove_all(self.files(&id).dir())?)
    }

    /// Empties the cached checkouts and installs that no run is using.
    pub fn clean_cache(&self) -> Result<()> {
        self.layers()?.clear()?;
        if let Some(_lock) = std::fs::File::open(self.stages()?).ok().filter(|dir| dir.try_lock().is_ok()) {
            remove_all(&self.stages()?.join("cache"))?;
        }
        Ok(Pool::clear(&self.cache_dir()?.join("pool"))?)
    }
}
