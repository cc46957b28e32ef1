//! Exit codes, and how an error reaches the user.

use serde_json::json;
use wavelock_core::event::Status;
use wavelock_engine::Refusal;
use wavelock_formats::{Diagnostics, Project};

use crate::terminal::note;

pub(crate) const HELP: &str = "\
Exit codes:
   0  done
   1  the run failed or was cancelled
   2  bad usage or invalid files; nothing ran
  32  the lane is locked by a live launch
  42  refused by the final reviewer or by a person
  43  waiting for a person";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
    Locked = 32,
    Rejected = 42,
    Waiting = 43,
}

impl From<Option<Status>> for Exit {
    fn from(status: Option<Status>) -> Self {
        match status {
            Some(Status::Completed) => Self::Done,
            Some(Status::Rejected) => Self::Rejected,
            Some(Status::Waiting) => Self::Waiting,
            Some(Status::Failed | Status::Cancelled) | None => Self::Failed,
        }
    }
}

/// Faults in a project's files, with the code by which a program can tell their kind.
pub(crate) fn about_files<'a>(
    faults: Diagnostics,
    project: &Project,
    pipelines: impl IntoIterator<Item = &'a String>,
) -> anyhow::Error {
    let error = anyhow::Error::new(faults);
    if !pipelines.into_iter().all(|pipeline| project.has_pipeline(pipeline)) {
        error.context("pipeline_not_found")
    } else if !project.check().is_empty() {
        error.context("manifest_invalid")
    } else {
        error
    }
}

pub(crate) fn report(error: &anyhow::Error, as_json: bool) -> Exit {
    // Whoever read our output, such as `head`, has all that they wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return Exit::Done;
    }
    let plainly = |message: &str, code: &str, hint: &str, exit| {
        let text = format!("error: {message}{}{hint}", if hint.is_empty() { "" } else { "\nhint: " });
        (text, json!({"error": message, "code": code, "suggestion": hint}), exit)
    };
    let message = format!("{error:#}");
    let (text, data, exit) = if let Some(found) = error.downcast_ref::<Diagnostics>() {
        let summary = format!("{} in the files", crate::terminal::count(found.len(), "error"));
        let (code, all) = (error.downcast_ref::<&str>().unwrap_or(&"validation_failed"), json!(found));
        let headline = if found.len() == 1 { all[0]["message"].clone() } else { json!(summary) };
        let data =
            json!({"error": headline, "code": code, "suggestion": all[0]["suggestion"], "diagnostics": all});
        (format!("{}\n\n{summary}", found.to_string().trim_end()), data, Exit::Invalid)
    } else if wavelock_engine::is_about_space(&message) {
        let hint = "a disk is full, and no finished work is lost: make room, then `wave resume` a run that had started, \
                    or else give the command again";
        plainly(&message, "disk_full", hint, Exit::Failed)
    } else if let Some(Refusal { message, hint, code }) = error.downcast_ref() {
        plainly(message, code, hint, Exit::Invalid)
    } else {
        plainly(&message, "internal_error", "", Exit::Failed)
    };
    note(if as_json { data.to_string() } else { text });
    exit
}
