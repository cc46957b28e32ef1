//! Reads what an agent committed. Its `.git` is treated as data: git is never pointed at it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavelock_core::Commit;

use super::Repo;
use super::git::Git;
use super::plumbing::Plumbing;
use super::tree::{Entry, read_diff};
use crate::untrusted::Untrusted;

/// Where the agent left `HEAD`.
pub(crate) struct Head {
    pub(crate) branch: Option<String>,
    pub(crate) commit: Commit,
}

pub(crate) fn read_head(git_dir: &Untrusted) -> Option<Head> {
    let text = |path: &str| String::from_utf8(git_dir.read(Path::new(path)).ok()??).ok();
    let head = text("HEAD")?;
    let branch = head.trim().strip_prefix("ref: refs/heads/");
    let commit = match branch {
        None => head.clone(),
        Some(branch) => text(&format!("refs/heads/{branch}")).or_else(|| {
            let name = format!(" refs/heads/{branch}");
            text("packed-refs")?.lines().find_map(|line| line.strip_suffix(&name)).map(String::from)
        })?,
    };
    let commit = commit.trim();
    let is_id = matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| Head { branch: branch.map(String::from), commit: commit.into() })
}

/// An agent's commits, verified but held apart from the repository until they have been judged.
pub(crate) struct Quarantine {
    /// Sees these commits as well as the repository's.
    pub(crate) git: Git,
    pack: PathBuf,
    /// The `.git` that they were made in, once the agent has ended.
    pub(crate) git_dir: Option<Untrusted>,
}

impl Quarantine {
    /// Takes the commits after `from` up to `tip`, once the agent has ended.
    pub(crate) fn of_repository(
        git_dir: &Untrusted,
        staging: &Path,
        (from, tip): (&str, &str),
        repo: &Repo,
        plumbing: &Plumbing,
    ) -> Result<Self> {
        for (path, _) in git_dir.files_under(Path::new("objects"))? {
            let is_pack = path.extension().is_some_and(|ending| ending == "pack" || ending == "idx");
            let is_loose = path.parent().and_then(Path::file_name).is_some_and(|dir| dir.len() == 2);
            if (is_pack || is_loose) && path.components().count() == 3 {
                let target = staging.join(&path);
                fs_err::create_dir_all(target.parent().unwrap_or(staging))?;
                fs_err::copy(git_dir.root().join(&path), target)?;
            }
        }
        let (claimed, pack) =
            (beside(repo, plumbing, &staging.join("objects"))?, staging.join("incoming.pack"));
        claimed
            .pack(&format!("{tip}\n^{from}\n"), true)
            .stdout(fs_err::File::create(&pack)?.into_file())
            .bytes()?;
        Ok(Self { git_dir: Some(Untrusted::new(git_dir.root())), ..Self::verify(pack, repo, plumbing)? })
    }

    pub(crate) fn of_pack(content: &[u8], staging: &Path, repo: &Repo, plumbing: &Plumbing) -> Result<Self> {
        let pack = staging.join("incoming.pack");
        fs_err::write(&pack, content)?;
        Self::verify(pack, repo, plumbing)
    }

    /// Passing through a pack names each object by its content, whatever its file claimed to be.
    fn verify(pack: PathBuf, repo: &Repo, plumbing: &Plumbing) -> Result<Self> {
        let git = beside(repo, plumbing, &pack.with_file_name("verified"))?;
        unpack(&git, &pack)?;
        Ok(Self { git, pack, git_dir: None })
    }

    /// Every edit that any commit after `from` makes. Fails unless they form one straight line.
    pub(crate) fn edits(&self, from: &str, tip: &str) -> Result<Vec<(PathBuf, Option<Entry>)>> {
        let history =
            self.git.run(["rev-list", "--reverse", "--parents", tip, &format!("^{from}")]).text()?;
        let mut previous = from;
        for line in history.lines() {
            let (commit, parents) = line.split_once(' ').unwrap_or_default();
            if parents != previous {
                break;
            }
            previous = commit;
        }
        ensure!(
            previous == tip,
            "they must build on {from:.12} in one line, with no merge; rebase them onto it"
        );
        let diffs = self.git.run(["diff-tree", "--stdin", "--no-commit-id", "-r", "-z", "--no-renames"]);
        read_diff(diffs.input(history + "\n"))
    }

    pub(crate) fn admit(&self, plumbing: &Plumbing) -> Result<()> {
        unpack(&plumbing.git, &self.pack)
    }
}

/// A git that keeps its objects in `dir`, and sees the repository's too.
fn beside(repo: &Repo, plumbing: &Plumbing, dir: &Path) -> Result<Git> {
    fs_err::create_dir_all(dir.join("info"))?;
    fs_err::write(dir.join("info/alternates"), repo.objects().as_os_str().as_encoded_bytes())?;
    Ok(plumbing.git.with("GIT_OBJECT_DIRECTORY", dir))
}

fn unpack(git: &Git, pack: &Path) -> Result<()> {
    git.run(["unpack-objects", "-q", "--strict"])
        .stdin(fs_err::File::open(pack)?.into_file())
        .bytes()
        .map(drop)
}
