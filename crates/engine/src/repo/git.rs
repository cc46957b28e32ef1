//! Runs the `git` program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::reading::Reader;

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
    /// Shared by the copies that see the same objects.
    pub(super) reader: Arc<Reader>,
}

impl Git {
    pub(crate) fn new(program: PathBuf, dir: &Path, env: Vec<(OsString, OsString)>) -> Self {
        Self {
            program,
            dir: dir.into(),
            env,
            settings: SETTINGS.map(String::from).into(),
            reader: Arc::default(),
        }
    }

    pub(crate) fn configured(&self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.settings.push(format!("{key}={}", value.as_ref().display()));
        git
    }

    pub(crate) fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.push((name.into(), value.as_ref().into()));
        if !name.starts_with("GIT_AUTHOR_") && !name.starts_with("GIT_COMMITTER_") {
            git.reader = Arc::default();
        }
        git
    }

    /// In whichever repository holds `dir`.
    pub(super) fn moved(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), reader: Arc::default(), ..self.clone() }
    }

    /// The same repository, with other files as its working tree.
    pub(crate) fn in_tree(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self.with("GIT_WORK_TREE", ".") }
    }

    pub(crate) fn run<Arg: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = Arg>) -> Call {
        let mut command = Command::new(&self.program);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        // In a group of its own, Ctrl-C does not cut it short: the engine decides when to stop.
        wavelock_sandbox::start_in(&mut command, &self.dir)
            .env_clear()
            .envs(self.env.iter().cloned())
            .process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Call { command, input: None }
    }

    /// Writes a pack of what these revisions name, one a line.
    pub(crate) fn pack(&self, revisions: &str, omits_borrowed: bool) -> Call {
        let args = ["pack-objects", "-q", "--revs", "--stdout"].into_iter();
        self.run(args.chain(omits_borrowed.then_some("--local"))).input(revisions)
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

    /// Starts it with stdin and stdout left to the caller.
    pub(super) fn converse(mut self, stderr: File) -> Result<Child> {
        self.command.stdin(Stdio::piped()).stderr(stderr).spawn().context("cannot run git")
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
        Err(self.failure(&output.stderr))
    }

    /// For a call that may wait on the network. The inner error is git's own; the outer, that it was ended.
    pub(crate) fn unless(mut self, input: &str, gives_up: &dyn Fn() -> bool) -> Result<Result<String>> {
        // Files, because `ssh` may outlive git and would hold a pipe open.
        let files = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
        files[0].write_all_at(input.as_bytes(), 0)?;
        self.command.stdin(files[0].try_clone()?).stdout(files[1].try_clone()?).stderr(files[2].try_clone()?);
        let mut child = self.command.spawn().context("cannot run git")?;
        while child.try_wait()?.is_none() {
            if gives_up() {
                child.kill()?;
                child.wait()?;
                return Err(self.failure(b"it was stopped before it had finished"));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let read = |mut file: &File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
        };
        Ok(if child.wait()?.success() {
            Ok(trimmed(&read(&files[1])?))
        } else {
            Err(self.failure(&read(&files[2])?))
        })
    }

    pub(super) fn failure(&self, complaint: &[u8]) -> anyhow::Error {
        let mut words = self.command.get_args().map(OsStr::to_string_lossy);
        let name = words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default();
        // Git often says only that it cannot write.
        let ours = self.command.get_envs().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_"));
        let mut places =
            ours.filter_map(|(_, value)| value.map(Path::new)).chain(self.command.get_current_dir());
        let full = places.find(|place| place.is_absolute() && crate::mishap::is_full(place));
        let note = full.map(|place| format!(" (the disk is full at {})", place.display()));
        anyhow!("git {name} failed: {}{}", trimmed(complaint), note.unwrap_or_default())
    }
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').into()
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}
