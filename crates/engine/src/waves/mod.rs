//! What a launcher must know before it starts a plan that it may have run before.

use anyhow::Result;
use wavelock_core::event::Start;
use wavelock_core::{Pattern, Policy, WriteRules};

use crate::scratch::Scratch;
use crate::text::slug;
use crate::{Engine, History};

impl Engine {
    /// The runs of the plan with this name, the latest first, each loaded when it is asked for.
    pub fn runs_of(&self, name: &str) -> Result<impl Iterator<Item = Result<History>>> {
        let (journal, prefix) = (self.journal()?, format!("{}-", slug(name)));
        let ids = journal.runs(None)?.into_iter().filter(move |id| id.starts_with(&prefix));
        let is_other = move |history: &History| history.run.plan().name != name;
        Ok(ids
            .map(move |id| journal.load(Some(&id)))
            .filter(move |loaded| !loaded.as_ref().is_ok_and(is_other)))
    }

    /// Whether the working tree is what a run started from, but for files that `ignored` covers.
    pub fn still_stands_at(&self, start: &Start, ignored: &[Pattern]) -> Result<bool> {
        let (repo, scratch) = (&self.repo, Scratch::new_in(&self.cache_dir()?.join("scratch"))?);
        let head = repo.git.run(["rev-parse", "HEAD"]).text()?;
        let now = repo.snapshot(&head, &repo.settings(&self.host.env)?, scratch.path())?;
        let ignored =
            WriteRules::new(&Policy { write: ignored.into(), ..Policy::default() }, &[], Vec::new())?;
        Ok(repo.git.edits(&start.line.origin, &now)?.keys().all(|path| ignored.judge(&[path]).is_none()))
    }
}
