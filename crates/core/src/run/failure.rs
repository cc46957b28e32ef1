//! What follows a failed attempt.

use super::{Node, Run};
use crate::approval::Question;
use crate::event::{Event, Outcome};
use crate::plan::{CheckKind, Exhausted, FailureClass, OnCheckFailure, When};
use crate::{Cause, Digest, Failure};

/// Each wait for a reset means a new start that is paid for, so after this many a person decides.
const MAX_WAITS: u32 = 3;

impl Run {
    pub(super) fn after_failure(&self, node: &Node) -> Option<Event> {
        let park = |question| Some(Event::Parked { at: node.at(), question, work: node.work()?.clone() });
        let retry_in = |delay_ms| Some(Event::RetryScheduled { at: node.at(), delay_ms });
        let rework = |index| Some(Event::Reworking { at: node.at(), index });
        match node.setback.as_ref().map(|setback| (&setback.cause, &setback.message)) {
            Some((Cause::OverBudget(limit), _)) => return park(Question::Budget(*limit)),
            // An account without credit is for a person to deal with, and no reason to bill another.
            Some((Cause::RateLimited { wait_ms: Some(_) }, _)) if node.moves_on() => return retry_in(0),
            Some((Cause::RateLimited { wait_ms: Some(wait) }, _)) if node.waits < MAX_WAITS => {
                return retry_in(*wait);
            }
            Some((_, message)) => return park(Question::Quota(message.clone())),
            None => {}
        }
        let (retry, failure) = (&node.step.retry, node.failure.as_ref()?);
        match failure.cause {
            Cause::Review if node.is_refused_onwards() => return self.finish(node, When::Refusal, None),
            Cause::Review => {
                let check = node.verdicts.len().saturating_sub(1);
                return park(Question::Review { check, findings: failure.message.clone() });
            }
            Cause::Check(check) => match node.step.checks[check].on_failure {
                OnCheckFailure::Rework(index) => return rework(index),
                OnCheckFailure::Decline => {
                    return Some(Event::StepEnded {
                        at: node.at(),
                        outcome: Outcome::Declined,
                        work: None,
                        reason: None,
                    });
                }
                _ => {}
            },
            _ => {}
        }
        let breaker = &self.plan.breaker;
        let can_mend = !matches!(failure.cause, Cause::Setup | Cause::Routed);
        let has_attempts = can_mend && node.failures < retry.max_attempts;
        let is_tripped = node.repeats.0.min(node.failures) >= breaker.limit
            && breaker.classes.contains(&node.class_of(failure));
        match retry.exhausted {
            _ if has_attempts && !is_tripped => {
                retry_in(retry.delay_before(node.failures + 1).as_millis() as u64)
            }
            Exhausted::Rework(index) if can_mend => rework(index),
            Exhausted::Ask if node.output.is_some() => park(Question::Repair(failure.message.clone())),
            _ => {
                let reason = has_attempts
                    .then(|| format!("it failed in the same way {} times in a row", breaker.limit));
                self.finish(node, When::Failure, reason)
            }
        }
    }
}

impl Node {
    pub fn class_of(&self, failure: &Failure) -> FailureClass {
        match &failure.cause {
            Cause::Check(check) => match self.step.checks.get(*check).map(|check| &check.kind) {
                Some(CheckKind::TestSuite { .. }) => FailureClass::TestFailure,
                _ => FailureClass::ContractFailure,
            },
            Cause::Doubt | Cause::Review => FailureClass::ContractFailure,
            Cause::Setup | Cause::Policy(_) | Cause::Conflict(_) => FailureClass::Deterministic,
            Cause::OverBudget(_) => FailureClass::BudgetExhausted,
            Cause::Stopped => FailureClass::Canceled,
            _ => FailureClass::Transient,
        }
    }

    /// Whether the next attempt is given to the next executor.
    pub(super) fn moves_on(&self) -> bool {
        let has_next = |agent: &&crate::plan::Agent| self.fallbacks + 1 < agent.executors.len();
        let agent = self.step.agent().filter(has_next).filter(|_| self.postponed.is_none());
        agent.is_some_and(|agent| !agent.escalates || self.setback.is_none())
    }

    pub(super) fn is_refused_onwards(&self) -> bool {
        matches!(self.verdicts.last(), Some(crate::event::Verdict::Refused(_)))
            && self.step.routes.iter().any(|route| route.when == When::Refusal)
    }

    /// Two failures are alike if they differ only in numbers, ids, times and temporary paths.
    pub(super) fn count_repeat(&mut self, failure: &Failure) {
        let is_id = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit())
                && word.len() > 6
                && word.chars().all(|c| c.is_ascii_hexdigit())
        };
        let words = failure.message.split_whitespace().filter(|word| !word.contains("/tmp/"));
        let parts = words.flat_map(|word| word.split(|c: char| !c.is_alphanumeric()));
        let gist: String =
            parts.filter(|part| !is_id(part) && !part.starts_with(|c: char| c.is_ascii_digit())).collect();
        let gist = Digest::of(gist.to_lowercase()).to_string();
        self.repeats = (if self.repeats.1 == gist { self.repeats.0 + 1 } else { 1 }, gist);
    }
}
