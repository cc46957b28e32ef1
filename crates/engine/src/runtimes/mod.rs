//! One small adapter for each kind of process: how to start it, and how to read what it prints.

mod claude;
mod local;
mod plain;

use wavelock_core::event::{Activity, Usage};
use wavelock_core::plan::Runtime;
use wavelock_sandbox::Mount;

pub(crate) use self::claude::PROGRAM as CLAUDE;
use crate::attempt::{Attempt, Job};

/// Where a step finds the files that we make for it.
const KIT: &str = "/run/wave";

pub(crate) struct Invocation {
    pub(crate) command: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) files: Vec<Mount>,
    pub(crate) stdin: String,
    pub(crate) uses_model: bool,
    pub(crate) reader: Box<dyn Reader>,
}

/// Turns a process's stdout into what the engine needs.
pub(crate) trait Reader {
    fn feed(&mut self, bytes: &[u8], report: &mut dyn FnMut(Activity));

    fn finish(self: Box<Self>, report: &mut dyn FnMut(Activity)) -> Conclusion;
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Conclusion {
    /// The final message; absent if it was too long to keep.
    pub(crate) message: Option<Vec<u8>>,
    /// Set if the process reported an error, or its output ended too soon.
    pub(crate) error: Option<String>,
    pub(crate) usage: Usage,
}

pub(crate) fn invocation(attempt: &Attempt) -> Invocation {
    match &attempt.job {
        Job::Command { code } => shell(code),
        Job::Agent(brief) => match &brief.runtime {
            Runtime::Claude => claude::invocation(brief, &attempt.policy),
            Runtime::Local(scenes) => local::invocation(brief, scenes, attempt.at.attempt),
        },
    }
}

/// Runs shell code. Its stdout is its final message.
pub(crate) fn shell(code: &str) -> Invocation {
    // From a file, because an argument may not exceed 128 KiB.
    let script = format!("{KIT}/script");
    Invocation {
        files: vec![Mount::file(&script, code)],
        command: vec!["sh".into(), script],
        env: Vec::new(),
        stdin: String::new(),
        uses_model: false,
        reader: Box::new(plain::PlainReader::default()),
    }
}
