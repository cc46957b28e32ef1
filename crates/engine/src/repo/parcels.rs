//! Sends and fetches parcels through the git remote that a coordinator shares with its workers.
//!
//! A parcel is a commit whose tree holds files, and whose parents are the commits that go with them. Parcels
//! are kept apart from the repository's objects, which every step can read.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use wavelock_core::Commit;
use wavelock_sandbox::Stop;

use super::Repo;
use super::git::Git;
use super::objects::Objects;
use super::tree::{Edits, Entry};
use crate::forge::{in_background, without_logins};
use crate::refusal::refuse;

/// No other will do: uncommitted work and transcripts pass through it, and `origin` may be public.
pub(crate) const REMOTE: &str = "wave-workers";

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// For how long a transfer that fails is tried again.
pub(crate) struct Persistence<'a>(Duration, &'a Stop);

impl<'a> Persistence<'a> {
    pub(crate) fn brief(stop: &'a Stop) -> Self {
        Self(Duration::from_secs(20), stop)
    }

    /// For work that has been paid for.
    pub(crate) fn long(stop: &'a Stop) -> Self {
        Self(Duration::from_secs(60 * 60), stop)
    }

    pub(crate) fn insist<T>(&self, transfer: impl Fn() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            match transfer() {
                Err(_) if started.elapsed() < self.0 && !self.1.is_raised() => {
                    std::thread::sleep(Duration::from_secs(2))
                }
                result => return result,
            }
        }
    }
}

/// A larger pack is kept whole.
const MAX_UNPACKED_BYTES: u64 = 1 << 20;

pub(crate) struct Parcels {
    /// Sees the parcels as well as the repository's objects.
    pub(crate) git: Git,
    repo: Repo,
    objects: Objects,
    /// Where a run's refs are on the remote.
    prefix: String,
}

impl Repo {
    /// The last part of the shared remote's address, by which workers and coordinators find each other.
    pub(crate) fn pool(&self) -> Result<String> {
        if self.common_dir.join("shallow").exists() {
            return Err(refuse(
                "workers and their coordinator need the whole history, and this clone is shallow",
                "run `git fetch --unshallow`",
            ));
        }
        let url = self.git.run(["config", &format!("remote.{REMOTE}.url")]).answer()?.ok_or_else(|| {
            refuse(
                format!("there is no git remote `{REMOTE}` to share with the workers"),
                format!("`git remote add {REMOTE} URL` on each machine; it gets uncommitted work and transcripts, so keep it private"),
            )
        })?;
        let url = url.to_lowercase();
        let name = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        Ok(name.rsplit(['/', ':']).next().unwrap_or(name).into())
    }
}

impl Parcels {
    pub(crate) fn open(repo: &Repo, host: &crate::Host, dir: &Path, run: &str) -> Result<Self> {
        fs_err::create_dir_all(dir.join("info"))?;
        fs_err::write(dir.join("info/alternates"), repo.objects().as_os_str().as_encoded_bytes())?;
        let git =
            in_background(repo, host).with("GIT_OBJECT_DIRECTORY", dir).configured("core.fsync", "none");
        let mut objects = Objects::new(&git, repo);
        objects.dir = dir.into();
        Ok(Self { git, repo: repo.clone(), objects, prefix: format!("refs/{REMOTE}/{run}") })
    }

    /// A parcel that holds all of `base`, and these files and commits too.
    pub(crate) fn wrap(
        &self,
        base: Option<&str>,
        files: impl IntoIterator<Item = Result<(PathBuf, Vec<u8>)>>,
        commits: &[Commit],
    ) -> Result<Commit> {
        let earlier = base
            .map_or_else(|| self.objects.batch(|batch| batch.write("tree", b"")), |base| Ok(base.into()))?;
        self.objects.batch(|batch| {
            let mut edits = Edits::new();
            for file in files {
                let (path, content) = file?;
                edits.insert(path, Some(Entry { mode: "100644".into(), id: batch.write("blob", &content)? }));
            }

            let tree = batch.edit(&earlier, &edits)?;
            let parents = base.into_iter().chain(commits.iter().map(String::as_str));
            let parents: String = parents.map(|parent| format!("parent {parent}\n")).collect();
            let sender =
                format!("Wavelock <wavelock@localhost> {} +0000", jiff::Timestamp::now().as_second());
            let commit = format!("tree {tree}\n{parents}author {sender}\ncommitter {sender}\n\nParcel\n");
            batch.write("commit", commit.as_bytes())
        })
    }

    /// Pushes each object under a name.
    pub(crate) fn send<'a>(&self, named: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        self.push(named.into_iter().map(|(name, id)| format!("+{id}:{}/{name}", self.prefix))).map(drop)
    }

    fn push(&self, more: impl IntoIterator<Item = String>) -> Result<String> {
        let plainly =
            ["push", "--quiet", "--no-follow-tags", "--no-signed", "--no-recurse-submodules", REMOTE];
        self.talk(&plainly.map(String::from).into_iter().chain(more).collect::<Vec<_>>())
    }

    /// `known` is a parcel that is here already.
    pub(crate) fn fetch(&self, ids: &[Commit], known: Option<&str>) -> Result<()> {
        let plainly = ["fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--refmap="];
        let plainly =
            plainly.into_iter().chain(["--no-recurse-submodules", "--no-auto-gc"]).map(String::from);
        let tips = known.into_iter().chain(["refs/*"]).map(|tip| format!("--negotiation-tip={tip}"));
        let wanted = ["--", REMOTE].map(String::from).into_iter().chain(ids.iter().cloned());
        self.talk(&plainly.chain(tips).chain(wanted).collect::<Vec<_>>()).map(drop)
    }

    /// What has been sent under a name.
    pub(crate) fn find(&self, name: &str) -> Result<Option<Commit>> {
        let found = self.talk(&["ls-remote".into(), REMOTE.into(), format!("{}/{name}", self.prefix)])?;
        Ok(found.split_whitespace().next().map(String::from))
    }

    pub(crate) fn remove_all(&self) -> Result<()> {
        let spec = format!("refs/{REMOTE}-nothing/*:{}/*", self.prefix);
        self.talk(&["push", "--quiet", "--prune", "--no-follow-tags", REMOTE, &spec].map(String::from))
            .map(drop)
    }

    pub(crate) fn read(&self, parcel: &str, path: &str) -> Result<Vec<u8>> {
        let found = self.git.read_files(&[format!("{parcel}:{path}")])?.pop().flatten();
        found.with_context(|| format!("a parcel lacks `{path}`"))
    }

    /// Takes objects into the repository as they are, with all that they need.
    pub(crate) fn import(&self, ids: &[Commit], known: &str) -> Result<()> {
        let mut revisions = String::new();
        for id in ids {
            if self.repo.git.object(id).is_err() {
                self.git.object(id).map(drop).or_else(|_| self.fetch(std::slice::from_ref(id), None))?;
                revisions += &format!("{id}\n");
            }
        }
        if revisions.is_empty() {
            return Ok(());
        }
        revisions.extend(self.repo.git.commit_of(known)?.map(|known| format!("^{known}\n")));
        let pack = tempfile::NamedTempFile::new_in(&self.objects.dir)?;
        self.git.pack(&revisions, true).stdout(pack.reopen()?).bytes()?;
        let is_small = pack.as_file().metadata()?.len() <= MAX_UNPACKED_BYTES;
        let store = if is_small { ["unpack-objects", "-q"] } else { ["index-pack", "--stdin"] };
        self.repo.git.run(store).stdin(pack.reopen()?).bytes().map(drop)
    }

    fn talk(&self, args: &[String]) -> Result<String> {
        let started = Instant::now();
        let ended = self.git.run(args).unless("", &|| started.elapsed() > TIMEOUT)?;
        ended.map_err(|complaint| anyhow!("on `{REMOTE}`, {}", without_logins(&format!("{complaint:#}"))))
    }
}
