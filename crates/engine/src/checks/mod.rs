//! The engine's own checks, made on what it captured and never on what an agent says.

mod bench;
mod changes;
mod citations;
mod claims;
mod commit_hook;
mod content;
mod coverage;
mod demo;
mod events;
mod findings;
mod marks;
mod parts;
mod review;
mod tests;
mod typescript;
mod validation;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::{Evidence, TestRules};
use wavelock_core::plan::{CheckKind, Runtime};
use wavelock_core::{AttemptKey, Commit, Node, StoredArtifact, Work};

pub(crate) use self::bench::{Bench, Stopped};
use self::changes::ChangeCheck;
use self::citations::CitationCheck;
use self::claims::ClaimsCheck;
use self::commit_hook::CommitHookCheck;
use self::content::ContentCheck;
use self::coverage::CoverageCheck;
use self::demo::DemoCheck;
use self::events::EventCheck;
use self::findings::FindingsCheck;
use self::review::ReviewCheck;
pub(crate) use self::review::verdict_in;
use self::tests::TestCheck;
pub(crate) use self::tests::{Preparation, prepare};
use self::typescript::TypeScriptCheck;
pub(crate) use self::validation::Aftercare;
use self::validation::ValidationCheck;
use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::hooks::Call;
use crate::workshop::Workshop;

/// A check as a value, with all that a worker needs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Check {
    at: AttemptKey,
    index: usize,
    kind: Kind,
    /// No model did the work, and only a model could meet this check.
    is_excused: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Kind {
    Content(ContentCheck),
    Changes(Box<ChangeCheck>),
    Events(EventCheck),
    TypeScript(Box<TypeScriptCheck>),
    Tests(Box<TestCheck>),
    Review(Box<ReviewCheck>),
    Claims(Box<ClaimsCheck>),
    Hook(Box<Call>),
    CommitHook(Box<CommitHookCheck>),
    Validation(Box<ValidationCheck>),
    Demo(Box<DemoCheck>),
    Findings(FindingsCheck),
    Citations(Box<CitationCheck>),
    Coverage(Box<CoverageCheck>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Judged {
    pub(crate) verdict: Verdict,
    pub(crate) evidence: Option<Evidence>,
}

impl From<Verdict> for Judged {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, evidence: None }
    }
}

impl Judged {
    pub(crate) fn passed(summary: String) -> Self {
        Self { verdict: Verdict::Passed, evidence: Some(Evidence::saying(summary)) }
    }

    pub(crate) fn waived(summary: String) -> Self {
        let evidence = Evidence { is_waived: true, ..Evidence::saying(summary) };
        Self { verdict: Verdict::Passed, evidence: Some(evidence) }
    }
}

impl Check {
    pub(crate) fn new(resolver: &Resolver, index: usize) -> Result<Self> {
        let node = resolver.node;
        let planned = &node.step.checks[index].kind;
        let kind = match planned {
            CheckKind::JsonSchema { .. }
            | CheckKind::NonEmptyFile { .. }
            | CheckKind::MarkdownSpec { .. } => Kind::Content(ContentCheck::new(resolver, planned)?),
            CheckKind::TestSuite { .. } | CheckKind::Mutation { .. } => {
                Kind::Tests(Box::new(TestCheck::new(resolver, index)?))
            }
            CheckKind::TestCount(rule) => Kind::Changes(Box::new(ChangeCheck::of_tests(node, rule)?)),
            CheckKind::SourceDiff(rule) => Kind::Changes(Box::new(ChangeCheck::of_sources(node, rule)?)),
            CheckKind::Events(wanted) => Kind::Events(EventCheck(wanted.clone())),
            CheckKind::TypeScript { files, timeout } => {
                Kind::TypeScript(Box::new(TypeScriptCheck::new(resolver, files, *timeout)?))
            }
            CheckKind::Claims(claims) => Kind::Claims(Box::new(ClaimsCheck::new(resolver, index, claims)?)),
            CheckKind::Review(review) => Kind::Review(Box::new(ReviewCheck::new(resolver, index, review)?)),
            CheckKind::Validation(wanted) => {
                Kind::Validation(Box::new(ValidationCheck::new(resolver, wanted)?))
            }
            CheckKind::Demo { demos, timeout } => {
                Kind::Demo(Box::new(DemoCheck::new(resolver, demos, *timeout)?))
            }
            CheckKind::Findings { artifact, report } => {
                Kind::Findings(FindingsCheck::new(resolver, artifact, report.clone())?)
            }
            CheckKind::Citations { artifact, timeout } => {
                Kind::Citations(Box::new(CitationCheck::new(resolver, artifact, *timeout)?))
            }
            CheckKind::Coverage(wanted) => Kind::Coverage(Box::new(CoverageCheck::new(resolver, wanted)?)),
            CheckKind::Hook(hook) => Kind::Hook(Box::new(Call::new(resolver, hook, "")?)),
            CheckKind::CommitHook(hook) => Kind::CommitHook(Box::new(CommitHookCheck::new(resolver, hook)?)),
        };
        let needs_model = matches!(
            planned,
            CheckKind::SourceDiff(_)
                | CheckKind::Events(_)
                | CheckKind::Demo { .. }
                | CheckKind::Findings { .. }
                | CheckKind::Coverage(_)
                | CheckKind::MarkdownSpec { .. }
                | CheckKind::TypeScript { .. }
                | CheckKind::TestSuite { rules: TestRules { phase: Some(_), .. }, .. }
        );
        let is_unscripted =
            node.executor().is_some_and(|executor| executor.runtime == Runtime::Local(Vec::new()));
        Ok(Self { at: node.at(), index, kind, is_excused: needs_model && is_unscripted })
    }

    /// A hook that asks a model, for a worker to call.
    pub(crate) fn of_hook(at: AttemptKey, call: Call) -> Self {
        Self { at, index: 0, kind: Kind::Hook(Box::new(call)), is_excused: false }
    }

    pub(crate) fn at(&self) -> &AttemptKey {
        &self.at
    }

    pub(crate) fn is_validation(&self) -> bool {
        matches!(self.kind, Kind::Validation(_))
    }

    pub(crate) fn run(&self, workshop: &Workshop, reporter: Reporter) -> Result<Judged> {
        let runs_tests = matches!(self.kind, Kind::Tests(_) | Kind::Demo(_));
        let bench =
            &Bench { runs_tests, ..Bench::for_check(workshop, reporter.clone(), &self.at, self.index) };
        let judged = match &self.kind {
            Kind::Content(check) => check.run(workshop),
            Kind::Changes(check) => check.run(workshop),
            Kind::Events(check) => check.run(workshop, &self.at),
            Kind::TypeScript(check) => check.run(bench),
            Kind::Tests(check) => check.run(bench),
            Kind::Validation(check) => check.run(bench),
            Kind::Demo(check) => check.run(bench),
            Kind::Citations(check) => check.run(bench),
            Kind::Findings(check) => check.run(workshop),
            Kind::Coverage(check) => check.run(workshop),
            Kind::CommitHook(check) => check.run(bench),
            Kind::Hook(call) => Ok(call.run(workshop, &reporter, &workshop.stop)),
            Kind::Claims(check) => check.run(workshop, reporter),
            Kind::Review(check) => check.run(workshop, reporter),
        };
        let mut judged = match judged {
            Err(error) if error.is::<Stopped>() => return Ok(Verdict::Stopped.into()),
            Ok(Judged { verdict: Verdict::Failed(reason), evidence }) if self.is_excused => {
                let reason = reason.lines().next().unwrap_or_default();
                let summary = format!("simulated, since no model did the work ({reason})");
                let evidence = Evidence { summary, is_waived: true, ..evidence.unwrap_or_default() };
                Judged { verdict: Verdict::Passed, evidence: Some(evidence) }
            }
            judged => judged?,
        };
        if let Some(evidence) = &mut judged.evidence {
            evidence.summary = workshop.broker.secrets.mask_text(&evidence.summary);
        }
        Ok(judged)
    }
}

fn work_of(node: &Node) -> Result<&Work> {
    Ok(&node.output.as_ref().context("there is no work to check")?.work)
}

fn own_artifact<'a>(resolver: &Resolver<'a>, name: &str) -> Result<&'a StoredArtifact> {
    let artifact = resolver.node.output.as_ref().and_then(|output| output.artifacts.get(name));
    artifact.with_context(|| format!("artifact `{name}` was not written"))
}

/// Where a step's work began. After it was sent back, all of it still counts.
fn start_of(node: &Node) -> Result<Commit> {
    let origin = &work_of(node)?.line.origin;
    let input = node.input.as_ref().filter(|input| node.visit == 1 && input.line.origin == *origin);
    Ok(node.mended_from.as_ref().or(input.map(|input| &input.commit)).unwrap_or(origin).clone())
}

/// What an agent must know to meet a check.
pub(crate) fn instructions(check: &CheckKind) -> Option<&'static str> {
    match check {
        CheckKind::Citations { .. } => Some(citations::INSTRUCTIONS),
        CheckKind::Findings { .. } => Some(findings::INSTRUCTIONS),
        _ => None,
    }
}
