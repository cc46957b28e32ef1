//! What a record says.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::approval::{Approval, HoldKind};
use wavelock_core::budget::{Amount, Unit};
use wavelock_core::event::Verdict;
use wavelock_core::plan::{CheckKind, Executor};
use wavelock_core::secrets::Secrets;
use wavelock_core::{Digest, Node, Run, Work};

use super::change::{Change, tree_hash};
use super::document::{Document, Signed};
use super::record::{FORMAT, OPEN, subject_at};
use super::seal::{date, subject};
use crate::journal::History;
use crate::repo::git::Git;

/// All but the fields that say where the record lies and who signs it. `tip` is the work as it is published.
pub(super) fn compose(
    git: &Git,
    history: &History,
    work: &Work,
    tip: &str,
    change: &Change,
    secrets: &Secrets,
) -> Result<Document> {
    let (run, start) = (&history.run, history.run.start());
    let mut record = Document::quoting(&start.input);
    let notes = run.notes().iter().map(|note| secrets.mask_text(&format!("{}: {}", note.by, note.text)));
    let carried =
        run.steps().filter_map(|node| Some(format!("{} from run {}", node.key, node.carried_from.as_ref()?)));
    record
        .add_all("note", notes)
        .add("requester", &start.requester)
        .add("date", date(history.started))
        .add("run", &start.run)
        .add("pipeline", &start.pipeline)
        .add("plan", &start.plan)
        .add("simulated", start.simulated)
        .add_all("left-out", &run.plan().left_out)
        .add_all("carried", carried)
        .add_all("agent", run.steps().flat_map(agents))
        .add_all("called", run.steps().filter_map(called).map(|text| secrets.mask_text(&text)))
        .add("sandbox", &start.sandbox)
        .add_all("worker", run.steps().flat_map(workers));
    let of_steps = run.steps().flat_map(checks).chain(run.held().flat_map(holds));
    for (key, text) in of_steps {
        record.add(key, secrets.mask_text(&text));
    }
    let has_suite = run
        .steps()
        .flat_map(|node| &node.step.checks)
        .any(|check| matches!(check.kind, CheckKind::TestSuite { .. }));
    record.add_all(
        "untested",
        (has_suite && !run.was_tested(&work.commit))
            .then_some("no full test_suite passed on the last commit"),
    );
    record.add_all("unreviewed", unreviewed(git, run, change)?);
    record.add_all("approval", run.approvals().map(approval));
    record.add_all("unapproved", unapproved(git, run, work, change)?);

    let ((events, hash), origin) = (history.head(), &work.line.origin);
    record
        .add("cost", Amount { unit: Unit::Microdollars, value: run.usage().microdollars })
        .add("journal", format!("{events} {hash}"))
        .add_all("file", change.0.keys())
        .add("commits", git.run(["rev-list", "--count", &format!("{origin}..{tip}")]).text()?)
        .add("fingerprint", change.fingerprint());
    if start.uncommitted() != Some(origin) {
        record.add("before", tree_hash(git, origin)?).add("after", tree_hash(git, &work.commit)?);
    }
    let seals = run.approvals().filter_map(|approval| approval.witness.seal.as_ref());
    record.add_all("seal", seals.map(Digest::of)).add("format", FORMAT);
    Ok(record)
}

/// The files that no reviewer has passed as they are. None if no reviewer passed anything.
fn unreviewed(git: &Git, run: &Run, change: &Change) -> Result<BTreeSet<String>> {
    let is_reviewed = |node: &&Node| {
        let mut results = node.step.checks.iter().zip(&node.verdicts);
        results
            .any(|(check, verdict)| matches!((&check.kind, verdict), (CheckKind::Review(_), Verdict::Passed)))
    };
    let mut unseen: Option<BTreeSet<_>> = None;
    for work in run.steps().filter(is_reviewed).filter_map(Node::work) {
        let unlike = Change::between(git, &work.line.origin, &work.commit)?.unlike(change);
        unseen = Some(unseen.map_or(unlike.clone(), |unseen| &unseen & &unlike));
    }
    Ok(unseen.unwrap_or_default())
}

fn model(executor: &Executor) -> String {
    format!("{}, {}", executor.runtime.name(), executor.model.as_deref().unwrap_or("default model"))
}

/// The agent that was planned, if a rework took its place, and the one that worked last.
fn agents(node: &Node) -> impl Iterator<Item = String> {
    // Git makes a merge's first attempt.
    let has_worked = node.attempt > u32::from(node.is_merge());
    let planned = node
        .planned
        .agent()
        .filter(|_| node.planned.id != node.step.id || node.planned.action != node.step.action);
    let planned = planned.and_then(|agent| Some((agent, agent.executors.first()?)));
    let both = planned.into_iter().chain(node.step.agent().zip(node.executor())).filter(move |_| has_worked);
    both.map(|(agent, executor)| format!("{}: {} on {}", node.key, agent.persona, model(executor)))
}

/// The models that the broker saw answer the step's agent and its reviewers.
fn called(node: &Node) -> Option<String> {
    let models = Vec::from_iter(node.models.iter().map(String::as_str)).join(", ");
    (!models.is_empty()).then(|| format!("{}: {}", node.key, crate::text::head(&models, 500)))
}

fn workers(node: &Node) -> impl Iterator<Item = String> {
    node.workers.iter().map(|worker| format!("{}: {}, sandbox {}", node.key, worker.name, worker.sandbox))
}

fn checks(node: &Node) -> impl Iterator<Item = (&'static str, String)> {
    let results = node.step.checks.iter().zip(&node.verdicts).zip(node.check_results());
    results.map(|((check, verdict), (_, result, evidence))| {
        let outcome = match verdict {
            Verdict::Passed | Verdict::Failed(_) => result,
            Verdict::Doubtful(_) => "passed with a hold",
            Verdict::Refused(_) => "refused",
            Verdict::Undecided(_) | Verdict::Postponed(_) | Verdict::Stopped => "gave no verdict",
        };
        let (key, name) = match &check.kind {
            CheckKind::Review(review) => {
                let models: Vec<_> = review.agent.executors.iter().map(model).collect();
                ("review", format!("{} ({})", review.agent.persona, models.join(" or ")))
            }
            CheckKind::TestSuite { rules, .. } if rules.may_rewrite_tests => {
                ("check", "test_suite (free to rewrite tests)".into())
            }
            kind => ("check", kind.name().into()),
        };
        let evidence = evidence.map(|found| format!(": {}", found.summary));
        (key, format!("{}: {name} {outcome}{}", node.key, evidence.unwrap_or_default()))
    })
}

fn holds(node: &Node) -> impl Iterator<Item = (&'static str, String)> {
    // What a step that did not complete left on hold is in no result.
    let shipped = if node.is_completed() { &node.holds[..] } else { &node.holds[..node.released] };
    shipped.iter().enumerate().map(|(index, hold)| {
        let state = if index < node.released { "released" } else { OPEN };
        let key = if hold.kind == HoldKind::Exception { "exception" } else { "hold" };
        (key, format!("{state}, {}: {}: {}", node.key, hold.kind.title(), hold.details.join("; ")))
    })
}

fn approval(Approval { at, question, witness, .. }: &Approval) -> String {
    let what = subject_at(subject(question), &at.key.to_string());
    if witness.automatic { format!("automatic, {what}") } else { format!("{what} by {}", witness.by) }
}

/// The files that are not as they were when a person last approved. None if no person was asked.
fn unapproved(git: &Git, run: &Run, work: &Work, change: &Change) -> Result<BTreeSet<String>> {
    let seals = run.approvals().filter_map(|approval| Signed::parse_all(approval.witness.seal.as_ref()?));
    if seals
        .flatten()
        .any(|seal| seal.document.all("branch").any(|shown| shown == change.fingerprint().as_str()))
    {
        return Ok(BTreeSet::new());
    }
    let by_people = run.approvals().filter(|approval| !approval.witness.automatic);
    let on_lines =
        by_people.filter_map(|approval| Some((&run.node(&approval.at.key)?.work()?.line, approval)));
    let last = on_lines.max_by_key(|(line, approval)| (approval.commit == work.commit, **line == work.line));
    let Some((line, last)) = last else { return Ok(BTreeSet::new()) };
    Ok(Change::between(git, &line.origin, &last.commit)?.unlike(change))
}

impl crate::Engine {
    /// The same, for the result that lands. Work is meant to follow the gate before a deploy.
    pub fn unapproved(&self, run: &Run) -> Result<BTreeSet<String>> {
        let git = &self.repo.git;
        let Some(work) = run.results().last().filter(|_| run.was_reviewed()) else {
            return Ok(BTreeSet::new());
        };
        unapproved(git, run, work, &Change::between(git, &work.line.origin, &work.commit)?)
    }
}
