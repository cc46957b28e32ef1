//! Feeds a bundle's events through the state machine, and says where it would have gone another way.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use wavelock_core::claims::{Claims, Consequence, Facts};
use wavelock_core::event::{Event, Status, Verdict};
use wavelock_core::plan::{CheckKind, Plan};
use wavelock_core::{AttemptKey, Cause, Digest, Failure, Run};

use super::bundle::{Bundle, CHAIN, EVENTS, OUTCOME, PLAN, Stamp};
use super::outcome;
use crate::checks::Check;
use crate::journal::RunFiles;
use crate::text::head;

#[derive(Default, Serialize)]
pub struct Replay {
    pub run_id: String,
    pub events: usize,
    /// The last event's hash.
    pub journal: String,
    /// How many events the state machine chose again.
    pub decisions: usize,
    /// How often each kind of check was made again.
    pub recomputed: std::collections::BTreeMap<String, usize>,
    /// And how often its verdict was only taken from the record.
    pub from_record: std::collections::BTreeMap<String, usize>,
    /// Their hashes cannot be checked.
    pub redacted_events: usize,
    pub status: Value,
    pub quality: Value,
    pub differences: Vec<String>,
}

/// A run before its first event, and its events.
pub(super) struct Recording {
    pub run: Run,
    pub events: Vec<(Stamp, Event)>,
}

pub(super) fn parse(plan: &str, events: &str, chain: &str) -> Result<Recording> {
    let plan: Plan = serde_json::from_str(plan).with_context(|| format!("cannot read {PLAN}"))?;
    ensure!(events.lines().count() == chain.lines().count(), "{EVENTS} and {CHAIN} differ in length");
    let read = |(seq, (stamp, body))| {
        let both = serde_json::from_str(stamp).and_then(|stamp| Ok((stamp, serde_json::from_str(body)?)));
        both.with_context(|| format!("cannot read event {seq}"))
    };
    let events: Vec<(Stamp, Event)> =
        (1..).zip(chain.lines().zip(events.lines())).map(read).collect::<Result<_>>()?;
    let Some((_, Event::RunStarted(start))) = events.first() else { bail!("the first event starts no run") };
    Ok(Recording { run: Run::new(Arc::new(plan), start.clone()), events })
}

/// An error means that `dir` is no bundle that this release can read.
pub fn replay(dir: &Path) -> Result<Replay> {
    let bundle = Bundle::open(dir)?;
    let mut replay = Replay {
        run_id: bundle.manifest.run.clone(),
        redacted_events: bundle.manifest.redacted_events.len(),
        differences: bundle.faults.clone(),
        ..Replay::default()
    };
    // The state machine trusts its journal, and an edited one may name a step or a check that is not there.
    let ended = catch_unwind(AssertUnwindSafe(|| replay.play(&bundle)))
        .unwrap_or_else(|_| Err(anyhow!("the events do not fit the plan")));
    replay.differences.extend(ended.err().map(|error| format!("the replay could not finish: {error:#}")));
    Ok(replay)
}

impl Replay {
    fn play(&mut self, bundle: &Bundle) -> Result<()> {
        let (plan, bodies) = (bundle.text(PLAN)?, bundle.text(EVENTS)?);
        let record = parse(&plan, &bodies, &bundle.text(CHAIN)?)?;
        let mut run = record.run.clone();
        self.run_id.clone_from(&run.start().run);
        if Digest::of(&plan) != run.start().plan && !bundle.manifest.redacted_files.contains(PLAN) {
            self.differences.push(format!("{PLAN} is not the plan that the run started with"));
        }
        // A check that was made twice on one attempt kept only its last inputs.
        let mut last_starts = HashMap::new();
        for (seq, (_, event)) in (1..).zip(&record.events) {
            if let Event::CheckStarted { at, index, .. } = event {
                last_starts.insert((at, *index), seq);
            }
        }
        let mut is_cancelled = false;
        for (seq, ((stamp, event), body)) in (1..).zip(record.events.iter().zip(bodies.lines())) {
            if !stamp.fits(&self.journal, seq, body) && !bundle.manifest.redacted_events.contains(&seq) {
                self.differences.push(format!("event {seq} does not match its hash"));
            }
            (self.events, self.journal) = (seq, stamp.hash.clone());
            is_cancelled |= *event == Event::CancelRequested;
            if let Some(must) = is_decided(event, is_cancelled) {
                self.decide_again(&run, seq, event, must);
            }
            if let Event::CheckEnded { at, index, kind, verdict, evidence } = event {
                let was_judged = !evidence.as_ref().is_some_and(|found| found.is_waived)
                    && !matches!(verdict, Verdict::Failed(why) if why.starts_with("it could not run"))
                    && last_starts.get(&(at, *index)).is_some_and(|last| *last < seq);
                let again = was_judged.then(|| check_again(bundle, &run, at, *index)).flatten();
                self.compare_verdicts(seq, at, kind, verdict, again);
            }
            run.apply(event);
        }
        let found = outcome::of(&record);
        let stored =
            serde_json::from_str(&bundle.text(OUTCOME)?).with_context(|| format!("cannot read {OUTCOME}"))?;
        compare(OUTCOME, &stored, &found, &mut self.differences);
        (self.status, self.quality) = (found["status"].clone(), found["quality"].clone());
        Ok(())
    }

    fn decide_again(&mut self, run: &Run, seq: usize, event: &Event, must: bool) {
        let decided = run.decide();
        if decided.as_ref() == Some(event) {
            self.decisions += 1;
        } else if must {
            let [recorded, decided] = [json!(event), json!(decided)];
            let name = |event: &Value| match (event["type"].as_str(), event["at"]["step"].as_str()) {
                (Some(kind), Some(step)) => format!("{kind} of {step}"),
                (kind, _) => kind.unwrap_or("nothing").into(),
            };
            let place = format!("event {seq} ({})", name(&recorded));
            let before = self.differences.len();
            if name(&recorded) == name(&decided) {
                compare(&place, &recorded, &decided, &mut self.differences);
            }
            if self.differences.len() == before {
                self.differences.push(format!("{place}: the state machine decides on {}", name(&decided)));
            }
        }
    }

    fn compare_verdicts(
        &mut self,
        seq: usize,
        at: &AttemptKey,
        kind: &str,
        recorded: &Verdict,
        again: Option<&'static str>,
    ) {
        let Some(recorded) = outcome::word(recorded) else { return };
        let tally = if again.is_some() { &mut self.recomputed } else { &mut self.from_record };
        *tally.entry(kind.into()).or_default() += 1;
        if let Some(again) = again.filter(|again| *again != recorded) {
            let place = format!("event {seq} (check {kind} of {})", at.key);
            self.differences.push(format!("{place}: recorded {recorded}, recomputed {again}"));
        }
    }
}

/// Nothing for what comes from outside the state machine, and false for what may.
/// There is no wildcard, so that a new event does not compile until it is placed here.
#[deny(clippy::wildcard_enum_match_arm)]
fn is_decided(event: &Event, is_cancelled: bool) -> Option<bool> {
    match event {
        // `wave cancel` ends a run that nobody drives.
        Event::RunEnded { status } => Some(*status != Status::Cancelled || !is_cancelled),
        Event::PublishFailed { .. } => Some(false),
        Event::Answered { witness, .. } => witness.automatic.then_some(true),
        Event::AttemptEnded { failure, .. } => {
            matches!(failure, Some(Failure { cause: Cause::Inner, .. })).then_some(true)
        }
        Event::AttemptStarted { .. }
        | Event::MergeStarted { .. }
        | Event::Locating { .. }
        | Event::Carried { .. }
        | Event::Held { .. }
        | Event::Blocked { .. }
        | Event::Recalled { .. }
        | Event::Reworking { .. }
        | Event::CheckStarted { .. }
        | Event::RetryScheduled { .. }
        | Event::Rerouted { .. }
        | Event::Parked { .. }
        | Event::StepEnded { .. }
        | Event::Gathering
        | Event::PublishStarted { .. } => Some(true),
        Event::RunStarted(_)
        | Event::RunResumed
        | Event::CancelRequested
        | Event::LimitSet { .. }
        | Event::Located { .. }
        | Event::Activity { .. }
        | Event::CheckEnded { .. }
        | Event::RetryDue { .. }
        | Event::Expanded { .. }
        | Event::Posted { .. }
        | Event::Published { .. }
        | Event::Continued(_)
        | Event::LandStarted { .. }
        | Event::Landed { .. }
        | Event::Cleaned => None,
    }
}

/// Nothing if the check needs a process or the repository, or the bundle lacks its inputs.
fn check_again(bundle: &Bundle, run: &Run, at: &AttemptKey, index: usize) -> Option<&'static str> {
    let (node, names) = (run.node(&at.key).filter(|node| node.at() == *at)?, RunFiles::new("".into()));
    let kind = &node.step.checks.get(index)?.kind;
    let CheckKind::Claims(claims) = kind else {
        return outcome::word(&Check::on_stored(run, node, kind, |digest| {
            bundle.original(&names.blob(digest))
        })?);
    };
    let saved = bundle.original(&names.attempt_dir(at).join(format!("check{}.facts.json", index + 1)))?;
    let facts: Facts = serde_json::from_slice(&saved).ok()?;
    let is_measured = matches!(&**claims, Claims::Evaluation(it) if !it.measures(&facts.speech).is_empty());
    match claims.judge(&facts).map_err(|objection| objection.consequence) {
        Ok(_) => (!is_measured).then_some("passed"),
        Err(Consequence::Retry) => Some("failed"),
        Err(Consequence::Refusal) => Some("refused"),
        Err(Consequence::Hold) => Some("held"),
    }
}

/// Names each value of `stored` that `found` does not have. A later release may find more.
fn compare(path: &str, stored: &Value, found: &Value, differences: &mut Vec<String>) {
    match (stored, found) {
        (Value::Object(stored), Value::Object(_)) => {
            stored
                .iter()
                .for_each(|(key, value)| compare(&format!("{path}/{key}"), value, &found[key], differences));
        }
        (Value::Array(stored), Value::Array(found)) if stored.len() == found.len() => {
            for (index, (stored, found)) in stored.iter().zip(found).enumerate() {
                compare(&format!("{path}/{index}"), stored, found, differences);
            }
        }
        _ if stored == found => {}
        _ => {
            let [stored, found] = [stored, found].map(|value| head(&value.to_string(), 200));
            differences.push(format!("{path}: recorded {stored}, recomputed {found}"));
        }
    }
}
