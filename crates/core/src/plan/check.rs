//! What the engine tests a step's work for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Agent, OnCheckFailure};
use crate::claims::Claims;
use crate::evidence::{Mutation, TestRules};
use crate::hook::Hook;
use crate::{Digest, Pattern, Policy, RelPath, Script, Template};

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
    /// Markdown that is read as a specification.
    MarkdownSpec {
        subject: Subject,
        schema: Option<Digest>,
    },
    TypeScript {
        files: Vec<Template>,
        timeout: Duration,
    },
    TestCount(TestCount),
    SourceDiff(SourceDiff),
    /// The step's log must have each of these.
    Events(Vec<Logged>),
    /// A hook that can refuse a step's work.
    Hook(Box<Hook>),
    /// The repository's `pre-commit` hook, on the run's whole change.
    CommitHook(CommitHook),
    /// On the deploy environment that the step has worked on. It is the step's first check.
    Validation(crate::mode::Validation),
    /// Commands in a JSON array, each of which must print what it promises.
    Demo {
        demos: Template,
        timeout: Duration,
    },
    /// Each finding in the artifact must quote the line that it names. `report` names an artifact to make of them.
    Findings {
        artifact: String,
        report: Option<String>,
    },
    /// The artifact's quotations and numbers are traced to their sources, and marked.
    Citations {
        artifact: String,
        timeout: Duration,
    },
    Coverage(Box<Coverage>),
}

/// Each of a list of names must be mentioned somewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub every: Listing,
    pub mentions: Mentions,
    /// A mention counts only at an earlier place in its list, so names that refer to each other form no cycle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ordered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mentions {
    /// In any of these.
    Lists(Vec<Listing>),
    /// As a whole word, in these of the files that the step changed.
    Changes { files: Pattern, exclude: Vec<Pattern> },
}

/// Names in a JSON artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub written: String,
    /// Absent for the step that is being checked.
    pub step: Option<String>,
    pub artifact: String,
    /// `*` in it stands for each element of an array.
    pub pointer: String,
}

/// A limit on how many test functions may go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestCount {
    pub files: Vec<Pattern>,
    /// A regular expression for the line that starts a test.
    pub test: String,
    pub max_deletions: usize,
    /// A revision to compare with, in place of the step's start.
    pub base: Option<String>,
    /// It was written as `test_count_baseline`.
    pub is_baseline: bool,
}

/// How many files a step must change, and what it must keep of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceDiff {
    pub min_files: usize,
    pub files: Pattern,
    pub exclude: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_append_only: bool,
    /// A file that holds this text may lose the lines that hold it. Any other change to it is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_mark: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub state: String,
    pub contains: String,
}

/// The directory of a repository's hooks, as it was when the run started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitHook {
    /// Absent if it is not among the project's files, as `.git/hooks` is not.
    pub dir: Option<RelPath>,
    /// By their path in that directory.
    pub files: BTreeMap<RelPath, Digest>,
    /// Where the hook leads, if it is a link.
    pub target: Option<String>,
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
            Self::TestSuite { rules, .. } if rules.is_quick => "quick_test_suite",
            Self::TestSuite { .. } => "test_suite",
            Self::Mutation { .. } => "mutation",
            Self::Review(_) => "review",
            Self::Claims(claims) => claims.name(),
            Self::MarkdownSpec { .. } => "markdown_spec",
            Self::TypeScript { .. } => "typescript_interface",
            Self::TestCount(count) if count.is_baseline => "test_count_baseline",
            Self::TestCount(_) => "test_diff",
            Self::SourceDiff(_) => "source_diff",
            Self::Events(_) => "event_contains",
            Self::Hook(_) => "hook",
            Self::Validation(_) => "validation",
            Self::Demo { .. } => "demo",
            Self::Findings { .. } => "findings",
            Self::Citations { .. } => "citations",
            Self::Coverage(_) => "coverage",
            Self::CommitHook(_) => "pre-commit",
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::JsonSchema { subject, .. }
            | Self::NonEmptyFile { subject }
            | Self::MarkdownSpec { subject, .. } => Some(subject),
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
