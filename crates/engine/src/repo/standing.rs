//! A git process that stays, and answers one request after another. Starting git costs more than most answers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::git::Git;

pub(super) struct Standing {
    git: Git,
    args: [&'static str; 2],
    /// Started when first needed, and again after a failure.
    process: Mutex<Option<(Child, Answers)>>,
}

pub(super) struct Answers(pub(super) BufReader<ChildStdout>);

impl Answers {
    pub(super) fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.0.read_line(&mut line)? > 0, "it ended");
        Ok(line.trim_end().into())
    }
}

impl Standing {
    pub(super) fn new(git: &Git, args: [&'static str; 2]) -> Self {
        Self { git: git.clone(), args, process: Mutex::default() }
    }

    /// `read` must take the whole answer.
    pub(super) fn ask<T>(&self, request: &str, read: impl FnOnce(&mut Answers) -> Result<T>) -> Result<T> {
        let mut kept = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut child, mut answers) = kept.take().map_or_else(|| self.start(), Ok)?;
        let sent = child.stdin.as_mut().context("it takes no input")?.write_all(request.as_bytes());
        match sent.map_err(anyhow::Error::from).and_then(|()| read(&mut answers)) {
            Ok(answer) => {
                *kept = Some((child, answers));
                Ok(answer)
            }
            Err(error) => {
                drop(answers);
                let complaint = child.wait_with_output()?.stderr;
                let complaint = String::from_utf8_lossy(complaint.trim_ascii_end());
                Err(error.context(format!("git {} failed: {complaint}", self.args[0])))
            }
        }
    }

    fn start(&self) -> Result<(Child, Answers)> {
        let mut child = self.git.run(self.args).converse()?;
        let answers = Answers(BufReader::new(child.stdout.take().context("git has no output")?));
        Ok((child, answers))
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        if let Ok(Some((child, _))) = self.process.get_mut() {
            // Waiting closes its stdin first.
            child.wait().ok();
        }
    }
}
