//! A git process that stays, and answers one request after another. Starting git costs more than most answers.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, ChildStdout};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::git::Git;

/// Started when first needed, and again after a failure.
#[derive(Default)]
pub(super) struct Standing(Mutex<Option<Talk>>);

pub(super) struct Talk {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// A file, because nobody would empty a pipe.
    complaints: File,
}

impl Talk {
    fn start(git: &Git, command: &str) -> Result<Self> {
        let complaints = tempfile::tempfile()?;
        let mut child = git.run(command.split(' ')).converse(complaints.try_clone()?)?;
        Ok(Self {
            answers: BufReader::new(child.stdout.take().context("git has no output")?),
            child,
            complaints,
        })
    }

    pub(super) fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        ensure!(self.answers.read_until(b'\n', &mut line)? > 0, "it ended");
        Ok(String::from_utf8_lossy(line.trim_ascii_end()).into())
    }

    /// So many bytes, and the end of the line after them.
    pub(super) fn bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.answers.read_exact(&mut bytes)?;
        self.line().map(|_| bytes)
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        // With its stdin closed, and nothing left to print, it ends.
        self.child.stdin = None;
        std::io::copy(&mut self.answers, &mut std::io::sink()).and_then(|_| self.child.wait()).ok();
    }
}

impl Standing {
    /// `git` and `command` must be alike each time, and `read` must take the whole answer.
    pub(super) fn ask<T>(
        &self,
        git: &Git,
        command: &str,
        request: &str,
        read: impl FnOnce(&mut Talk) -> Result<T>,
    ) -> Result<T> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut talk = kept.take().map_or_else(|| Talk::start(git, command), Ok)?;
        let sent = talk.child.stdin.as_mut().context("it takes no input")?.write_all(request.as_bytes());
        let answer = sent.map_err(anyhow::Error::from).and_then(|()| read(&mut talk)).with_context(|| {
            let said = talk.complaints.rewind().and_then(|()| std::io::read_to_string(&talk.complaints));
            git.run(command.split(' ')).failure(said.unwrap_or_default().as_bytes())
        })?;
        *kept = Some(talk);
        Ok(answer)
    }
}
