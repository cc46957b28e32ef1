//! Runs the `git` program.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow};

/// No call of ours starts a hook, a monitor or a collection, and what we store survives a power cut.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "core.fsync=committed",
    "commit.gpgSign=false",
];

#[derive(Clone)]
pub(crate) struct Git {
    /// Absolute, so that no working directory can supply another.
    pub(crate) program: PathBuf,
    pub(crate) dir: PathBuf,
    env: Vec<(OsString, OsString)>,
    settings: Vec<String>,
}

impl Git {
    pub(crate) fn new(program: PathBuf, dir: &Path, env: Vec<(OsString, OsString)>) -> Self {
        Self { program, dir: dir.into(), env, settings: SETTINGS.map(String::from).into() }
    }

    pub(crate) fn configured(&self, key: &str, path: &Path) -> Self {
        let mut git = self.clone();
        git.settings.push(format!("{key}={}", path.display()));
        git
    }

    pub(crate) fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.push((name.into(), value.as_ref().into()));
        git
    }

    /// The same repository, with other files as its working tree.
    pub(crate) fn in_tree(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.with("GIT_WORK_TREE", dir) }
    }

    pub(crate) fn run<Arg: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = Arg>) -> Call {
        let mut command = Command::new(&self.program);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        // In a group of its own, Ctrl-C does not cut it short: the engine decides when to stop.
        command.current_dir(&self.dir).env_clear().envs(self.env.iter().cloned()).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Call { command, input: None }
    }

    /// The commit that a revision names, if it names one.
    pub(crate) fn commit_of(&self, revision: &str) -> Result<Option<String>> {
        self.run(["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .answer()
    }

    pub(crate) fn is_ancestor(&self, ancestor: &str, commit: &str) -> Result<bool> {
        Ok(self.run(["merge-base", "--is-ancestor", ancestor, commit]).answer()?.is_some())
    }
}

pub(crate) struct Call {
    command: Command,
    input: Option<Vec<u8>>,
}

impl Call {
    pub(crate) fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        Self { input: Some(input.into()), ..self }
    }

    pub(crate) fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    pub(crate) fn stdout(mut self, target: impl Into<Stdio>) -> Self {
        self.command.stdout(target);
        self
    }

    pub(crate) fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.finish(&[0])?.stdout)
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(trimmed(&self.bytes()?))
    }

    /// For commands that say "no" by exiting with 1.
    pub(crate) fn answer(self) -> Result<Option<String>> {
        let output = self.finish(&[0, 1])?;
        Ok(output.status.success().then(|| trimmed(&output.stdout)))
    }

    pub(crate) fn finish(mut self, expected_codes: &[i32]) -> Result<Output> {
        let mut child = self.command.spawn().context("cannot run git")?;
        let output = std::thread::scope(|scope| {
            if let Some((mut pipe, input)) = child.stdin.take().zip(self.input.take()) {
                // If git stops reading, its exit code says why.
                scope.spawn(move || pipe.write_all(&input).ok());
            }
            child.wait_with_output()
        })?;
        if output.status.code().is_some_and(|code| expected_codes.contains(&code)) {
            return Ok(output);
        }
        let mut words = self.command.get_args().map(OsStr::to_string_lossy);
        let name = words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default();
        Err(anyhow!("git {name} failed: {}", trimmed(&output.stderr)))
    }
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').into()
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}
