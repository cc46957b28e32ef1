use anyhow::Result;
use askama::Template;
use serde::Serialize;
use wavelock_core::approval::{Answer, Leads, Question};
use wavelock_core::event::{Continuation, Start};
use wavelock_core::{Node, Work};
use wavelock_engine::{Dossier, refuse_as};

use super::Page;
use crate::Site;
use crate::artifact::Artifact;
use crate::attention::{Attention, EDITED_TEST};
use crate::diff::Diff;
use crate::routes::Asked;
use crate::story::Story;
use crate::words::{Dollars, Moment, State};

/// Those of the latest steps are shown. The others are on their steps' pages.
const MAX_ARTIFACTS: usize = 12;

/// Of the checks that passed, the latest are listed and the others folded away, so that the diff stays near.
const MAX_PASSES: usize = 6;

/// In characters. A gate's message may quote a whole request.
const MAX_HEADING: usize = 100;

#[derive(Serialize, Template)]
#[template(path = "gate.html")]
pub(crate) struct Gate {
    #[serde(flatten)]
    dossier: Dossier,
    start: Start,
    continuations: Vec<Continuation>,
    since: Option<Moment>,
    cost_usd: Dollars,
    attention: Attention,
    checks: Vec<Check>,
    artifacts: Vec<Artifact>,
    /// For each branch that an approval covers.
    changes: Vec<Change>,
    since_last_answer: Option<Since>,
}

#[derive(Serialize)]
struct Check {
    step: String,
    kind: &'static str,
    result: State,
    summary: String,
}

#[derive(Serialize)]
struct Change {
    branch: String,
    diff: Diff,
}

#[derive(Serialize)]
struct Since {
    answer: Answer,
    diff: Diff,
}

impl Page for Gate {
    const SECTION: &'static str = "inbox";

    fn new(site: &Site, asked: &Asked) -> Result<Self> {
        let (engine, id, mut incidents) = (&site.engine, &asked.run, Vec::new());
        let (history, story) = Story::read(&engine.journal()?, id, |_, entry| {
            incidents.extend(wavelock_views::incident(&entry.event))
        })?;
        let run = &history.run;
        let is_meant = |it: &Dossier| {
            it.question.takes_approval()
                && asked.step.as_ref().is_none_or(|step| it.at.key.to_string() == *step)
        };
        let dossier = engine.dossiers(run)?.into_iter().find(is_meant).ok_or_else(|| {
            refuse_as(
                "not_found",
                "nothing waits for an approval here",
                "it has been answered, or is not due yet",
            )
        })?;
        let covered = run.covered_by(&dossier.at.key, &dossier.question);
        let mut attention = Attention::new(&dossier.at.key, &dossier.question, &covered, incidents);

        let diff =
            |from: &str, work: &Work| Diff::new(engine, id, from, &work.commit, |file| attention.flag(file));
        let mut changes = Vec::new();
        for work in dossier.works() {
            changes.push(Change { branch: work.branch().into(), diff: diff(&work.line.origin, work)? });
        }
        changes.retain(|change| !change.diff.files.is_empty());
        let seen = story.seen.iter().rfind(|(work, _)| work.line == dossier.work.line);
        let since = |(work, answer): &(Work, Answer)| {
            anyhow::Ok(Since { answer: answer.clone(), diff: diff(&work.commit, &dossier.work)? })
        };
        let since_last_answer = seen.map(since).transpose()?;

        for file in changes.iter().flat_map(|change| &change.diff.files) {
            if file.flag.as_deref() == Some(EDITED_TEST) {
                attention.add(None, "warning", "lines were changed or removed in tests", file.path.clone());
            }
            if file.is_too_long || file.notes.iter().any(|note| note == "binary") {
                attention.add(None, "warning", "files that this page cannot show", file.path.clone());
            }
        }
        // A test that this run wrote is new in the whole change, however it was weakened after a person saw it.
        for file in since_last_answer.iter().flat_map(|since| &since.diff.files) {
            if file.flag.as_deref() == Some(EDITED_TEST) {
                attention.add(None, "warning", "tests were edited since you last looked", file.path.clone());
            }
        }
        let checks: Vec<_> = covered.iter().flat_map(|node| checks_of(node)).collect();
        if checks.is_empty() && !changes.is_empty() {
            attention.add(
                None,
                "warning",
                "no check has run",
                "Nothing has tested or reviewed this change.".into(),
            );
        }
        let stored =
            covered.iter().rev().flat_map(|node| node.artifacts().into_iter().map(move |it| (node, it)));
        let mut latest = None;
        let artifacts = stored.take(MAX_ARTIFACTS).map(|(node, (name, stored))| {
            let mut artifact = Artifact::new(engine, id, node.key.to_string(), name, stored);
            // The latest step's are what the gate asks about.
            artifact.is_open = changes.is_empty() || *latest.get_or_insert(&node.key) == &node.key;
            artifact
        });
        Ok(Self {
            start: run.start().clone(),
            continuations: run.continuations().into(),
            since: story.parked.get(&dossier.at.key).map(|(time, _)| Moment(*time)),
            cost_usd: run.usage().into(),
            artifacts: artifacts.collect(),
            dossier,
            attention,
            checks,
            changes,
            since_last_answer,
        })
    }

    fn title(&self) -> String {
        match &self.dossier.question {
            Question::Holds => "May the held changes be published?".into(),
            Question::Review { .. } => {
                format!("The review of {} did not pass. May the run go on?", self.dossier.at.key)
            }
            _ => self.message().0.into(),
        }
    }
}

impl Gate {
    /// The heading, which is the message's first question or line, and the rest.
    fn message(&self) -> (&str, &str) {
        let message = self.dossier.message.as_str();
        let ends = [message.find("? ").map(|place| place + 1), message.find('\n')];
        let (first, rest) = message.split_at(ends.into_iter().flatten().min().unwrap_or(message.len()));
        match first.chars().count() {
            1..=MAX_HEADING => (first.trim(), rest.trim()),
            _ => ("May the run go on?", message),
        }
    }

    /// Those that are folded away, and those that are listed.
    fn folded_checks(&self) -> (Vec<&Check>, Vec<&Check>) {
        let has_passed = |check: &&Check| check.result.0 == "passed";
        let mut excess = 0..self.checks.iter().filter(has_passed).count().saturating_sub(MAX_PASSES);
        self.checks.iter().partition(|check| has_passed(check) && excess.next().is_some())
    }
}

fn checks_of(node: &Node) -> impl Iterator<Item = Check> {
    node.check_results().map(|(kind, result, evidence)| Check {
        step: node.key.to_string(),
        kind,
        result: State(result.into()),
        summary: evidence.map(|evidence| evidence.summary.clone()).unwrap_or_default(),
    })
}
