//! A server that speaks on stdin and stdout. It runs unconfined, as it would for the user.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wavelock_core::{Digest, RelPath};

use super::link::{Link, MAX_MESSAGE_BYTES, Outgoing};
use crate::repo::git::fields;
use crate::scratch::Scratch;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

/// Ends its process group when its stdin closes, which happens however the engine ends.
const WARDEN: &str = "trap '' TERM; echo; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

/// How much of what a server printed explains its end.
const LAST_LINES: usize = 10;

/// Where servers work: not the step's files, which it could turn into code, nor the user's checkout.
pub(super) struct Copy {
    root: PathBuf,
    _scratch: Scratch,
}

impl Copy {
    /// The starting commit, with links to the checkout's ignored files, such as installed packages.
    pub(super) fn of_start(workshop: &Workshop) -> Result<Self> {
        let scratch = Scratch::new_in(workshop.scratch.path())?;
        let root = scratch.path().join("project");
        fs_err::create_dir(&root)?;
        let git = workshop.plumbing.git.in_tree(&root).with("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(["read-tree", "--reset", "-u", &workshop.origin]).bytes()?;
        let files = Untrusted::new(&root);
        let ignored =
            workshop.repo.git.run(["ls-files", "-zoi", "--exclude-standard", "--directory"]).bytes()?;
        for path in fields(&ignored).map(|path| Path::new(OsStr::from_bytes(path)).components().as_path()) {
            let link = root.join(path);
            if path.parent().and_then(|dir| files.find(dir)).is_some() && link.symlink_metadata().is_err() {
                fs_err::os::unix::fs::symlink(workshop.repo.root.join(path), link)?;
            }
        }
        Ok(Self { root, _scratch: scratch })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }
}

/// A run may start from an earlier run's work, whose files the user has not agreed to.
pub(super) fn require_unchanged(name: &str, dir: &Path, files: &BTreeMap<RelPath, Digest>) -> Result<()> {
    for (path, digest) in files {
        ensure!(
            fs_err::read(dir.join(path)).is_ok_and(|content| Digest::of(content) == *digest),
            "the MCP server `{name}` runs `{path}`, which differs between your checkout and the commit that the run started from"
        );
    }
    Ok(())
}

pub(super) struct Program {
    warden: Option<Child>,
    server: Child,
}

impl Program {
    pub(super) fn start(
        name: &str,
        command: &[String],
        env: &BTreeMap<String, String>,
        dir: &Path,
        link: &Arc<Link>,
        mut outgoing: Outgoing,
    ) -> Result<Self> {
        let piped = |program: &Path, group: u32| {
            let mut command = Command::new(program);
            command.env_clear().process_group(group as i32);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            command
        };
        let mut warden = piped(Path::new("/bin/sh"), 0).args(["-c", WARDEN]).spawn()?;
        warden.stdout.take().context("no pipe")?.read_exact(&mut [0])?;
        let program = if command[0].contains('/') { dir.join(&command[0]) } else { (&command[0]).into() };
        let mut server = piped(&program, warden.id())
            .args(&command[1..])
            .envs(env)
            .envs([("PWD", dir), ("CLAUDE_PROJECT_DIR", dir)])
            .current_dir(dir)
            .spawn()
            .with_context(|| format!("cannot start `{}` for the MCP server `{name}`", command[0]))?;
        let pipes = server.stdin.take().zip(server.stdout.take()).zip(server.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.context("no pipes")?;

        thread::spawn(move || {
            while outgoing
                .blocking_recv()
                .is_some_and(|it| stdin.write_all(format!("{it}\n").as_bytes()).is_ok())
            {}
        });
        let (sender, last_words) = mpsc::channel();
        thread::spawn(move || {
            let mut kept = Vec::new();
            for line in lines(stderr) {
                kept.drain(..kept.len().saturating_sub(LAST_LINES));
                kept.push(String::from_utf8_lossy(&line).into_owned());
            }
            sender.send(kept.concat())
        });
        let link = link.clone();
        thread::spawn(move || {
            lines(stdout).for_each(|line| link.receive(&line));
            let said = last_words.recv_timeout(Duration::from_secs(2)).unwrap_or_default();
            link.close(format!("its program has ended\n{said}").trim_end());
        });
        Ok(Self { warden: Some(warden), server })
    }
}

/// They end at one that is over the limit.
fn lines(pipe: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut reader = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = reader.by_ref().take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).ok()?;
        (1..MAX_MESSAGE_BYTES).contains(&length).then_some(line)
    })
}

impl Drop for Program {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let warden = self.warden.take().map(|mut warden| thread::spawn(move || warden.wait()));
        while self.server.try_wait().is_ok_and(|ended| ended.is_none()) {
            if warden.as_ref().is_none_or(|warden| warden.is_finished()) {
                // It has left the group.
                self.server.kill().ok();
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}
