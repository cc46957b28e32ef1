//! What moves from step to step: commits, artifacts and, when an attempt fails, the reason.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::approval::Hold;
use crate::budget::Limit;
use crate::{Digest, RelPath, Violation};

/// A git commit's full id.
pub type Commit = String;

/// The files that flow between steps, by workspace path.
pub type Files = BTreeMap<RelPath, Digest>;

/// Adds a file, in place of any file or directory that stands in its way.
pub fn put_file(files: &mut Files, path: &RelPath, digest: &Digest) {
    let from_here = files.range(path..).map(|(other, _)| other);
    let below = from_here.take_while(|other| other.as_str().starts_with(path.as_str()));
    let above =
        path.as_str().match_indices('/').filter_map(|(slash, _)| RelPath::new(&path.as_str()[..slash]).ok());
    for in_the_way in
        below.filter(|other| other.below(path).is_some()).cloned().chain(above).collect::<Vec<_>>()
    {
        files.remove(&in_the_way);
    }
    files.insert(path.clone(), digest.clone());
}

/// A line of work that may become a result branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub name: String,
    /// Where it starts. Everything after this commit is the run's doing.
    pub origin: Commit,
    /// A step checked out a fetched commit, which then became the origin for all on this line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fetched: bool,
}

impl Line {
    pub fn new(name: impl Into<String>, origin: Commit) -> Self {
        Self { name: name.into(), origin, is_fetched: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub line: Line,
    pub commit: Commit,
    /// The branch that an agent created, which replaces the line's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed: Option<String>,
}

impl Work {
    pub fn at_origin(line: Line) -> Self {
        Self { commit: line.origin.clone(), line, renamed: None }
    }

    pub fn branch(&self) -> &str {
        self.renamed.as_deref().unwrap_or(&self.line.name)
    }

    pub fn has_changes(&self) -> bool {
        self.commit != self.line.origin
    }
}

/// What the engine captured from an attempt, less whatever broke the policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub work: Work,
    /// Only the files that this step wrote, not those it inherited.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: Files,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, StoredArtifact>,
    /// Other files that the step's checks read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub subjects: Files,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// The end of the final message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The whole final message, where a thread needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Digest>,
    /// All of the agent's own messages, where a check reads them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speech: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
}

impl Output {
    pub fn of(work: Work) -> Self {
        Self {
            work,
            files: Files::new(),
            artifacts: BTreeMap::new(),
            subjects: Files::new(),
            holds: Vec::new(),
            message: String::new(),
            answer: None,
            speech: None,
            links: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub kind: String,
    pub label: String,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredArtifact {
    pub digest: Digest,
    pub size: u64,
    pub kind: String,
    pub path: Option<RelPath>,
    /// False if the final message stood in for the file.
    pub written: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The agent or command failed, or the agent's stream did not end properly.
    Process,
    Timeout,
    Policy(Vec<Violation>),
    /// The step's check with this index.
    Check(usize),
    /// A check found a change that will be held. Telling the agent so does not use up an attempt.
    Doubt,
    /// Nor do a reviewer's findings.
    Review,
    /// A person sent the work back.
    SentBack,
    /// A route brought another step's failure here.
    Routed,
    /// A step that this one runs has failed.
    Inner,
    /// These files could not be merged.
    Conflict(Vec<String>),
    /// Something that another attempt cannot mend, such as a refused key or a missing program.
    Setup,
    /// The model's server takes no more calls for this long, or until someone pays. This uses up no attempt.
    RateLimited {
        wait_ms: Option<u64>,
    },
    /// Nor does reaching a limit that a person can raise.
    OverBudget(Limit),
    /// Nor does a fault of the machine's, such as a full disk.
    Machine,
    /// The run was stopped. This does not use up an attempt.
    Stopped,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }
}
