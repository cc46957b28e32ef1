//! What the engine tests a step's work for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Agent, OnCheckFailure};
use crate::claims::Claims;
use crate::evidence::{Mutation, TestRules};
use crate::{Digest, Policy, RelPath, Script, Template};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    pub on_failure: OnCheckFailure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    JsonSchema {
        subject: Subject,
        schema: Digest,
    },
    NonEmptyFile {
        subject: Subject,
    },
    /// Run on the captured commit, in a fresh workspace that holds the whole project.
    TestSuite {
        script: Script,
        dir: RelPath,
        timeout: Duration,
        rules: TestRules,
    },
    /// On the files that the run has changed.
    Mutation {
        mutation: Mutation,
        timeout: Duration,
    },
    Review(Box<Review>),
    /// On what the agent said, beside what it did.
    Claims(Box<Claims>),
}

/// Another persona's judgement of a step's work. Nothing that it changes is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Its prompt is the criteria, and may be empty.
    pub agent: Agent,
    /// Tools, network and limits. It may write nothing.
    pub policy: Policy,
    pub timeout: Duration,
}

impl CheckKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::JsonSchema { .. } => "json_schema",
            Self::NonEmptyFile { .. } => "non_empty_file",
            Self::TestSuite { .. } => "test_suite",
            Self::Mutation { .. } => "mutation",
            Self::Review(_) => "review",
            Self::Claims(claims) => claims.name(),
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::JsonSchema { subject, .. } | Self::NonEmptyFile { subject } => Some(subject),
            _ => None,
        }
    }
}

/// What a check reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One of the step's own artifacts, by name.
    Artifact(String),
    /// A file in the workspace that is not a declared artifact.
    File(Template),
}
