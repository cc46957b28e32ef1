//! Carries out runs. The terminal and the process's environment are left to the caller.

mod accounts;
mod approval;
mod attempt;
pub mod board;
mod broker;
mod cache;
mod carry;
mod checks;
mod clean;
mod contact;
pub mod context7;
mod continuation;
mod crew;
mod database;
mod decisions;
pub mod dependencies;
pub mod disk;
mod driver;
mod flow;
pub mod forge;
mod hooks;
mod instructions;
mod journal;
mod kit;
mod land;
mod lines;
mod mishap;
mod preflight;
mod records;
mod refusal;
mod registries;
pub mod remote;
mod repair;
mod repo;
pub mod rerun;
mod runtimes;
mod scratch;
mod services;
pub mod shell;
mod spending;
pub mod stage;
mod start;
mod text;
mod threads;
pub mod trace;
mod uncommitted;
mod untrusted;
pub mod waves;
mod workshop;

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wavelock_core::Digest;
use wavelock_core::secrets::Secrets;
use wavelock_formats::UserConfig;
pub use wavelock_sandbox::Level;

pub use crate::accounts::available_accounts;
pub use crate::approval::Dossier;
pub use crate::broker::hook;
pub use crate::carry::Carry;
pub use crate::decisions::Wish;
pub use crate::driver::Driver;
use crate::journal::RunLock;
pub use crate::journal::{Entry, History, Journal, RunFiles};
pub use crate::land::Landing;
pub use crate::mishap::is_about_space;
pub use crate::preflight::{AppArmorProfile, Probe};
pub use crate::records::{Enrolment, JournalCheck, Reason, Verification};
pub use crate::refusal::{Refusal, refuse, refuse_as};
pub use crate::repair::repair_branch;
use crate::repo::Repo;
pub use crate::repo::git_version;
pub use crate::runtimes::{TESTED, Tested};
pub use crate::spending::limits_on;
pub use crate::start::Request;

/// What the engine knows of the machine and the user.
#[derive(Clone)]
pub struct Host {
    pub env: BTreeMap<String, String>,
    /// A program that calls `wavelock_sandbox::launcher::run_if_asked`.
    pub launcher: PathBuf,
    /// Where workspaces are kept. It may be deleted between runs.
    pub cache: PathBuf,
    /// The same program by its real path, for steps to run as their hook.
    pub program: PathBuf,
    /// Where the user's spending and decisions are kept.
    pub state: PathBuf,
    /// Only a flag or the user's own configuration can make it weaker than the default.
    pub sandbox: Level,
    pub config: UserConfig,
    pub config_file: PathBuf,
    /// Absent if nobody is there to answer.
    pub ask: Option<Ask>,
    /// Reaches Temporal, or says that this build cannot.
    pub connect: remote::Connect,
}

/// Puts a question to the user, and returns the one of these answers that they give.
pub type Ask = fn(question: &str, answers: &[&str]) -> Option<String>;

impl Host {
    /// Every secret of the user's that we know of, and the well-known shapes.
    pub fn secrets(&self) -> Secrets {
        Secrets::new(Secrets::in_environment(&self.env).into_iter().chain(accounts::credential_values(self)))
    }

    fn home(&self) -> PathBuf {
        self.env.get("HOME").map_or_else(|| "/nonexistent".into(), PathBuf::from)
    }
}

/// Wavelock, in one checkout of one repository.
pub struct Engine {
    host: Host,
    repo: Repo,
}

impl Engine {
    pub fn open(dir: &Path, host: Host) -> Result<Self> {
        Ok(Self { repo: Repo::discover(dir, &host.env)?, host })
    }

    /// The top of the checkout.
    pub fn root(&self) -> &Path {
        &self.repo.root
    }

    pub fn journal(&self) -> Result<Journal> {
        Journal::open(&private_dir(self.state_dir())?, self.notary())
    }

    pub fn files(&self, run: &str) -> RunFiles {
        RunFiles::new(self.state_dir().join("runs").join(run))
    }

    /// Whether some process is driving the run.
    pub fn is_live(&self, run: &str) -> bool {
        RunLock::is_held(self.files(run).dir())
    }

    /// Runs a git command that only reads, and returns what it prints.
    pub fn read_git(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.repo.git.run(args).bytes()
    }

    fn state_dir(&self) -> PathBuf {
        self.repo.common_dir.join("wave")
    }

    /// The repository's name in the user's own directories.
    fn project_id(&self) -> String {
        Digest::of(self.repo.common_dir.as_os_str().as_encoded_bytes()).as_str()[..16].into()
    }

    fn scratch_dir(&self, run: &str) -> Result<PathBuf> {
        Ok(self.cache_dir()?.join("scratch").join(run))
    }
}

/// Transcripts and workspaces are for their owner alone.
fn private_dir(dir: PathBuf) -> Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&dir)
        .with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}
