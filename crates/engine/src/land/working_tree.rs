//! The user's files during a landing, which a crash or a full disk may have left half written before.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use wavelock_core::Commit;
use wavelock_core::event::Event;

use crate::Engine;
use crate::journal::{History, Journal};
use crate::records::RECORDS;
use crate::repo::Settings;
use crate::repo::git::Git;
use crate::repo::objects::Objects;
use crate::repo::tree::{Edits, Entry};

/// A commit of the files as the latest landing meant to leave them, on one of them as it found them.
const PIN: &str = "landing-files";

pub(super) struct WorkingTree {
    git: Git,
    /// The files as they stand.
    pub(super) actual: String,
    /// The same, without what an unfinished landing wrote.
    pub(super) users: Commit,
}

impl Engine {
    /// Whether a landing has begun to change the checkout, and has not ended.
    pub fn is_landing(&self, run: &str) -> Result<bool> {
        Ok(self.unfinished_landing(run)?.is_some())
    }

    /// Where `HEAD` stood, and the commit that was to land.
    pub(super) fn unfinished_landing(&self, run: &str) -> Result<Option<(Commit, Commit)>> {
        let (journal, mut begun) = (self.journal()?, None);
        journal.catch_up(&mut journal.find(Some(run))?, |_, entry| {
            match entry.event {
                Event::LandStarted { onto, commit } => begun = Some((onto, commit)),
                Event::Landed { .. } | Event::Continued(_) => begun = None,
                _ => {}
            }
            Ok(())
        })?;
        Ok(begun)
    }

    pub(super) fn working_tree(
        &self,
        run: &str,
        settings: &Settings,
        scratch: &Path,
        head: &str,
    ) -> Result<WorkingTree> {
        let git = settings.sign(&self.repo.stage_everything(settings, scratch)?);
        let is_unfinished = self.unfinished_landing(run)?.is_some_and(|(onto, _)| onto == head);
        let Some(meant) = self.repo.pinned(run, PIN)?.filter(|_| is_unfinished) else {
            let actual = git.run(["write-tree"]).text()?;
            return Ok(WorkingTree { users: git.commit_tree(&actual, &[head], "")?, actual, git });
        };
        let mut undo = git.edits(&meant, &format!("{meant}^"))?;
        // It may have written files that git ignores.
        let is_file = |path: &Path| self.repo.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let present = undo.keys().filter(|path| is_file(path));
        let names: Vec<_> = present.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        git.run(["update-index", "--add", "-z", "--stdin"]).input(names).bytes()?;
        let actual = git.run(["write-tree"]).text()?;
        let left: Edits = git.edits(&actual, &meant)?;
        // An approval is signed anew each time, so the record may be that of a still earlier try.
        undo.retain(|path, _| match left.get(path) {
            Some(entry) => {
                path.starts_with(RECORDS) || entry.as_ref().is_some_and(|it| self.is_torn(path, it))
            }
            None => true,
        });
        let users = Objects::new(&git, &self.repo).batch(|batch| batch.edit(&actual, &undo))?;
        Ok(WorkingTree { users: git.commit_tree(&users, &[head], "")?, actual, git })
    }

    /// Git removes a file and then writes it, so it may be missing or hold only the start of `entry`.
    fn is_torn(&self, path: &Path, entry: &Entry) -> bool {
        let whole = || self.repo.git.read_files(std::slice::from_ref(&entry.id)).ok()?.pop()?;
        match std::fs::read(self.repo.root.join(path)) {
            Ok(part) => whole().is_some_and(|whole| whole.starts_with(&part)),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }

    /// Takes the files to the tree `wanted`, once the journal has the intent.
    pub(super) fn write_files(
        &self,
        (journal, history): (&mut Journal, &mut History),
        WorkingTree { git, actual, users }: WorkingTree,
        wanted: &str,
        intent: Event,
    ) -> Result<()> {
        self.repo.pin_as(history.id(), PIN, &git.commit_tree(wanted, &[&users], "")?)?;
        journal.record(history, intent)?;
        git.run(["read-tree", "-m", "-u", &actual, wanted]).bytes().map(drop)
    }
}
