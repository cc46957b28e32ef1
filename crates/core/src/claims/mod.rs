//! What an agent must state, and what must bear its statements out.

mod closure;
mod evaluation;
mod markers;
mod report;
#[cfg(test)]
mod tests;
mod work;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::closure::{DIMENSIONS, SECURITY_SECTIONS};
pub use self::evaluation::{Benchmark, Evaluation, Measure, Target};
pub use self::markers::{Marker, Markers};
pub use self::work::{Component, ExitContract, SCALES, Undertaking};
use crate::RelPath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claims {
    Design {
        report: RelPath,
    },
    Work(Undertaking),
    Evaluation(Evaluation),
    Security {
        report: RelPath,
    },
    Integration {
        /// They are quoted in a refusal, and need not exist.
        notes: Vec<RelPath>,
    },
    Documentation {
        matrix: RelPath,
        /// The level that the matrix must show for each component.
        levels: BTreeMap<String, String>,
    },
    FinalReview {
        report: RelPath,
    },
}

/// What the engine saw of one visit to a step.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The agent's own messages.
    pub speech: String,
    /// Each of [`Claims::paths`].
    pub files: BTreeMap<RelPath, File>,
    /// The agent changed no file.
    pub is_idle: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    pub before: Option<String>,
    pub after: Option<String>,
    /// The agent wrote it, if only with what it held.
    pub is_written: bool,
}

#[derive(Debug, PartialEq)]
pub struct Objection {
    pub consequence: Consequence,
    pub code: String,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consequence {
    /// The agent has not done its own job.
    Retry,
    /// The agent did its job, which was to find fault with others' work.
    Refusal,
    Hold,
}

/// A pass gives one line for the record.
pub type Ruling = Result<String, Objection>;

impl Claims {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Design { .. } => "design",
            Self::Work(_) => "exit_contract",
            Self::Evaluation(_) => "cont_eval",
            Self::Security { .. } => "security",
            Self::Integration { .. } => "integration",
            Self::Documentation { .. } => "documentation",
            Self::FinalReview { .. } => "cont_qa",
        }
    }

    /// The files that a ruling reads.
    pub fn paths(&self) -> Vec<&RelPath> {
        match self {
            Self::Work(work) => work.deliverables.iter().chain(&work.proof_artifacts).collect(),
            Self::Documentation { matrix, levels } => Vec::from_iter((!levels.is_empty()).then_some(matrix)),
            Self::Integration { notes } => notes.iter().collect(),
            Self::Design { report }
            | Self::Evaluation(Evaluation { report, .. })
            | Self::Security { report }
            | Self::FinalReview { report } => vec![report],
        }
    }

    pub fn judge(&self, facts: &Facts) -> Ruling {
        let markers = &Markers::read(&facts.speech);
        work::infrastructure(markers)?;
        match self {
            Self::Design { report } => closure::design(report, markers, facts),
            Self::Work(work) => work.judge(markers, facts),
            Self::Evaluation(evaluation) => evaluation.judge(markers, facts),
            Self::Security { report } => closure::security(report, markers, facts),
            Self::Integration { .. } => closure::integration(markers),
            Self::Documentation { matrix, levels } => closure::documentation(matrix, levels, markers, facts),
            Self::FinalReview { report } => closure::final_review(report, markers, facts),
        }
    }
}

impl Facts {
    fn content(&self, path: &RelPath) -> Option<&str> {
        self.files.get(path)?.after.as_deref()
    }
}

impl Objection {
    fn new(code: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { consequence: Consequence::Retry, code: code.into(), detail: detail.into() }
    }

    fn refusal(code: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { consequence: Consequence::Refusal, ..Self::new(code, detail) }
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.detail)
    }
}

fn require(holds: bool, code: &str, detail: impl fmt::Display) -> Result<(), Objection> {
    if holds { Ok(()) } else { Err(Objection::new(code, detail.to_string())) }
}
