//! The `.git` that a step sees. It is the step's own, and is thrown away afterwards.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::Work;
use wavelock_sandbox::{Access, Mount};

use super::lfs::Store;
use super::plumbing::{Plumbing, write_skeleton};
use super::tree::Edits;
use super::{Repo, Settings};

/// Where a step sees the real repository's objects, read-only.
const OBJECTS: &str = "/run/wave/objects";

/// LFS looks for large files beside the objects that a repository borrows.
const LARGE_FILES: &str = "/run/wave/lfs/objects";

const LFS_CONFIG: &str =
    "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n[lfs]\nskipDownloadErrors = true\n";

pub(crate) struct PrivateGit {
    repo: Repo,
    config: String,
    excludes: Vec<u8>,
    /// A `packed-refs` file with the branches that a step may want to compare with.
    refs: String,
    history: Vec<Mount>,
    lfs: Option<Store>,
}

impl PrivateGit {
    pub(crate) fn new(repo: &Repo, settings: &Settings, refs: String) -> Result<Self> {
        let (name, email) = (escaped(&settings.name), escaped(&settings.email));
        let config = format!(
            "[user]\nname = \"{name}\"\nemail = \"{email}\"\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
        );
        let borrowed = std::fs::read_to_string(repo.objects().join("info/alternates")).unwrap_or_default();
        let mut history = vec![Mount::bind(fs_err::canonicalize(repo.objects())?, OBJECTS, Access::ReadOnly)];
        for dir in borrowed.lines().map(PathBuf::from).filter(|dir| dir.is_absolute()) {
            history.extend(std::fs::canonicalize(&dir).map(|real| Mount::bind(real, dir, Access::ReadOnly)));
        }
        Ok(Self {
            repo: repo.clone(),
            config,
            excludes: settings.excludes.clone(),
            refs,
            history,
            lfs: settings.lfs.clone(),
        })
    }

    fn used_lfs(&self) -> Option<&Store> {
        self.lfs.as_ref().filter(|store| store.is_used())
    }

    /// Mounts that the history needs.
    pub(crate) fn history(&self) -> impl Iterator<Item = Mount> {
        let large = self.used_lfs().and_then(|store| store.0.join("objects").canonicalize().ok());
        self.history.iter().cloned().chain(large.map(|dir| Mount::bind(dir, LARGE_FILES, Access::ReadOnly)))
    }

    fn begin(&self, dir: &Path, work: &Work, plumbing: &Plumbing) -> Result<()> {
        let mut config = self.config.clone();
        // Many builds begin with `git submodule update --init`, which then has nothing to do.
        for (module, _) in plumbing.filled(&work.commit)? {
            config += &format!("[submodule \"{}\"]\nupdate = none\n", escaped(&module.name));
        }
        if self.used_lfs().is_some() {
            config += LFS_CONFIG;
            // LFS would put its own hook here, which uploads. That is for the engine to do.
            fs_err::create_dir_all(dir.join("hooks"))?;
            fs_err::write(dir.join("hooks/pre-push"), "#!/bin/sh\n")?;
            fs_err::set_permissions(dir.join("hooks/pre-push"), PermissionsExt::from_mode(0o755))?;
        }
        write_skeleton(dir, &self.repo, work.branch(), &config, &self.excludes)
    }

    /// A repository with `work` checked out as `index` describes it.
    pub(crate) fn create(&self, dir: &Path, work: &Work, index: &Path, plumbing: &Plumbing) -> Result<()> {
        self.begin(dir, work, plumbing)?;
        fs_err::write(dir.join("objects/info/alternates"), OBJECTS)?;
        fs_err::write(dir.join("packed-refs"), &self.refs)?;
        set_branch(dir, work)?;
        copy_index(index, &dir.join("index"))
    }

    /// A repository with no history, but for one commit that holds `files`, if there are any.
    pub(crate) fn create_without_history(
        &self,
        dir: &Path,
        work: &Work,
        files: &Edits,
        plumbing: &Plumbing,
    ) -> Result<()> {
        self.begin(dir, work, plumbing)?;
        if files.is_empty() {
            return Ok(());
        }
        let git = plumbing.git.with("GIT_INDEX_FILE", dir.join("index"));
        git.stage(files, &work.commit)?;
        let tree = git.run(["write-tree"]).text()?;
        let commit = git.run(["commit-tree", "-m", "Files as handed to this step", &tree]).text()?;
        fs_err::create_dir(dir.join("objects/pack"))?;
        let pack = fs_err::File::create(dir.join("files.pack"))?;
        git.pack(&format!("{commit}\n"), false).stdout(pack.into_file()).bytes()?;
        let pack = fs_err::File::open(dir.join("files.pack"))?.into_file();
        git.with("GIT_OBJECT_DIRECTORY", dir.join("objects"))
            .run(["index-pack", "--stdin"])
            .stdin(pack)
            .bytes()?;
        fs_err::remove_file(dir.join("files.pack"))?;
        set_branch(dir, &Work { commit, ..work.clone() })
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

fn set_branch(dir: &Path, work: &Work) -> Result<()> {
    let branch = dir.join("refs/heads").join(work.branch());
    fs_err::create_dir_all(branch.parent().unwrap_or(dir))?;
    Ok(fs_err::write(branch, format!("{}\n", work.commit))?)
}

/// Keeps the time too: git uses it to know which files it must read rather than trust.
pub(super) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let written = fs_err::metadata(from)?.modified()?;
    fs_err::copy(from, to)?;
    Ok(fs_err::File::open(to)?.into_file().set_modified(written)?)
}
