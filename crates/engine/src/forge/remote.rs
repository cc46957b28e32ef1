//! Talks to the project's remote, with the user's own git and credentials. No ref of the user's is fetched into.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use wavelock_core::Commit;

use super::branch::pushes;
use super::clerk::Clerk;
use super::detect::Origin;
use super::wire::Answer;
use crate::Host;
use crate::repo::Repo;
use crate::repo::git::Git;
use crate::text::pattern;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub(super) struct Remote<'a> {
    git: Git,
    repo: Repo,
    name: String,
    is_unwanted: &'a AtomicBool,
}

pub(super) struct Refs {
    pub(super) tips: BTreeMap<String, Commit>,
    pub(super) default: Option<String>,
}

impl Refs {
    pub(super) fn branch(&self, name: &str) -> Option<&Commit> {
        self.tips.get(&format!("refs/heads/{name}"))
    }
}

impl<'a> Remote<'a> {
    pub(super) fn open(repo: &Repo, host: &Host, is_unwanted: &'a AtomicBool) -> Result<Self> {
        let name = Origin::of(repo)?.context("the repository has no remote")?.name;
        Ok(Self { git: in_background(repo, host), repo: repo.clone(), name, is_unwanted })
    }

    /// Git's complaint, if it had one.
    fn run(&self, args: &[&str], input: String) -> Result<Result<String>> {
        let started = Instant::now();
        let gives_up = || self.is_unwanted.load(Ordering::Relaxed) || started.elapsed() > TIMEOUT;
        let ended = self.git.run(args).unless(&input, &gives_up)?;
        Ok(ended.map_err(|complaint| anyhow!(without_logins(&format!("{complaint:#}")))))
    }

    pub(super) fn refs(&self) -> Result<Refs> {
        let listing = self.run(&["ls-remote", "--symref", "--", &self.name], String::new())??;
        let lines = || listing.lines().filter_map(|line| line.split_once('\t'));
        let head = lines()
            .find_map(|(target, name)| target.strip_prefix("ref: refs/heads/").filter(|_| name == "HEAD"));
        let tips =
            lines().filter(|(id, _)| !id.starts_with("ref:")).map(|(id, name)| (name.into(), id.into()));
        Ok(Refs { tips: tips.collect(), default: head.map(String::from) })
    }

    pub(super) fn fetch(&self, commits: &[Commit]) -> Result<()> {
        let quietly =
            ["--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
        let args = [&["fetch", "--stdin", "--refmap="], &quietly[..], &["--", &self.name]].concat();
        self.run(&args, commits.join("\n") + "\n")?.map(drop)
    }

    /// Whether one of the repository's own branches or tags holds a commit, as none does that of a fork's pull request.
    pub(super) fn holds(&self, refs: &Refs, commit: &Commit) -> Result<bool> {
        let is_own = |name: &str| name.starts_with("refs/heads/") || name.starts_with("refs/tags/");
        let tips: Vec<_> =
            refs.tips.iter().filter(|(name, _)| is_own(name)).map(|(_, tip)| tip.clone()).collect();
        if tips.contains(commit) {
            return Ok(true);
        }
        self.fetch(&tips)?;
        let others: String = tips.iter().map(|tip| format!("^{tip}\n")).collect();
        Ok(self.git.run(["rev-list", "-1", "--stdin", commit]).input(others).text()?.is_empty())
    }

    /// The inner error is a refusal. After the outer one, the commit may or may not have arrived.
    pub(super) fn push(&self, commit: &str, branch: &str) -> Result<Result<()>> {
        // Large files go first, so that no pointer arrives without its content.
        if self.repo.settings(&BTreeMap::new())?.lfs.is_some_and(|store| store.is_used()) {
            let args = ["-c", "lfs.allowIncompletePush=false", "lfs", "push", "--", &self.name, commit];
            if let Err(error) = self.run(&args, String::new()).and_then(|sent| sent) {
                return Ok(Err(anyhow!(
                    "nothing was pushed, because the LFS files could not be sent: {error:#}"
                )));
            }
        }
        let spec = format!("{commit}:refs/heads/{branch}");
        let args = ["push", "--no-follow-tags", "--no-recurse-submodules", "--", &self.name, &spec];
        Ok(self.run(&args, String::new())?.map(drop))
    }
}

/// The user's git, which asks nothing on the terminal: that would wait for ever.
pub(crate) fn in_background(repo: &Repo, host: &Host) -> Git {
    let askpass = host.env.get("SSH_ASKPASS").map_or("false", String::as_str);
    repo.git
        .with("GIT_TERMINAL_PROMPT", "0")
        .with("SSH_ASKPASS", askpass)
        .with("SSH_ASKPASS_REQUIRE", "force")
}

/// Git repeats the user name in an address, which is where people put their token.
pub(crate) fn without_logins(text: &str) -> String {
    pattern(r"://[^/\s]*@").replace_all(text, "://").into()
}

pub(crate) fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Clerk<'_> {
    /// In the form that git expects of a remote helper.
    pub(super) fn list(&mut self) -> Result<Answer> {
        let Refs { tips, default } = self.remote()?.refs()?;
        let head =
            default.filter(|_| tips.contains_key("HEAD")).map(|name| format!("@refs/heads/{name} HEAD\n"));
        let lines =
            tips.iter().filter(|(name, _)| *name != "HEAD").map(|(name, id)| format!("{id} {name}\n"));
        let listing: String = head.into_iter().chain(lines).collect();
        self.footing.fetched.extend(tips.into_values());
        self.footing.shared =
            pushes(&self.writes.contact.run()?).into_iter().map(|(_, _, work)| work.clone()).collect();
        Ok(Answer::of(listing))
    }

    /// A step with history reads the repository's objects in place. Any other is sent a pack.
    pub(super) fn fetch(&self, commits: &[Commit]) -> Result<Answer> {
        let mounts = &self.attempt.setting.mounts;
        let sees_all = mounts.iter().any(|mount| mount.source.is_root() && mount.only.is_none());
        // It would see what its mounts hide, or check out over the files that it is to edit.
        ensure!(
            mounts.is_empty() || sees_all && mounts.iter().all(|mount| !mount.writable),
            "this step's `workspace.mount` gives it no history, so it cannot fetch; work with the files that it has"
        );
        let is_offered = |commit: &Commit| {
            is_commit_id(commit) && (mounts.is_empty() || self.footing.fetched.contains(commit))
        };
        ensure!(
            !commits.is_empty() && commits.iter().all(is_offered),
            "fetch a branch, a tag or a pull request by its name"
        );
        self.remote()?.fetch(commits)?;
        let pack = (!mounts.is_empty())
            .then(|| self.workshop.plumbing.git.pack(&(commits.join("\n") + "\n"), false).bytes());
        Ok(Answer::of(pack.transpose()?.unwrap_or_default()))
    }
}
