//! The engine's own checks, made on what it captured and never on what an agent says.

mod claims;
mod content;
mod review;
mod tests;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::plan::CheckKind;

use self::claims::ClaimsCheck;
use self::content::ContentCheck;
use self::review::ReviewCheck;
use self::tests::TestCheck;
pub(crate) use self::tests::{Preparation, prepare};
use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::workshop::Workshop;

/// A check as a value, with all that a worker needs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Check {
    Content(ContentCheck),
    Tests(Box<TestCheck>),
    Review(Box<ReviewCheck>),
    Claims(Box<ClaimsCheck>),
}

pub(crate) struct Judged {
    pub(crate) verdict: Verdict,
    pub(crate) evidence: Option<Evidence>,
}

impl From<Verdict> for Judged {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, evidence: None }
    }
}

impl Check {
    pub(crate) fn new(resolver: &Resolver, index: usize) -> Result<Self> {
        Ok(match &resolver.node.step.checks[index].kind {
            CheckKind::JsonSchema { subject, schema } => {
                Self::Content(ContentCheck::new(resolver, subject, Some(schema))?)
            }
            CheckKind::NonEmptyFile { subject } => Self::Content(ContentCheck::new(resolver, subject, None)?),
            CheckKind::TestSuite { .. } | CheckKind::Mutation { .. } => {
                Self::Tests(Box::new(TestCheck::new(resolver, index)?))
            }
            CheckKind::Claims(claims) => Self::Claims(Box::new(ClaimsCheck::new(resolver, index, claims)?)),
            CheckKind::Review(review) => Self::Review(Box::new(ReviewCheck::new(resolver, index, review)?)),
        })
    }

    pub(crate) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Judged> {
        match self {
            Self::Content(check) => check.run(workshop).map(Judged::from),
            Self::Tests(check) => check.run(workshop, reporter),
            Self::Claims(check) => check.run(workshop, reporter),
            Self::Review(check) => check.run(workshop, reporter),
        }
    }
}
