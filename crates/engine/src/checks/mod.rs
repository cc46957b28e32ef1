//! The engine's own checks, made on what it captured and never on what an agent says.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::plan::{CheckKind, Subject};
use wavelock_core::{AttemptKey, Cause, Digest, RelPath};

use crate::attempt::{Chamber, Process, Resolver, Setting};
use crate::broker::{Reporter, Session};
use crate::runtimes;
use crate::workshop::Workshop;

/// A check as a value, with all that a worker needs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Check {
    /// Without a schema, the content only has to be there.
    Content {
        name: String,
        content: Option<Digest>,
        schema: Option<String>,
    },
    Command {
        at: AttemptKey,
        index: usize,
        setting: Box<Setting>,
        code: String,
        dir: RelPath,
    },
}

impl Check {
    pub(crate) fn new(resolver: &Resolver, index: usize) -> Result<Self> {
        let output = resolver.node.output.as_ref().context("there is no work to check")?;
        let (subject, schema) = match &resolver.node.step.checks[index].kind {
            CheckKind::TestSuite { script, dir, timeout } => {
                let mut setting = Box::new(Setting::new(resolver, output.work.clone(), *timeout)?);
                setting.env = resolver.variables(script)?;
                // No flowing file is committed, so code that needed a stray one would pass here and nowhere else.
                let outputs = resolver.run.steps().flat_map(|node| &node.output);
                let declared =
                    outputs.flat_map(|output| output.artifacts.values()).flat_map(|artifact| &artifact.path);
                let known: BTreeSet<_> =
                    declared.chain(resolver.node.step.inputs.iter().flat_map(|input| &input.paths)).collect();
                setting.files.retain(|path, _| known.contains(path) || script.code.contains(path.as_str()));
                return Ok(Self::Command {
                    at: resolver.node.at(),
                    index,
                    setting,
                    code: script.code.clone(),
                    dir: dir.clone(),
                });
            }
            CheckKind::JsonSchema { subject, schema } => {
                (subject, Some(resolver.run.plan().texts[schema].clone()))
            }
            CheckKind::NonEmptyFile { subject } => (subject, None),
        };
        let (name, content) = match subject {
            Subject::Artifact(name) => {
                let artifact = output.artifacts.get(name);
                let name =
                    match artifact.and_then(|artifact| Some((artifact.path.as_ref()?, artifact.written))) {
                        Some((path, true)) => format!("`{path}`"),
                        Some((path, false)) => {
                            format!("the final message, taken because `{path}` was not written,")
                        }
                        None => format!("artifact `{name}`"),
                    };
                (name, artifact.map(|artifact| artifact.digest.clone()))
            }
            Subject::File(path) => {
                let path = resolver.path(path)?;
                (format!("`{path}`"), output.subjects.get(&path).cloned())
            }
        };
        Ok(Self::Content { name, content, schema })
    }

    pub(crate) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Verdict> {
        match self {
            Self::Content { name, content: None, .. } => {
                Ok(Verdict::Failed(format!("{name} was not written")))
            }
            Self::Content { name, content: Some(digest), schema } => {
                let content = workshop.files.read(digest)?;
                Ok(match schema.as_ref().map(|schema| wavelock_formats::schema::validate(schema, &content)) {
                    Some(Err(faults)) => {
                        Verdict::Failed(format!("{name} does not fit its schema:\n{}", faults.join("\n")))
                    }
                    None if content.is_empty() => Verdict::Failed(format!("{name} is empty")),
                    _ => Verdict::Passed,
                })
            }
            Self::Command { at, index, setting, code, dir } => {
                let chamber = Chamber::open(workshop, setting)?;
                let log = workshop.files.attempt_dir(at).join(format!("check{}.", index + 1));
                let session =
                    &Arc::new(Session::new(workshop.broker.clone(), setting.network.clone(), reporter));
                let process = Process { workshop, setting, session, dir, log: &log, stall_timeout: None };
                let finished = process.run(&chamber, runtimes::shell(code))?;
                Ok(match finished.failure {
                    None => Verdict::Passed,
                    Some(failure) if failure.cause == Cause::Stopped => Verdict::Stopped,
                    Some(failure) => Verdict::Failed(format!("`{}` {}", code.trim(), failure.message)),
                })
            }
        }
    }
}
