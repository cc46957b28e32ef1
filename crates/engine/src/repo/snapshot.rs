//! Turns the user's working tree into a commit, touching neither it nor their index.

use std::path::Path;

use anyhow::Result;
use wavelock_core::Commit;

use super::git::Git;
use super::private::copy_index;
use super::{Repo, Settings};
use crate::refusal::refuse;

impl Repo {
    /// A commit on top of `head` with all uncommitted work, or `head` if there is none.
    pub(crate) fn snapshot(&self, head: &str, settings: &Settings, scratch: &Path) -> Result<Commit> {
        let git = self.ignoring(settings, scratch)?;
        if git
            .run(["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"])
            .bytes()?
            .is_empty()
        {
            return Ok(head.into());
        }
        let tree = self.stage_everything(settings, scratch)?.run(["write-tree"]).text()?;
        if tree == git.run(["rev-parse", &format!("{head}^{{tree}}")]).text()? {
            return Ok(head.into());
        }
        settings.sign(&git).commit_tree(&tree, &[head], "Uncommitted work at the start of a run\n")
    }

    /// Git with an index of its own, in `scratch`, that holds the working tree as it stands.
    pub(crate) fn stage_everything(&self, settings: &Settings, scratch: &Path) -> Result<Git> {
        let (theirs, ours) = (self.git_dir.join("index"), scratch.join("index"));
        if theirs.exists() {
            copy_index(&theirs, &ours)?;
        }
        let git = self.ignoring(settings, scratch)?.with("GIT_INDEX_FILE", ours);
        git.run(["add", "--all"]).bytes().map_err(|error| {
            refuse(
                format!("cannot read the working tree: {error}"),
                "mend or ignore that path; `wave run --base HEAD` needs no working tree",
            )
        })?;
        Ok(git)
    }

    fn ignoring(&self, settings: &Settings, scratch: &Path) -> Result<Git> {
        let excludes = scratch.join("excludes");
        fs_err::write(&excludes, &settings.excludes)?;
        // LFS must not download, since a step may have written the `.lfsconfig` that says from where.
        let git =
            self.git.configured("lfs.url", "file:///dev/null").configured("lfs.skipDownloadErrors", "true");
        Ok(git.configured("core.excludesFile", &excludes))
    }
}
